import json
import shutil
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hybridray as hr
from hybridray.outputs.datasets.folder import DatasetFolder
from hybridray.outputs.datasets.sample_writer import SampleWriter
from tests.kills import killed_at
from tests.outputs.datasets.samples import contents_of, picture

FORMATS = [{"format": "webdataset", "shard_size": 1}, {"format": "imagefolder"}]
each_format = pytest.mark.parametrize("options", FORMATS, ids=lambda options: options["format"])


@pytest.fixture
def objects(things):
    return things({id: {"part": "val" if id == "d" else "train"} for id in "abcd"})


def ids_in(part):
    """None if a reader would fail."""
    try:
        if (part / "metadata.parquet").exists():
            table = pq.read_table(part / "metadata.parquet").to_pydict()
            assert all((part / name).exists() for name in table["file_name"])
            return "".join(sorted(table["id"]))
        assert not list(part.rglob("*.png"))
        ids = []
        for path in part.glob("*.tar"):
            with tarfile.open(path) as shard:
                ids += [
                    json.load(shard.extractfile(each))["id"] for each in shard if each.name.endswith("json")
                ]
        return "".join(sorted(ids))
    except (pa.ArrowInvalid, tarfile.ReadError):
        return None


@each_format
def test_a_smaller_export_leaves_only_itself_and_the_users_files(objects, folder, tmp_path, options):
    mine = {"README.md": b"mine", "train/notes.txt": b"mine", "train/shard-000009.tar": b"mine"}
    out, options = folder(mine, "out"), options | {"split_by": "part"}
    objects.export(out, **options)
    assert objects.export(out, **options, prefix="a").removed >= 3
    objects.export(tmp_path / "fresh", **options, prefix="a")
    assert contents_of(out) == contents_of(tmp_path / "fresh") | mine and not (out / "val").exists()


@each_format
def test_the_same_export_touches_no_file(objects, out, options):
    def files():
        return {path: path.stat().st_ino for path in out.rglob("*")}

    objects.export(out, **options)
    before, again = files(), objects.export(out, **options)
    assert (again.written, again.unchanged, files()) == (0, 4, before)


def test_a_users_file_is_overwritten_only_with_replace_and_never_removed(objects, folder):
    out = folder({"shard-000001.tar": b"mine"}, "out")
    with pytest.raises(hr.Invalid, match="give replace"):
        objects.export(out, **FORMATS[0])
    assert contents_of(out) == {"shard-000001.tar": b"mine"}
    objects.export(out, **FORMATS[0], replace=True)
    (out / "shard-000003.tar").write_bytes(b"edited")
    for _ in range(2):
        assert list(objects.export(out, **FORMATS[0], prefix="a", replace=True).errors) == [
            "shard-000003.tar"
        ]
    assert sorted(path.name for path in out.glob("*.tar")) == ["shard-000000.tar", "shard-000003.tar"]


@each_format
def test_no_link_is_followed(objects, folder, options):
    outside, out = folder({"precious": b"keep"}, "outside"), folder({}, "out")
    (out / "val").symlink_to(outside)
    with pytest.raises(hr.Invalid, match="in the way"):
        objects.export(out, **options, split_by="part", replace=True)
    assert contents_of(outside) == {"precious": b"keep"} and not contents_of(out)


def test_referenced_files_are_not_replaced(warehouse, objects, out):
    objects.export(out, format="imagefolder")
    warehouse.ingest("back", out, copy=False)
    with pytest.raises(hr.Invalid, match="referenced folder"):
        objects.export(out, format="imagefolder", prefix="a", replace=True)
    assert not warehouse["back"].verify().errors


@pytest.mark.slow
@each_format
def test_a_killed_export_never_passes_for_whole(warehouse, objects, out, tmp_path, options):
    options, seen = options | {"split_by": "part"}, set()
    objects.export(tmp_path / "old", **options, where="id != 'a'")
    objects.export(tmp_path / "new", **options, where="id < 'c'")
    steps = [(DatasetFolder, name) for name in ("create", "_write", "_move_in", "_remove")]

    def export(objects):
        objects.export(out, **options, where="id < 'c'")

    for step in range(1, 100):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(tmp_path / "old", out)
        if not killed_at(step, lambda: export(hr.open(warehouse.path)["things"]), *steps):
            break
        seen.add((ids_in(out / "train"), ids_in(out / "val")))
        export(objects)
        assert contents_of(out) == contents_of(tmp_path / "new")
    assert seen == {("bc", "d"), (None, "d"), (None, None), ("ab", None), ("ab", "")}


@each_format
def test_objects_that_change_meanwhile_do_not_stop_it(warehouse, objects, out, monkeypatch, options):
    def meddle_and_open(writer, *arguments):
        monkeypatch.undo()
        with hr.open(warehouse.path) as other:
            other["things"].delete("b")
            other["things"].put({"data": picture(200)}, "c")
            with pytest.raises(hr.Unavailable, match="another export"):
                other["things"].export(out, **options)
        warehouse.compact(grace=0, waste=0)
        return writer._opened(*arguments)

    monkeypatch.setattr(SampleWriter, "_opened", meddle_and_open)
    report = objects.export(out, **options, split_by="part", shuffle=False)
    assert (report.written, report.absent, report.errors, ids_in(out / "train")) == (3, 1, {}, "ac")
    assert any(picture(200) in content for content in contents_of(out).values())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"format": "tfrecord"}, "format is"),
        ({"features": ["n"]}, "features= is for"),
        ({"format": "imagefolder", "shard_size": 5}, "shard_size= is for"),
        ({"format": "webdataset", "shard_size": 0}, "shard_size must"),
        ({"format": "webdataset", "seed": -1}, "seed must"),
        ({"format": "webdataset", "features": ["nope"]}, "nope"),
        ({"format": "webdataset", "features": []}, "at least one"),
        ({"format": "webdataset", "feature": "n"}, "not a Blob"),
        ({"format": "webdataset", "split_by": "vector"}, "String or an Integer"),
    ],
)
def test_bad_options_make_no_folder(objects, out, options, cause):
    with pytest.raises(hr.HybridRayError, match=cause):
        objects.export(out, **options)
    assert not out.exists()
