"""A blob that a collection and its snapshots share is counted once, copied once, and stays shared."""

import json
import shutil
from itertools import count

import pytest

import hybridray as hr
from hybridray.objects.guards import lease
from hybridray.objects.read.inventory import live_blobs
from hybridray.objects.retained import Retained
from hybridray.stores.files import FileStore
from hybridray.stores.packs import PackStore
from hybridray.upkeep.backup_objects import ObjectCopier
from tests.kills import killed_at
from tests.upkeep.recovery import damage
from tests.upkeep.test_compact import EXPECTED, SIZES, STORES, blob, later, make, on_disk
from tests.upkeep.test_erasure import QUIET, SECRET, files_with, text

NAMES = "things", "things@v1", "things@v2"
BLOBS, BYTES = 2 * len(SIZES), 2 * sum(SIZES)
ALL_IN_PACKS = 'stores.tiny.below = 100\nstores.small.below = "1MB"\n'


def freeze(folder):
    with hr.open(folder) as warehouse:
        for name in NAMES[1:]:
            warehouse["things"].snapshot(name)
    return folder


@pytest.fixture
def archive(tmp_path):
    return freeze(make(tmp_path / "archive"))


def contents(collection):
    return {each.id: each["data"] and each["data"].read() for each in collection}


def distinct_blobs(warehouse):
    storage = warehouse._storage
    refs = (ref for name in storage.catalogue().data_types for _, _, ref in live_blobs(storage, name))
    return len({(ref.store, ref.locator) for ref in refs})


def assert_shared(folder):
    with hr.open(folder) as warehouse:
        assert [contents(warehouse[name]) for name in NAMES] == [EXPECTED] * len(NAMES)
        assert distinct_blobs(warehouse) == BLOBS


def spoil(folder, data):
    (path,) = [
        path for kind in ("pack", "blob") for path in folder.rglob(f"*.{kind}") if data in path.read_bytes()
    ]
    damage.flip(path, path.read_bytes().index(data) + 5)


def test_compact_frees_and_copies_just_what_it_would_without_snapshots(archive, tmp_path):
    with hr.open(make(tmp_path / "plain")) as plain, hr.open(archive) as warehouse:
        expected = plain.compact(grace=0).stores
        assert warehouse.compact(dry_run=True).stores == expected
        report = warehouse.compact(grace=0)
        assert (report.stores, report.kept) == (expected, {})
        assert not any(each.copied for each in warehouse.compact(grace=0, waste=0).stores)
    assert on_disk(archive) == on_disk(tmp_path / "plain")
    assert_shared(archive)


def test_rebalance_of_any_of_them_moves_each_blob_once(archive):
    (archive / "hybridray.toml").write_text(ALL_IN_PACKS)
    with hr.open(archive) as warehouse:
        for report in warehouse.rebalance(dry_run=True), warehouse.rebalance("things@v2"):
            assert (report.moved, report.bytes, report.in_place) == (2, 100_000, BLOBS - 2)
        assert {warehouse[name]["kept-50000"]["data"].store for name in NAMES} == {"small"}
    assert_shared(archive)


def test_a_referenced_file_is_brought_in_once(warehouse, folder):
    source = folder({"a": blob(6000), "b": blob(3000)})
    warehouse.ingest("files", source, copy=False)
    snapshot = warehouse["files"].snapshot("v1")
    warehouse["files"].delete("b")
    assert warehouse.rebalance(bring_in=True).moved == distinct_blobs(warehouse) == 2
    shutil.rmtree(source)
    assert contents(snapshot) == {"a": blob(6000), "b": blob(3000)}


def test_an_ingest_that_copies_a_referenced_file_does_so_for_the_snapshot_too(warehouse, folder):
    warehouse.ingest("files", source := folder({"a": blob(6000)}), copy=False)
    snapshot = warehouse["files"].snapshot("v1")
    warehouse.ingest("files", source)
    shutil.rmtree(source)
    assert contents(snapshot) == {"a": blob(6000)}


def test_a_feature_that_has_changed_its_store_is_not_moved_to_and_fro(warehouse, stored):
    warehouse.execute("CREATE FeatureType Big Blob STORE large")
    files = stored({"a": blob(6000)})
    files.extract("copy", lambda blob: blob.read(), returns="Big", **QUIET)
    snapshot = files.snapshot("v1")
    files.extract("copy", lambda blob: blob.size, if_changed="recompute", limit=0, **QUIET)
    warehouse.rebalance()
    assert warehouse.rebalance().moved == 0
    assert snapshot["a"]["copy"].store == "large"


@pytest.mark.slow
@pytest.mark.parametrize("operation", ["compact", "rebalance"])
def test_a_kill_between_the_cells_loses_nothing_and_the_next_run_joins_them(
    archive, tmp_path, monkeypatch, operation
):
    def work():
        return warehouse.compact(grace=0) if operation == "compact" else warehouse.rebalance()

    (archive / "hybridray.toml").write_text(STORES if operation == "compact" else ALL_IN_PACKS)
    were_apart = 0
    for step in count(1):
        with hr.open(copy := shutil.copytree(archive, tmp_path / f"killed-{step}")) as warehouse:
            was_killed = killed_at(step, work, (PackStore, "free"), (FileStore, "free"))
            were_apart += (are_apart := distinct_blobs(warehouse) > BLOBS)
            if are_apart or not was_killed:
                later(monkeypatch, lease.TERM_SECONDS + 1)
                assert not work().errors
                assert not warehouse.compact(grace=0, waste=0).errors
                assert_shared(copy)
        if not was_killed:
            break
    assert were_apart >= 2


def test_a_reader_in_the_middle_of_a_snapshot_outlasts_a_compaction(archive):
    with hr.open(archive) as reader, hr.open(archive) as warehouse:
        objects = iter(reader["things@v1"])
        read = [next(objects), next(objects)]
        warehouse.execute("DROP DataType things")
        assert warehouse.compact(grace=0, waste=0).stores[1].copied
        assert contents([*read, *objects]) == EXPECTED


def test_what_a_snapshot_keeps_is_told_and_goes_once_it_is_dropped(warehouse, stored, tmp_path, run):
    files = stored({"dismissal.txt": SECRET, "public.txt": b"public " * 30})
    files.extract("text", text, **QUIET)
    snapshot = files.snapshot("v1")
    snapshot.to_arrow(["text"])
    files.snapshot("public", prefix="public")
    files.delete("dismissal.txt")
    assert warehouse.compact(grace=0, waste=0).kept == {"files@v1": Retained(deleted=1, bytes=len(SECRET))}
    told = run("compact", warehouse.path, "--grace", 0).out
    assert "files@v1 keeps 1 deleted object, 0 former values and 351 B" in told
    assert snapshot["dismissal.txt"]["data"].read() == SECRET
    warehouse.backup(tmp_path / "copy")

    files.drop_snapshot("v1")
    assert warehouse.compact(grace=0, waste=0).kept == {}
    warehouse.backup(tmp_path / "copy")
    for folder in warehouse.path, tmp_path / "copy":
        assert not files_with(folder, b"confidential", b"CONFIDENTIAL", b"dismissal")


def test_so_are_values_that_were_cleared_replaced_or_dropped(warehouse):
    warehouse.execute("CREATE DataType people (phone String, notes Map<String>, age Integer)")
    people = warehouse["people"]
    for id in "abcd":
        people.put({"phone": "555", "notes": {"x": "one", "y": "two"}, "age": 7}, id)
    people.snapshot("v1")
    people.put({"phone": "555"}, "a")
    warehouse.execute("ALTER DataType people RENAME notes TO remarks")
    assert warehouse.compact(grace=0).kept == {}

    people.put({"phone": None}, "a")
    people.put({"remarks": {"y": "other"}}, "b")
    people.delete("c")
    assert warehouse.compact(grace=0).kept == {"people@v1": Retained(deleted=1, values=2)}
    warehouse.execute("ALTER DataType people DROP age")
    assert warehouse.compact(grace=0).kept == {"people@v1": Retained(deleted=1, values=5)}


def test_a_backup_grows_by_no_blob_when_a_snapshot_is_taken(tmp_path):
    with hr.open(make(tmp_path / "archive")) as warehouse:
        assert warehouse.backup(tmp_path / "copy").blobs == BLOBS
        freeze(warehouse.path)
        assert warehouse.backup(tmp_path / "copy").blobs == 0
        assert warehouse.backup(tmp_path / "new").blobs == BLOBS
    assert_shared(tmp_path / "copy")
    assert_shared(tmp_path / "new")


@pytest.mark.parametrize(
    "change", ["DELETE FROM things WHERE n IS NULL", "TRUNCATE things", "DROP DataType things"]
)
def test_nor_if_its_objects_have_left_the_collection_since_the_last_backup(tmp_path, change):
    with hr.open(make(tmp_path / "archive")) as warehouse:
        warehouse.backup(tmp_path / "copy")
        warehouse["things"].snapshot("v1")
        warehouse.execute(change)
        assert warehouse.backup(tmp_path / "copy").blobs == 0
    with hr.open(tmp_path / "copy") as copy:
        assert contents(copy["things@v1"]) == EXPECTED


def test_a_backup_never_shows_a_part_of_a_snapshot(archive, tmp_path, before):
    def fail():
        raise hr.Unavailable("cut off")

    with hr.open(archive) as warehouse:
        before(ObjectCopier, "copy", fail, lambda _, data_type, *rest: data_type.name == "things@v2")
        with pytest.raises(hr.Unavailable, match="cut off"):
            warehouse.backup(tmp_path / "copy")
        with hr.open(tmp_path / "copy") as copy:
            assert [each.name for each in copy.snapshots()] == ["things@v1"]
        before(ObjectCopier, "copy", lambda: warehouse["things"].snapshot("late"))
        warehouse.backup(tmp_path / "copy")
        with hr.open(tmp_path / "copy") as copy:
            assert "things@late" not in copy
    assert_shared(tmp_path / "copy")


def test_a_snapshot_of_a_backup_is_not_undone_by_the_next(archive, tmp_path):
    with hr.open(archive) as warehouse:
        warehouse.backup(tmp_path / "copy")
        with hr.open(tmp_path / "copy") as copy:
            copy["things"].snapshot("mine")
        with pytest.raises(hr.Invalid, match="has been written to"):
            warehouse.backup(tmp_path / "copy")


def test_verify_reads_each_blob_once_and_names_it_wherever_it_is(archive, run):
    spoil(archive, blob(6000, 1))
    with hr.open(archive) as warehouse:
        report = warehouse["things"].verify()
        assert (report.objects, report.blobs, report.bytes) == (len(EXPECTED), BLOBS, BYTES)
        assert list(report.errors) == ["replaced-6000", "things@v1/replaced-6000", "things@v2/replaced-6000"]
        assert list(warehouse["things@v2"].verify().errors) == ["replaced-6000"]
        warehouse.execute("DROP DataType things")
    reports = json.loads(run("verify", archive, "--json").out)
    assert (reports["things"]["blobs"], list(reports["things"]["errors"])) == (BLOBS, list(report.errors)[1:])


@pytest.mark.parametrize("way", ["put", "ingest"])
def test_mending_a_blob_mends_the_snapshots(warehouse, stored, tmp_path, way):
    files = stored({"a": blob(6000), "b": blob(3000)})
    snapshot = files.snapshot("v1")
    spoil(warehouse.path, blob(6000))
    if way == "put":
        files.put({"path": "a", "data": blob(6000)})
    else:
        warehouse.ingest("files", tmp_path / "source", replace=True)
    files.put({"path": "b", "data": b"other"})
    assert not warehouse.compact(grace=0, waste=0).errors
    assert contents(snapshot) == {"a": blob(6000), "b": blob(3000)}
    assert distinct_blobs(warehouse) == 3


def test_stats_tell_what_each_snapshot_adds(archive, run):
    with hr.open(archive) as warehouse:
        things = warehouse["things"]
        things.delete("kept-3000")
        things.put({"data": b"new"}, "kept-6000")
        things.snapshot("v3")
        kept = Retained(deleted=1, values=1, bytes=9000)
        assert things.stats().snapshots == {"things@v1": kept, "things@v2": kept, "things@v3": Retained()}
        assert warehouse["things@v1"].stats().snapshots == {"things@v1": kept}
    assert "things@v3 shares its blobs with things, and adds none" in run("stats", archive).out


@pytest.mark.parametrize("table", [None, "/things/data", "/_catalogue/json"])
def test_recover_saves_snapshots_that_share_their_blobs(tmp_path, table):
    archive = freeze(make(tmp_path / "archive", "stores.tiny.below = 0\nstores.small.below = 10000"))
    with hr.open(archive) as warehouse:
        warehouse.compact(grace=0, waste=0)
    if table:
        damage.zero_page(archive, damage.root_page(archive, table))
    report = hr.recover(archive, tmp_path / "saved")
    assert (report.blobs, bool(report.errors)) == (BLOBS, bool(table))
    assert_shared(tmp_path / "saved")
    with hr.open(tmp_path / "saved") as saved:
        assert (list(saved), [each.name for each in saved.snapshots()]) == (["things"], list(NAMES[1:]))
