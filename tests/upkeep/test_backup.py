import json
import shutil
from itertools import count

import pytest

import hybridray as hr
from hybridray.objects.own_collections import BACKED_UP
from hybridray.stores.files import FileStore
from hybridray.stores.packs import PackStore
from hybridray.stores.sqlite.metastore import SQLiteMetastore
from hybridray.upkeep import backup_collections, whole_objects
from hybridray.upkeep.copying import Copier
from tests.formats import sample
from tests.kills import killed_at
from tests.upkeep.test_compact import EXPECTED, STORES, blob, contents, make, on_disk


@pytest.fixture
def original(tmp_path):
    configuration = f'{STORES}stores.large.url = "files+file://{tmp_path}/outside"\nstores.cold.url = "files"'
    with hr.open(make(tmp_path / "original", configuration)) as warehouse:
        yield warehouse


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "copy"


def read(folder):
    with hr.open(folder) as warehouse:
        return contents(warehouse)


def counts(report):
    return report.copied, report.unchanged, report.removed, report.blobs


def test_the_copy_stands_alone(original, copy, tmp_path, folder):
    original.execute(
        "CREATE FeatureType Scan Blob STORE cold; CREATE DataType wide (v Scan VERSIONS 3, m Map<Integer>)"
    )
    for n in range(2):
        original["wide"].put({"v": blob(6000, n), "m": {f"c{n}": n}}, "id")
    original.ingest("files", folder({"a": b"referenced"}), copy=False)
    original["files"].extract("twice", lambda blob: blob.read() * 2, in_process=True)
    assert counts(original.backup(copy)) == (13, 0, 0, 14)
    original.close()
    for name in "original", "outside", "source":
        shutil.rmtree(tmp_path / name)
    with hr.open(copy) as warehouse:
        assert contents(warehouse) == EXPECTED
        assert warehouse["files"]["a"]["twice"].read() == b"referenced" * 2
        assert warehouse["wide"]["id"]["m"] == {"c0": 0, "c1": 1}
        versions = [row.value.read() for row in warehouse["wide"].cells("v", all_versions=True)]
        assert versions == [blob(6000, 1), blob(6000, 0)]
        assert warehouse["wide"][warehouse["wide"].put({"v": b"new"})]["v"].store == "cold"


def test_workflows_and_the_records_of_runs_are_copied(original, copy):
    original["things"].extract("size", lambda blob: blob.size, in_process=True)
    sample.workflow(original).run(sample.SERIES)
    original.workflow("unpinned", [abs, sample.peak], signature=hr.similarity.Haar(), threshold=1).run(
        sample.SERIES
    )
    original.close()
    with hr.open(original.path) as warehouse:
        warehouse.backup(copy)
        kept = {place for place in warehouse._storage.metastore.features(()) if place[0] in BACKED_UP}
    with hr.open(copy) as warehouse:
        assert len(kept) == 9 and kept <= warehouse._storage.metastore.features(())
        assert sample.workflow(warehouse).run(sample.SERIES).reused


def test_a_second_one_copies_only_what_has_changed(original, copy):
    original.backup(copy)
    original.compact(grace=0)
    assert counts(original.backup(copy)) == (0, 11, 0, 0)
    things = original["things"]
    things.put({"n": 2}, "kept-50000")
    things.put({"data": b"new"}, "kept-3000")
    things.put({"data": None}, "kept-10")
    things.delete("kept-6000")
    assert counts(original.backup(copy)) == (3, 7, 1, 1)
    assert read(copy) == contents(original)


def test_a_blob_that_becomes_an_old_version_is_not_copied_again(original, copy):
    original.execute("ALTER DataType things SET data VERSIONS 2")
    original.backup(copy)
    original["things"].put({"data": b"new"}, "kept-50000")
    assert original.backup(copy).bytes == 3
    with hr.open(copy) as warehouse:
        warehouse.compact(grace=0)
        rows = warehouse["things"].cells("data", "kept-50000", all_versions=True)
        assert [row.value.read() for row in rows] == [b"new", blob(50_000)]


@pytest.mark.parametrize("statement", ["TRUNCATE things", "ALTER DataType things DROP data"])
def test_what_the_original_dropped_is_freed_by_compacting_the_copy(original, copy, statement):
    original.backup(copy)
    original.execute(statement)
    original.compact(grace=0)
    original.backup(copy)
    with hr.open(copy) as warehouse:
        warehouse.compact(grace=0)
        assert (len(warehouse["things"]), on_disk(copy)) == (len(original["things"]), 0)
    assert not original.backup(copy).errors


def test_pages_of_either_side_cover_every_object(warehouse, copy, monkeypatch):
    monkeypatch.setattr(backup_collections, "FIRST_OBJECTS", 2)
    monkeypatch.setattr(backup_collections, "PAGE_CELLS", 7)
    warehouse.execute("CREATE DataType things (data Blob)")
    for wanted in range(30), range(0, 40, 7), range(15, 25):
        warehouse.execute("DELETE FROM things")
        warehouse.compact(grace=0)
        for n in wanted:
            warehouse["things"].put({"data": bytes([n])}, f"{n:02}")
        warehouse.backup(copy)
        assert read(copy) == {f"{n:02}": bytes([n]) for n in wanted}


def test_search_in_the_copy_sees_each_backup(warehouse, copy):
    warehouse.execute("CREATE DataType points (at Vector)")
    for x in 1.0, 2.0:
        warehouse["points"].put({"at": [x, 0.0]}, "p")
        warehouse.backup(copy)
        with hr.open(copy) as found:
            assert found["points"].nearest("at", [0.0, 0.0], metric="euclidean") == [("p", x)]


def test_an_object_that_is_written_while_it_is_read_is_copied_whole(warehouse, copy, before):
    warehouse.execute("CREATE DataType a (total Integer, parts Map<Integer>)")
    warehouse["a"].put({"total": 1, "parts": {"x": 1}}, "id")
    write = lambda: warehouse["a"].put({"total": 3, "parts": {"y": 2}}, "id")  # noqa: E731
    before(whole_objects, "cells_of", write, lambda metastore, *_: metastore is warehouse._storage.metastore)
    warehouse.backup(copy)
    with hr.open(copy) as found:
        assert (found["a"]["id"]["total"], found["a"]["id"]["parts"]) == (3, {"x": 1, "y": 2})


def test_a_blob_that_is_replaced_and_freed_meanwhile_gives_way_to_the_new_one(original, copy, before):
    def replace():
        original["things"].put({"data": b"new", "n": 5}, "kept-50000")
        original.compact(grace=0)

    before(Copier, "copy", replace)
    assert not original.backup(copy).errors
    assert read(copy) == EXPECTED | {"kept-50000": b"new"}


def test_a_truncation_meanwhile_is_followed(original, copy, before):
    def truncate():
        original.execute("TRUNCATE things")
        original["things"].put({"data": b"only"}, "a")

    before(Copier, "copy", truncate)
    original.backup(copy)
    assert read(copy) == {"a": b"only"}


def test_damage_is_named_and_never_replaces_a_whole_copy(original, copy):
    original.backup(copy)
    original["things"].put({"data": blob(60_000), "n": 7}, "kept-50000")
    original["things"].put({"data": b"whole"}, "new")
    with original["things"]["kept-50000"]["data"].as_path() as path:
        path.unlink()
    assert list(original.backup(copy).errors) == ["things/data/kept-50000"]
    assert read(copy) == EXPECTED | {"new": b"whole"}


@pytest.mark.slow
def test_a_kill_after_any_step_leaves_whole_objects_and_a_rerun_finishes(original, tmp_path):
    for step in count(1):
        copy = tmp_path / f"killed-{step}"
        was_killed = killed_at(step, lambda: original.backup(copy), (PackStore, "put"), (FileStore, "put"))  # noqa: B023
        with hr.open(copy) as warehouse:
            assert "things" not in warehouse or contents(warehouse).items() <= EXPECTED.items()
        assert not original.backup(copy).errors
        assert read(copy) == EXPECTED
        if not was_killed:
            break
    assert step > 10


def test_no_other_data_is_overwritten(original, copy, tmp_path, before):
    with pytest.raises(hr.Invalid, match="another folder"):
        original.backup(original.path)
    with pytest.raises(hr.Invalid, match="no backup of this one"):
        original.backup(make(tmp_path / "other"))

    def second():
        with pytest.raises(hr.Unavailable, match="another backup"):
            original.backup(copy)

    before(Copier, "copy", second)
    original.backup(copy)
    with hr.open(copy) as restored:
        restored["things"].put({"data": b"since"}, "new")
        with pytest.raises(hr.Invalid, match="no backup of this one"):
            restored.backup(original.path)
    with pytest.raises(hr.Invalid, match="has been written to"):
        original.backup(copy)
    assert read(copy)["new"] == b"since"


def test_a_backup_and_a_compaction_of_its_copy_take_turns(original, copy, before):
    """Or the backup would keep, as an old version, a blob that has just been moved and freed."""
    original.execute("ALTER DataType things SET data VERSIONS 2")
    original.backup(copy)
    original["things"].delete("kept-6000")
    original.backup(copy)
    original["things"].put({"data": b"new"}, "replaced-6000")
    with hr.open(copy) as warehouse:

        def compact():
            with pytest.raises(hr.Unavailable, match=r"a backup to .* is running"):
                warehouse.compact(grace=0)

        def back_up():
            with pytest.raises(hr.Unavailable, match="or a compact of it"):
                original.backup(copy)

        tried = []
        before(Copier, "copy", compact)
        original.backup(copy)
        before(SQLiteMetastore, "shrink", lambda: tried.append(back_up()))
        warehouse.compact(grace=0)
        assert len(tried) == 1
        assert not warehouse["things"].verify().errors


def test_a_damaged_metastore_is_not_mirrored(original, copy, monkeypatch):
    original.backup(copy)
    original["things"].delete("kept-10")
    monkeypatch.setattr(SQLiteMetastore, "check", lambda self: ["a page is lost"])
    with pytest.raises(hr.Corrupt, match="a page is lost"):
        original.backup(copy)
    assert read(copy) == EXPECTED


def test_the_command(original, run):
    assert run("backup", original.path, "copy").out == "copied 11 objects, 115.3 KiB; 0 unchanged\n"
    assert json.loads(run("backup", original.path, "copy", "--json").out)["unchanged"] == 11
