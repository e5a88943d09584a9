"""What format version 2 added opens, whole, in every later release."""

import json
import tarfile

import numpy as np
import pytest

import hybridray as hr
from hybridray.engine import history
from tests.formats import additions, functions, inputs
from tests.formats.archives import restore_referenced_file, unpack
from tests.formats.inputs import CUBE, INGEST, LIBRARY, MEMBERS, NESTED, POINTS
from tests.formats.sample import FILES, QUIET

IDS = [point["id"] for point in POINTS]
SHIFTED = [*range(10, 24), 10, 11]
FROZEN = [*IDS[:10], "14", "15", "lost"]
PARTS = {"00": None, "01": "val", "06": "val", "11": "val", "14": "test", "15": "val"}  # the rest train
SHUFFLED = ["05", "06", "14", "08", "15", "02", "07", "lost", "04", "09", "03", "01", "00"]
EXPORTED = ["lost", "05", "09", "08", "15", "02", "06", "00", "07", "14", "03", "01", "04"]
CHECKPOINT = json.loads("""{
    "epoch": 1, "batches": 5, "batch_size": 1, "workers": 1, "share": -1,
    "dataset": {
        "objects": 13, "digest of ids": "0447381fc3d6252983c56a1b034a9abd",
        "seed": 3, "batch_size": 1, "uneven": "pad", "world_size": 1
    }
}""")


@pytest.fixture
def version():
    return 2


def values(collection, feature):
    return {each.id: each[feature] for each in collection if each[feature] is not None}


def test_lists_json_and_tensors(old):
    (one,) = old["Nest"]
    assert {name: one[name] for name in NESTED} == NESTED
    assert (one["cube"].dtype, one["cube"].tolist()) == (np.int16, CUBE.tolist())
    assert (old["Nest"].features["labels"], one["scans"]["front"].read()) == ("Labels", b"f" * 200)


def test_what_had_expired_or_was_dropped_stays_gone(old):
    one = old["Nest"]["one"]
    assert [one[name] for name in ("second", "first", "dropped", "token")] == ["renamed", None, None, None]
    versions = old["Nest"].cells("cover", all_versions=True)
    assert [row.value.read() for row in versions] == [b"3" * 150, b"2" * 150]


def test_sidecars_archives_and_moved_files(old):
    library = old["library"]
    files = {id: data for id, data in LIBRARY.items() if id.endswith(("txt", "pgm"))}
    vanished = {id.replace("dogs", "pups"): data for id, data in files.items() if id.startswith("dogs")}
    found = {id: blob.read() for id, blob in values(library, "data").items()}
    assert found == files | vanished | {"shard.tar/1.txt": MEMBERS["1.txt"]}
    assert values(library, "json") == {"cats/tom.txt": {"box": [0, 9]}}
    assert [library[id]["caption"] for id in ("cats/tom.txt", "dogs/rex.txt", "shard.tar/1.txt")] == [
        "a cat",
        "a dog",
        "packed",
    ]
    assert library["dogs/rex.txt"]["label"] == "dogs"


def test_the_next_ingest_keeps_a_correction_and_takes_an_edit(old, tmp_path):
    library = old["library"]
    additions.write_files(moved := tmp_path / "moved")
    (moved / "dogs/rex.caption").write_text("a wolf")
    report = old.ingest("library", moved, moved_from=library["ramp.pgm"]["source"], **INGEST)
    assert (report.added, report.errors, report.vanished) == (0, {}, ["pups/blank.txt", "pups/rex.txt"])
    assert (library["cats/tom.txt"]["caption"], library["dogs/rex.txt"]["caption"]) == ("a cat", "a wolf")
    assert library.refresh(progress=False).computed == 0


def test_children_and_their_parents_marks(old):
    query = "SELECT id, parent->label, text, start, `end` FROM passages"
    assert old.execute(query).rows == [
        ("cats/tom.txt/00000000", "cats", "The cat sat.\n\nIt was riding a", 0, 29),
        ("cats/tom.txt/00000001", "cats", "bicycle.", 30, 38),
    ]
    assert {each.id: (each["data"].read(), each["twice"]) for each in old["words"]} == {
        "cats/tom.txt/cat": (b"cat", 6),
        "cats/tom.txt/the": (b"The", 6),
        "dogs/rex.txt/woof": (b"Woof", 8),
        "pups/rex.txt/woof": (b"Woof", 8),
        "shard.tar/1.txt/ride": (b"ride", 8),
        "shard.tar/1.txt/women": (b"Women", 10),
    }
    marks = {"cats/tom.txt": 2, "dogs/rex.txt": 1, "pups/rex.txt": 1, "shard.tar/1.txt": 2}
    assert values(old["library"], "words") == marks
    assert old["library"].errors("words")["dogs/blank.txt"] == "ValueError: no words"
    old["library"].delete("cats/tom.txt")
    assert (len(old["passages"]), len(old["words"]), len(old["passages@v1"])) == (0, 4, 2)


def test_results(old):
    points, picture = old["points"], old["library"]["ramp.pgm"]
    assert [(each["shifted"], each["half"]) for each in points] == [(n, n / 2) for n in SHIFTED]
    assert [points["01"][name] for name in ("shout", "length")] == ["GRE", "1.5 cm"]
    assert (values(points, "tried"), values(points, "summed.value")) == ({"00": 20}, {"03": 5})
    words, tree, cube = points["00"]["shapes"].values()
    assert (words, tree, cube.tolist()) == (["red", "bicycle"], {"text": ["red bicycle"]}, [[[11], [11]]])
    assert (picture["info.width"], picture["phash"].tobytes().hex()) == (8, "843b6e5591eaec51")
    assert values(old["colours"], "value") == {"blue": 5, "green": 5, "red": 6}


def test_no_job_recomputes_anything(old):
    reports = additions.library_jobs(old) | additions.point_jobs(old)
    reports["summed"] = additions.apply_workflow(old)
    assert {name: (each.computed, each.up_to_date) for name, each in reports.items()} == {
        **dict.fromkeys(["info", "phash", "passages", "shapes", "summed"], (0, 1)),
        **dict.fromkeys(["shifted", "shout", "length", "half"], (0, 16)),
        "words": (0, 4),
        "twice": (0, 6),
    }


def test_refresh_finds_every_function_and_computes_only_what_is_new(old):
    report = old.refresh(progress=False)
    assert (report.computed, report.problems) == (0, {})
    points = old["points"]
    points.put({"text": "new", "place": np.array([30, 2], np.float32), "data": POINTS[1]["data"]}, "16")
    old["library"].put({"path": "cats/new.txt", "data": b"Purr", "mime": "text/plain"})
    assert old.refresh(progress=False).problems == {}
    assert {name: value for name, value in points["16"].items() if isinstance(value, str | int | float)} == {
        "text": "new",
        "shifted": 40,
        "shout": "NEW",
        "length": "31 cm",
        "half": 20,
        "kept": 120,
        "redone": 120,
        "back": 0.05,
        "same_as": "points/01",
    }
    assert old["words"]["cats/new.txt/purr"]["twice"] == 8
    assert old["passages"]["cats/new.txt/00000000"]["text"] == "Purr"


def test_a_change_in_another_module_is_noticed(old, monkeypatch):
    monkeypatch.setattr(inputs, "OFFSET", 11)
    with pytest.raises(hr.FunctionChanged):
        old["points"].extract("shifted", functions.shifted, inputs="place", **QUIET)


def test_earlier_definitions_and_a_candidate_that_failed(old):
    points, doubled, tripled = old["points"], [2 * n for n in SHIFTED[:10]], [3 * n for n in SHIFTED[10:]]
    assert list(values(points, "kept").values()) == doubled + tripled
    assert list(values(points, "redone").values()) == tripled
    assert (points["12"]["back"], points.errors("back")) == (0.5, {"10": "ValueError: no inverse"})
    back = points.extract(
        "redone", functions.doubled, inputs="shifted", prefix="0", if_changed="recompute", **QUIET
    )
    assert (back.computed, list(values(points, "redone").values())) == (0, doubled)


def test_duplicates_and_a_correction(old):
    assert [(each.changed, each.corrected) for each in additions.find_copies(old)] == [(0, 0), (0, 1)]
    assert values(old["points"], "same_as") == {"15": "points/00"}
    assert values(old["points"], "copy_of") == {"14": "points/00"}


def test_parts_stay_and_the_seed_gives_them_again(old):
    points, expected = old["points"], dict.fromkeys(IDS, "train") | PARTS
    assert additions.split(old).assigned == 0
    assert {each.id: each["part"] for each in points} == expected
    assert values(points, "part_withheld_from") == {"00": "train"}
    additions.split(old, "anew")
    assert values(points, "anew") == expected | {"00": "train", "14": "train"}


def test_a_snapshot_keeps_a_blob_that_its_original_has_lost(old):
    frozen, taken = old["points@v1"], {each.name: each for each in old.snapshots()}
    assert [each.id for each in frozen] == FROZEN
    assert frozen["lost"]["data"].read() == b"only in the snapshot" * 6
    assert (frozen["01"]["data"].read(), frozen["01"]["length"]) == (POINTS[1]["data"], "1.5 cm")
    changes = frozen.compare(old["points"])
    assert (changes.added, changes.removed, list(changes.changed)) == (IDS[10:14], ["lost"], [])
    assert (taken["points@v1"].where, taken["passages@v1"].prefix) == (
        "shifted IS NULL OR shifted < ?",
        "cats/",
    )


def test_a_snapshot_is_shuffled_as_it_was(old, tmp_path):
    dataset = old["points@v1"].to_torch(["id"], shuffle=True, seed=3)
    dataset.set_epoch(1)
    assert [sample["id"] for sample in dataset] == SHUFFLED
    dataset.load_state_dict(CHECKPOINT)
    assert [sample["id"] for sample in dataset] == SHUFFLED[5:]
    old["points@v1"].export(tmp_path / "out", format="webdataset", features=["data"], seed=3, progress=False)
    with tarfile.open(tmp_path / "out/shard-000000.tar") as shard:
        ids = [json.load(shard.extractfile(each))["id"] for each in shard if each.name.endswith(".json")]
    assert ids == EXPORTED


def test_queries_and_searches_are_right_though_their_files_are_behind(old):
    points = old["points"]
    assert old.execute("SELECT id, text, shifted FROM points").rows == [
        (point["id"], point["text"], shifted) for point, shifted in zip(POINTS, SHIFTED, strict=True)
    ]
    assert sorted(points.indexes()) == ["place", "text"]
    assert points.nearest("place", [3, 3.5], k=2, metric="euclidean") == [
        ("02", pytest.approx(1.25**0.5)),
        ("03", pytest.approx(1.5)),
    ]
    assert sorted(id for id, _ in points.search("text", "bicycles draft")) == IDS[:4]


def test_the_history_of_runs(old):
    metastore = old._storage.metastore
    runs = history.runs(metastore)
    errors = {run.job: history.detail_of(metastore, run).errors for run in runs}  # of each job's last
    assert (len(runs), errors["extract kept"]) == (24, {"00": "ValueError: not yet"})
    assert [run.counts for run in runs if run.job == "map/reduce"] == [{"mapped": 16, "failed": 0}]


def test_a_backup_opens_and_is_carried_on(tmp_path):
    backup = (unpack(tmp_path / "old", 2) / "backup").rename(tmp_path / "backup")
    with hr.open(backup, read_only=True) as copy:
        assert {id: blob.read() for id, blob in values(copy["files"], "data").items()} == FILES
    with hr.open(tmp_path / "old") as warehouse:
        restore_referenced_file(warehouse, tmp_path / "moved")
        report = warehouse.backup(backup)
    assert (report.unchanged, report.errors) == (len(FILES), {})
    with hr.open(backup) as copy:
        assert (len(copy["points"]), copy["files"].verify().errors) == (len(POINTS), {})


def test_blobs_come_back_by_their_labels_without_the_metastore(tmp_path):
    folder = unpack(tmp_path / "old", 2)
    (folder / "metastore.sqlite").unlink()
    hr.recover(folder, tmp_path / "saved")
    with hr.open(tmp_path / "saved") as saved:
        for id, data in FILES.items():
            assert len(data) < 100 or saved["files"][id]["data"].read() == data  # tiny blobs are cells
        assert saved["Nest"]["one"]["scans"]["front"].read() == b"f" * 200
