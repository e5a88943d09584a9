from datetime import datetime

import pytest

import hybridray as hr
from hybridray.model.names import name_from
from tests.outputs.datasets.samples import EVERY_TYPE, ODD_IDS, WHEN, picture


@pytest.mark.slow
def test_no_id_is_hidden_or_taken_for_a_split(things, out, loaded):
    things({id: {"data": picture(n)} for n, id in enumerate(ODD_IDS)})
    objects = things({"note.jpg": {"data": b"no picture"}, "no blob": {"data": None}})
    report = objects.export(out, format="imagefolder", features=["n"])
    assert (report.written, report.absent, list(report.skipped)) == (len(ODD_IDS), 1, ["note.jpg"])
    ((name, rows),) = loaded(out).items()
    assert name == "train" and sorted(rows.column_names) == ["id", "image", "n"]
    shades = {name_from(row["id"]): row["image"].getpixel((0, 0)) for row in rows}
    assert shades == {id: n for n, id in enumerate(ODD_IDS)}


def test_splits_share_their_types_though_one_has_no_values(things, out, loaded):
    parts = {"a": EVERY_TYPE | {"part": "val"}, "b": {"part": "train"}, "c": {"part": "test"}, "d": {}}
    report = things(parts).export(out, format="imagefolder", split_by="part")
    assert (report.parts, report.absent) == ({"test": 1, "train": 1, "val": 1}, 1)
    found = loaded(out)
    assert {name: list(rows["id"]) for name, rows in found.items()} == {
        "train": ["b"],
        "validation": ["a"],
        "test": ["c"],
    }
    when = datetime.fromisoformat(WHEN)
    assert {name: found["validation"][0][name] for name in EVERY_TYPE} == EVERY_TYPE | {
        "made": when,
        "times": [when],
        "doc": '{"k":[1,null]}',
        "vector": [1, 2],
        "matrix": [[1, 0], [0, 1]],
        "tensor": {"data": [1, 1, 1, 1], "shape": [1, 2, 2]},
        "counts": [{"key": "a", "value": 1}],
    }
    assert {found["train"][0][name] for name in EVERY_TYPE} == {None}


def test_reserved_names_and_further_blobs(warehouse, things, out, loaded):
    texts = ["image", "image_", "file_name", "old_file_name"]
    for feature in [*(f"{name} String" for name in texts), "mask Blob", "pack Blob", "views Map<Blob>"]:
        warehouse.execute(f"ALTER DATATYPE things ADD {feature}")
    blobs = {"mask": picture(5), "pack": b"PK\3\4", "views": {"left": picture(6)}}
    objects = things({"a": {name: name for name in texts} | blobs, "b": {}})
    objects.export(out, format="imagefolder", features=["data", *texts, *blobs])
    a, b = loaded(out)["train"]
    assert [a[name] for name in ("image__", "image_", "file_name_", "old_file_name_")] == texts
    assert (a["image"].getpixel((0, 0)), a["mask"].getpixel((0, 0)), b["mask"]) == (0, 5, None)
    assert (out / "train" / a["pack"]).read_bytes() == blobs["pack"]
    assert (out / "train" / a["views"][0]["value"]).read_bytes() == picture(6)


@pytest.mark.parametrize(("part", "cause"), [("holdout", "would not be loaded"), ("dev", "as one split")])
def test_a_part_that_would_be_lost_is_refused(things, out, part, cause):
    with pytest.raises(hr.Invalid, match=cause):
        things({"a": {"part": "val"}, "b": {"part": part}}).export(out, format="imagefolder", split_by="part")
