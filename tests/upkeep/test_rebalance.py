import json
import random
import shutil
import tracemalloc
from itertools import count

import pytest

import hybridray as hr
from hybridray.stores.files import FileStore
from hybridray.stores.packs import PackStore
from hybridray.stores.sqlite.metastore import SQLiteMetastore
from tests.kills import killed_at
from tests.servers.fastdfs_double import Cluster

FILES = {f"{size}.bin": random.Random(size).randbytes(size) for size in (0, 10, 3000, 6000, 50_000)}
SHIFTED = 'stores.tiny.below = 0\nstores.small.below = "10KiB"\n'
PLACES = {"0.bin": "small", "10.bin": "small", "3000.bin": "small", "6000.bin": "small", "50000.bin": "large"}


@pytest.fixture
def archive(tmp_path, folder):
    with hr.open(tmp_path / "archive", create=True) as warehouse:
        warehouse.ingest("files", folder(FILES))
    return warehouse.path


def configured(archive, text=SHIFTED):
    (archive / "hybridray.toml").write_text(text)
    return hr.open(archive)


def contents(warehouse, feature="data"):
    return {found.id: found[feature].read() for found in warehouse["files"].scan([feature])}


def places(warehouse, feature="data"):
    return {found.id: found[feature].store for found in warehouse["files"].scan([feature])}


def stored_cells(warehouse, feature="data"):
    return warehouse._storage.metastore.scan("files", [feature], b"", None, 100)[1][0]


def test_blobs_go_where_they_would_be_put_now(archive):
    with configured(archive) as warehouse:
        old_cells = stored_cells(warehouse)
        report = warehouse.rebalance()
        assert (report.moved, report.bytes, report.in_place, report.failed) == (4, 53_010, 1, 0)
        routes = [(way.source, way.target, way.blobs, way.bytes) for way in report.routes]
        assert routes == [("tiny", "small", 3, 3010), ("small", "large", 1, 50_000)]
        assert (places(warehouse), contents(warehouse)) == (PLACES, FILES)
        assert [cell[:16] for cell in stored_cells(warehouse)] == [cell[:16] for cell in old_cells]
        again = warehouse.rebalance()
        assert (again.moved, again.in_place) == (0, 5)


def test_a_dry_run_tells_the_same_and_changes_nothing(archive):
    with configured(archive) as warehouse:
        earlier = stored_cells(warehouse)
        forecast = warehouse.rebalance(dry_run=True)
        assert stored_cells(warehouse) == earlier
        assert forecast.routes == warehouse.rebalance().routes


def test_the_originals_stay_for_readers_that_hold_them(archive):
    with configured(archive) as warehouse:
        held = {found.id: found["data"] for found in warehouse["files"].scan()}
        warehouse.rebalance()
        assert {id: blob.read() for id, blob in held.items()} == FILES
        assert held["10.bin"].store == "tiny"


def test_derived_blobs_move_and_nothing_goes_stale(archive):
    steps = [
        ("twice", lambda blob: blob.read() * 2, "data"),
        ("parts", lambda blob: {"head": blob.read()[:5]} if blob.size else None, "twice"),
        ("length", lambda parts: parts["head"].size, "parts"),
    ]
    with hr.open(archive) as warehouse:
        for name, function, inputs in steps:
            warehouse["files"].extract(name, function, inputs=inputs, in_process=True)
    with configured(archive) as warehouse:
        assert not warehouse.rebalance().errors
        files = warehouse["files"]
        assert contents(warehouse, "twice") == {id: data * 2 for id, data in FILES.items()}
        assert places(warehouse, "twice") == PLACES | {"6000.bin": "large"}
        assert files["10.bin"]["parts.head"].store == "small"
        assert files["10.bin"]["length"] == 5
        for name, function, inputs in steps:
            assert files.extract(name, function, inputs=inputs, in_process=True).computed == 0


def test_a_former_store_is_not_needed_afterwards_even_by_a_stale_result(archive, tmp_path):
    with hr.open(archive) as warehouse:
        warehouse["files"].extract("copy", lambda blob: blob.read(), in_process=True)
        warehouse["files"].put({"path": "6000.bin", "data": b"for a while"})
        warehouse["files"].delete("50000.bin")
    with configured(archive, f'stores.small.url = "files+file://{tmp_path}/new"') as warehouse:
        assert warehouse.rebalance().moved == 1
    shutil.rmtree(archive / "packs")
    with hr.open(archive) as warehouse:
        warehouse["files"].put({"path": "6000.bin", "data": FILES["6000.bin"]})
        assert warehouse["files"]["6000.bin"]["copy"].read() == FILES["6000.bin"]


def test_a_write_during_the_copy_stands(archive, before):
    with configured(archive) as warehouse:
        files = warehouse["files"]
        before(FileStore, "put", lambda: files.put({"path": "50000.bin", "data": b"newer"}))
        before(PackStore, "put", lambda: files.delete("10.bin"))
        report = warehouse.rebalance()
        assert (report.overtaken, report.failed) == (1, 0)
        assert files["50000.bin"]["data"].read() == b"newer"
        assert "10.bin" not in files
        assert warehouse.compact(grace=0).stores[2].freed == 50_000  # the copy that came too late


def test_a_swap_that_was_made_but_denied_counts_as_made(archive, monkeypatch):
    swap_and_write = SQLiteMetastore.swap_and_write
    with configured(archive) as warehouse:
        monkeypatch.setattr(
            SQLiteMetastore, "swap_and_write", lambda *call: [False for _ in swap_and_write(*call)]
        )
        report = warehouse.rebalance()
        assert (report.moved, report.overtaken, places(warehouse)) == (4, 0, PLACES)


@pytest.mark.parametrize("size", [50_000, 9 << 20])
@pytest.mark.parametrize("damage", [lambda data: data[:-1] + bytes([data[-1] ^ 1]), lambda data: data[:-1]])
def test_a_damaged_blob_is_named_and_the_others_move(tmp_path, folder, size, damage):
    (archive := tmp_path / "archive").mkdir()
    (archive / "hybridray.toml").write_text('stores.small.below = "10KiB"')
    with hr.open(archive, create=True) as warehouse:
        warehouse.ingest("files", folder({"bad": b"b" * size, "good": b"g" * size}))
        with warehouse["files"]["bad"]["data"].as_path() as path:
            path.chmod(0o600)
            path.write_bytes(damage(path.read_bytes()))
    with configured(archive, "") as warehouse:
        report = warehouse.rebalance()
        assert list(report.errors) == ["files/data/bad"]
        assert "damaged in the store 'large'" in report.errors["files/data/bad"]
        assert places(warehouse) == {"bad": "large", "good": "small"}


def test_a_store_that_garbles_what_it_takes_gets_no_cell(archive, monkeypatch):
    with configured(archive) as warehouse:
        monkeypatch.setattr(FileStore, "read", lambda store, locator, start, length: bytes(length))
        with pytest.raises(hr.Unavailable, match="'large' does not give back"):
            warehouse.rebalance()
        assert contents(warehouse) == FILES


def test_a_large_blob_streams(archive):
    with hr.open(archive) as warehouse:
        warehouse["files"].put({"path": "film", "data": bytes(64 << 20)})
    with configured(archive, 'stores.small.below = "1GiB"') as warehouse:
        tracemalloc.start()
        moved = warehouse.rebalance().moved
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert (moved, places(warehouse)["film"], warehouse["files"].verify().failed) == (1, "small", 0)
        assert peak < 24 << 20


def test_a_blob_that_its_store_refuses_stays(tmp_path):
    (archive := tmp_path / "archive").mkdir()
    (archive / "hybridray.toml").write_text('stores.cold.url = "files"')
    with hr.open(archive, create=True) as warehouse:
        warehouse.execute("CREATE FeatureType Scan Blob STORE cold; CREATE DataType scans (page Scan)")
        warehouse["scans"].put({"page": bytes(9 << 20)})
        warehouse["scans"].put({"page": b"small"})
    with configured(archive, 'stores.cold.url = "inline"') as warehouse:
        report = warehouse.rebalance()
        assert (report.moved, warehouse["scans"].verify().failed) == (1, 0)
        assert ["takes no blob over 8 MiB" in cause for cause in report.errors.values()] == [True]


@pytest.mark.slow
def test_a_kill_after_any_step_loses_nothing_and_a_rerun_finishes(archive, tmp_path):
    configured(archive).close()
    for step in count(1):
        copy = shutil.copytree(archive, tmp_path / f"killed-{step}")
        with hr.open(copy) as warehouse:
            was_killed = killed_at(step, warehouse.rebalance, (PackStore, "put"), (FileStore, "put"))
            assert contents(warehouse) == FILES
            assert not warehouse.rebalance().errors
            assert (places(warehouse), contents(warehouse)) == (PLACES, FILES)
        if not was_killed:
            break
    assert step > 5


def test_a_lost_lease_changes_no_cell(archive, before):
    def revoke():
        metastore = SQLiteMetastore(archive)
        leases = metastore.scan("_leases", ["expires"], b"", None, 10)[0]
        metastore.write("_leases", {"expires": [(lease, b"", None) for lease in leases]})
        metastore.close()

    with configured(archive, 'stores.small.below = "10KiB"') as warehouse:
        before(FileStore, "put", revoke)
        with pytest.raises(hr.Unavailable, match="lease has ended"):
            warehouse.rebalance()
        assert places(warehouse)["50000.bin"] == "small"


def test_compact_frees_what_was_moved_out_of_fastdfs(archive):
    with Cluster() as cluster:
        with configured(archive, f'stores.small.url = "{cluster.url}"') as warehouse:
            assert warehouse.rebalance().moved == 2
        with configured(archive, "") as warehouse:
            assert warehouse.rebalance().moved == 2
            warehouse.compact(grace=0)
            assert contents(warehouse) == FILES
        left = [data for storage in cluster.storages for data in storage.files.values()]
        assert not set(left) & set(FILES.values())


def test_the_command(archive, run):
    configured(archive).close()
    forecast = run("rebalance", archive, "--dry-run").out.splitlines()
    assert forecast[1].split() == ["tiny", "(inline)", "small", "(packs)", "3", "2.9", "KiB"]
    assert forecast[-1] == "would move 4 blobs, 51.8 KiB; 1 in place"
    assert "did you mean 'files'" in run("rebalance", archive, "file").err
    (pack,) = archive.glob("packs/small/*.pack")
    pack.write_bytes(b"")
    status, out, _ = run("rebalance", archive, "files", "--json")
    assert (status, json.loads(out)["moved"], json.loads(out)["failed"]) == (3, 3, 1)
