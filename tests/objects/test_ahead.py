"""The inline store stands for every store that is not read directly."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import hybridray as hr
from hybridray.objects import ahead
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
    monkeypatch.setattr(ahead, "WINDOW_BYTES", 100)
    assert [blob.read() for blob in blobs(stored(FILES))] == list(FILES.values())
    assert (max(batches), sum(batches)) == (3, 100)


@pytest.mark.parametrize("step", [2, -1])
def test_blobs_that_are_skipped_are_not_read(stored, batches, step):
    assert [blob.read() for blob in blobs(stored(FILES))[::step]] == list(FILES.values())[::step]
    assert set(batches) == {1}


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
