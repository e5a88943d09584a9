import json
import random
import shutil
import threading
from itertools import count

import pytest

import hybridray as hr
from hybridray.model import cells
from hybridray.objects.guards import lease
from hybridray.objects.write.writer import Writer
from hybridray.stores.files import FileStore
from hybridray.stores.packs import PackStore
from hybridray.stores.sqlite.metastore import SQLiteMetastore
from hybridray.upkeep import compact
from tests.kills import killed_at

STORES = 'stores.tiny.below = 100\nstores.small.below = "10KiB"\n'
SIZES = (0, 10, 3000, 6000, 50_000)


def blob(size, seed=0):
    return random.Random(size + seed).randbytes(size)


def make(folder, configuration=STORES):
    """A blob of each size is kept, one replaced and one deleted. One object has no blob."""
    folder.mkdir()
    (folder / "hybridray.toml").write_text(configuration)
    with hr.open(folder, create=True) as warehouse:
        warehouse.execute("CREATE DataType things (data Blob, n Integer)")
        things = warehouse["things"]
        for size in SIZES:
            for name in "kept", "replaced", "deleted":
                things.put({"data": blob(size)}, f"{name}-{size}")
            things.put({"data": blob(size, 1)}, f"replaced-{size}")
            things.delete(f"deleted-{size}")
        things.put({"n": 1}, "absent")
    return folder


EXPECTED = {"absent": None} | {
    f"{name}-{size}": blob(size, seed) for size in SIZES for seed, name in enumerate(["kept", "replaced"])
}


@pytest.fixture
def archive(tmp_path):
    return make(tmp_path / "archive")


def contents(warehouse):
    return {each.id: each["data"] and each["data"].read() for each in warehouse["things"]}


def on_disk(folder):
    return sum(path.stat().st_size for kind in ("pack", "blob") for path in folder.rglob(f"*.{kind}"))


def later(monkeypatch, seconds):
    now = cells.now
    monkeypatch.setattr(cells, "now", lambda: now() + seconds * 10**6)


def test_replaced_and_deleted_blobs_are_freed_and_empty_is_not_absent(archive):
    earlier = on_disk(archive)
    with hr.open(archive) as warehouse:
        report = warehouse.compact(grace=0)
        tiny, small, large = report.stores
        assert (tiny.freed, large.freed, report.cells) == (20, 100_000, 10)
        assert small.freed + large.freed == earlier - on_disk(archive)
        assert 18_000 < small.freed < 18_500
        assert contents(warehouse) == EXPECTED
        assert not warehouse["things"].verify().errors
        again = warehouse.compact(grace=0)
        assert (again.freed, again.cells, [each.copied for each in again.stores]) == (0, 0, [0, 0, 0])


def test_a_dry_run_tells_the_same_and_changes_nothing(archive):
    earlier = on_disk(archive)
    with hr.open(archive) as warehouse:
        forecast = warehouse.compact(dry_run=True)
        assert on_disk(archive) == earlier
        report = warehouse.compact(grace=0)
        assert (forecast.stores, forecast.cells) == (report.stores, report.cells)


def test_small_packs_are_merged_and_no_result_goes_stale(archive):
    for n in range(5):
        with hr.open(archive) as warehouse:
            warehouse["things"].put({"data": blob(200, n)}, f"more-{n}")
    with hr.open(archive) as warehouse:
        things = warehouse["things"]
        things.extract("size", lambda blob: blob.size, in_process=True, version=1)
        earlier = contents(warehouse)
        assert len(list(archive.rglob("*.pack"))) == 6
        warehouse.compact(grace=0)
        assert len(list(archive.rglob("*.pack"))) == 1
        assert contents(warehouse) == earlier
        assert things.extract("size", lambda blob: blob.size, in_process=True, version=1).computed == 0


def test_expired_surplus_and_dropped_blobs_go_and_kept_versions_stay(tmp_path, monkeypatch):
    (tmp_path / "hybridray.toml").write_text("stores.tiny.below = 0\nstores.small.below = 1")
    with hr.open(tmp_path, create=True) as warehouse:
        warehouse.execute(
            "CREATE DataType a (v Blob VERSIONS 2, t Blob TTL 1 HOUR, m Map<Blob>, gone Blob);"
            "CREATE DataType b (x Blob); CREATE DataType c (x Blob)"
        )
        for data in b"1", b"22", b"333":
            warehouse["a"].put({"v": data}, "id")
        warehouse["a"].put({"t": bytes(10), "m": {"p": b"stays", "q": bytes(100)}, "gone": bytes(1000)}, "id")
        warehouse["a"].put({"m": {"q": None}}, "id")
        warehouse["b"].put({"x": bytes(10_000)})
        warehouse["c"].put({"x": bytes(100_000)})
        warehouse.execute("ALTER DataType a DROP gone; TRUNCATE b; DROP DataType c")
        later(monkeypatch, 3601)
        assert warehouse.compact(grace=0).freed == 111_111
        assert [row.value.read() for row in warehouse["a"].cells("v", all_versions=True)] == [b"333", b"22"]
        assert warehouse["a"]["id"]["m"]["p"].read() == b"stays"
        assert not warehouse._storage.catalogue().remains


def test_a_blob_that_was_read_before_follows_its_move(archive):
    with hr.open(archive) as reader, hr.open(archive) as warehouse:
        kept, replaced = (reader["things"][id]["data"] for id in ("kept-3000", "kept-50000"))
        warehouse["things"].put({"data": b"new"}, "kept-50000")
        warehouse.compact(grace=0)
        assert kept.read() == blob(3000)
        with pytest.raises(hr.Unavailable, match="replaced or deleted after it was read"):
            replaced.read()


@pytest.mark.parametrize("size", [10, 3000, 50_000])
def test_a_blob_whose_cell_has_yet_to_be_written_is_spared(archive, before, size):
    with hr.open(archive) as writer, hr.open(archive) as warehouse:
        before(Writer, "commit", lambda: warehouse.compact(grace=0))
        writer["things"].put({"data": blob(size)}, "new")
        assert contents(warehouse) == EXPECTED | {"new": blob(size)}


def test_a_writer_whose_lease_has_expired_commits_nothing(archive, before, monkeypatch):
    with hr.open(archive) as writer, hr.open(archive) as warehouse:

        def sleep_through_a_compaction():
            later(monkeypatch, lease.TERM_SECONDS + 1)
            assert warehouse.compact(grace=0).stores[2].freed == 100_000 + 70_000

        before(Writer, "commit", sleep_through_a_compaction)
        with pytest.raises(hr.Unavailable, match="lease has ended"):
            writer["things"].put({"data": blob(70_000)}, "new")
        assert contents(warehouse) == EXPECTED
        writer["things"].put({"data": blob(70_000)}, "new")
        assert contents(warehouse)["new"] == blob(70_000)


def test_writes_during_the_copy_stand(archive, before):
    with hr.open(archive) as writer, hr.open(archive) as warehouse:
        before(SQLiteMetastore, "swap_many", lambda: writer["things"].put({"data": b"back"}, "deleted-3000"))
        before(PackStore, "put", lambda: writer["things"].put({"data": b"newer"}, "kept-3000"))
        warehouse.compact(grace=0)
        assert contents(warehouse) == EXPECTED | {"kept-3000": b"newer", "deleted-3000": b"back"}


def test_a_version_that_is_replaced_while_its_blob_moves_stays_readable(tmp_path, before):
    with hr.open(tmp_path, create=True) as warehouse:
        warehouse.execute("CREATE DataType a (v Blob VERSIONS 2)")
        for id in "kept", "deleted":
            warehouse["a"].put({"v": blob(6000)}, id)
        warehouse["a"].delete("deleted")
    with hr.open(tmp_path) as writer, hr.open(tmp_path) as warehouse:
        before(SQLiteMetastore, "write_guarded", lambda: warehouse.compact(grace=0))
        writer["a"].put({"v": b"new"}, "kept")
    with hr.open(tmp_path) as warehouse:
        versions = [row.value.read() for row in warehouse["a"].cells("v", all_versions=True)]
        assert versions == [b"new", blob(6000)]


def test_a_damaged_blob_is_named_and_its_pack_stays(archive):
    (pack,) = archive.rglob("*.pack")
    data = bytearray(pack.read_bytes())
    data[data.index(blob(3000))] ^= 1
    pack.write_bytes(data)
    with hr.open(archive) as warehouse:
        assert list(warehouse.compact(grace=0).errors) == ["things/data/kept-3000"]
        assert pack.read_bytes() == data
        assert list(warehouse["things"].verify().errors) == ["kept-3000"]


def test_a_full_disk_still_lets_it_free_what_needs_no_copy(archive, monkeypatch):
    def full(*_):
        raise hr.Unavailable("No space left on device")

    monkeypatch.setattr(PackStore, "put", full)
    with hr.open(archive) as warehouse:
        report = warehouse.compact(grace=0)
        assert (report.freed, list(report.errors), contents(warehouse)) == (100_020, ["packs"], EXPECTED)


def test_referenced_files_are_never_freed(warehouse, folder):
    source = folder({"a": b"mine", "b": b"also mine"})
    warehouse.ingest("files", source, copy=False)
    warehouse["files"].delete("a")
    warehouse.rebalance(bring_in=True)
    assert warehouse.compact(grace=0).freed == 0
    assert {path.name: path.read_bytes() for path in source.iterdir()} == {"a": b"mine", "b": b"also mine"}


def test_a_copied_folder_frees_nothing_in_a_store_that_it_shares(tmp_path):
    archive = make(tmp_path / "archive", f'{STORES}stores.large.url = "files+file://{tmp_path}/shared"')
    copy, earlier = shutil.copytree(archive, tmp_path / "copy"), on_disk(tmp_path / "shared")
    with hr.open(copy) as warehouse:
        with pytest.raises(hr.Invalid, match=r"of which this one is a copy.*--take-over"):
            warehouse.compact(grace=0)
        assert on_disk(tmp_path / "shared") == earlier
        assert warehouse.compact(grace=0, take_over=True).stores[2].freed == 100_000
    with hr.open(archive) as warehouse, pytest.raises(hr.Invalid, match="by another copy"):
        warehouse.compact(grace=0)


def test_a_copy_that_has_left_a_shared_store_is_compacted_without_it(tmp_path):
    archive = make(tmp_path / "archive", f'{STORES}stores.large.url = "files+file://{tmp_path}/shared"')
    copy = shutil.copytree(archive, tmp_path / "copy")
    (copy / "hybridray.toml").write_text(STORES)
    with hr.open(copy) as warehouse:
        warehouse.rebalance()
        report = warehouse.compact(grace=0)
        assert (report.stores[0].freed, contents(warehouse)) == (20, EXPECTED)
        assert "is a copy" in report.unreached[f"files+file://{tmp_path}/shared"]
    with hr.open(archive) as warehouse:
        assert (warehouse.compact(grace=0).stores[2].freed, contents(warehouse)) == (100_000, EXPECTED)


def test_verify_passes_over_a_blob_that_is_replaced_and_freed_meanwhile(archive, before):
    with hr.open(archive) as reader, hr.open(archive) as warehouse:

        def replace():
            warehouse["things"].put({"data": b"new"}, "kept-50000")
            warehouse.compact(grace=0)

        before(FileStore, "read", replace)
        report = reader["things"].verify()
        assert (report.blobs, report.errors) == (9, {})


def test_a_restored_older_metastore_frees_nothing(archive):
    older = (archive / "metastore.sqlite").read_bytes()
    with hr.open(archive) as warehouse:
        warehouse["things"].put({"data": blob(70_000)}, "new")
    (archive / "metastore.sqlite").write_bytes(older)
    earlier = on_disk(archive)
    with hr.open(archive) as warehouse, pytest.raises(hr.Invalid, match="this metastore never knew"):
        warehouse.compact(grace=0)
    assert on_disk(archive) == earlier


@pytest.mark.slow
def test_a_kill_after_any_step_loses_nothing_and_a_rerun_finishes(archive, tmp_path, monkeypatch):
    steps = [(PackStore, "put"), (PackStore, "free"), (FileStore, "free"), (PackStore, "write_marker")]
    sizes = set()
    for step in count(1):
        copy = shutil.copytree(archive, tmp_path / f"killed-{step}")
        with hr.open(copy) as warehouse:
            was_killed = killed_at(step, lambda: warehouse.compact(grace=0), *steps)
            assert contents(warehouse) == EXPECTED
            later(monkeypatch, lease.TERM_SECONDS + 1)  # what the killed one wrote is now an orphan
            assert not warehouse.compact(grace=0).errors
            assert contents(warehouse) == EXPECTED
        sizes.add(on_disk(copy))
        if not was_killed:
            break
    assert (step > 12, len(sizes)) == (True, 1)


@pytest.mark.slow
def test_it_runs_in_rounds_beside_a_writer_and_a_reader(archive, monkeypatch):
    monkeypatch.setattr(compact, "ROUND_BYTES", 1)
    expected, done, failures = dict(EXPECTED), threading.Event(), []

    def write():
        chance = random.Random(1)
        try:
            for n in range(60):
                with hr.open(archive) as warehouse:
                    id, data = f"busy-{chance.randrange(6)}", blob(chance.choice(SIZES), n)
                    warehouse["things"].put({"data": data}, id)
                    expected[id] = data
                    assert contents(warehouse) == expected
        except BaseException as error:
            failures.append(error)
        done.set()

    threading.Thread(target=write).start()
    with hr.open(archive) as warehouse:
        while not done.is_set():
            assert not warehouse.compact(grace=0).errors
        assert (failures, contents(warehouse)) == ([], expected)


def test_the_command(archive, run):
    forecast = run("compact", archive, "--dry-run").out.splitlines()
    assert forecast[0].split() == ["store", "freed", "copied", "spared", "left"]
    assert forecast[-1].startswith("would free 115.")
    assert "grace is a number from 0" in run("compact", archive, "--grace", "-1").err
    status, out, _ = run("compact", archive, "--grace", 0, "--json")
    assert (status, json.loads(out)["cells"]) == (0, 10)
    assert run("compact", archive).out == "freed 0 B and 0 cells\n"
