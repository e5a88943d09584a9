"""The inline store stands for every store that is not read directly."""

import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import hybridray as hr
from hybridray.objects.read import ahead
from hybridray.stores.blobstore import BlobStore, Unreadable
from hybridray.stores.files import FileStore
from hybridray.stores.inline import InlineStore

FILES = {f"{n:03}": b"%03d" % n * 10 for n in range(100)}


@pytest.fixture
def batches(monkeypatch):
    """The number of blobs in each batch that is read."""
    counts, read_many = [], InlineStore.read_many
    monkeypatch.setattr(
        InlineStore, "read_many", lambda store, blobs: counts.append(len(blobs)) or read_many(store, blobs)
    )
    return counts


def blobs(files):
    return [found["data"] for found in files.scan(["data"])]


def test_batches_grow_while_blobs_are_read_in_order(stored, batches):
    files = FILES | {"050-empty": b"", "050-packed": bytes(6000)}
    assert [blob.read() for blob in blobs(stored(files))] == [data for _, data in sorted(files.items())]
    assert batches == [1, 8, 64, 27]


def test_a_batch_is_bounded_in_bytes(stored, batches, monkeypatch):
    monkeypatch.setattr(ahead, "BATCH_BYTES", 100)
    assert [blob.read() for blob in blobs(stored(FILES))] == list(FILES.values())
    assert (max(batches), sum(batches)) == (3, 100)


@pytest.mark.parametrize("step", [2, -1])
def test_blobs_that_are_skipped_are_not_read(stored, batches, step):
    assert [blob.read() for blob in blobs(stored(FILES))[::step]] == list(FILES.values())[::step]
    assert set(batches) == {1}


def test_verify_reads_in_batches(stored, batches):
    assert (stored(FILES).verify().blobs, sum(batches), len(batches) < 10) == (100, 100, True)


def test_other_threads_read_singly(stored, batches):
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(hr.Blob.read, blobs(stored(FILES)))) == list(FILES.values())
    assert batches == []


@pytest.mark.parametrize("damage", [None, b"x" * 30])
def test_damage_is_met_by_its_own_blob_alone(warehouse, stored, damage):
    files, metastore = stored(FILES), warehouse._storage.metastore
    cells = metastore.scan_columns("_inline", "tiny", (b"", b""), None, 100)
    metastore.write("_inline", {"tiny": [(id, b"", damage) for id, _, data in cells if data == FILES["020"]]})
    assert list(files.verify().errors) == ["020"]


def test_a_stream_asks_for_growing_ranges_until_it_seeks(stored, monkeypatch):
    data, ranges, read = random.Random(1).randbytes(20 << 20), [], FileStore.read
    blob = stored({"film": data})["film"]["data"]
    monkeypatch.setattr(FileStore, "direct", False)
    monkeypatch.setattr(FileStore, "read", lambda *call: ranges.append(call[-1] >> 10) or read(*call))
    with blob.open() as file:
        assert b"".join(iter(lambda: file.read(100_000), b"")) == data
        assert ranges == [256, 2048, 8192, 8192, 1792]
        for start in (19 << 20, 5, 300_000, 10 << 20, 20 << 20):
            file.seek(start)
            assert file.read(600_000) == data[start : start + 600_000]
        file.seek(7)
        assert (file.read(300_000), file.read()) == (data[7:300_007], data[300_007:])


def test_an_unreadable_file_fails_no_other_blob_of_its_batch(stored, monkeypatch):
    """As when another node reads the home node's disk."""
    read = InlineStore.read

    def failing(*call):
        if (data := read(*call)) == FILES["020"]:
            raise Unreadable("Input/output error")
        return data

    files = stored(FILES)
    monkeypatch.setattr(InlineStore, "read", failing)
    monkeypatch.setattr(InlineStore, "read_many", BlobStore.read_many)
    assert list(files.verify().errors) == ["020"]
    report = files.extract("length", lambda blob: len(blob.read()), version=1, in_process=True)
    assert (report.computed, list(report.errors)) == (99, ["020"])


@pytest.mark.slow
@pytest.mark.parametrize("size", [30, 6000], ids=["in windows", "directly"])
def test_reading_kept_blobs_again_and_again_takes_no_memory(stored, size):
    kept = blobs(stored({str(n): bytes([n]) * size for n in range(10)}))[::-1]
    tracemalloc.start()
    try:
        assert sum(len(blob.read()) for _ in range(500) for blob in kept) == 5000 * size
        assert tracemalloc.get_traced_memory()[0] < 100_000
    finally:
        tracemalloc.stop()
