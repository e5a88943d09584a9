import os
from contextlib import closing

import psutil
import pytest

from hybridray.stores import packs
from hybridray.stores.folder import MAX_BUFFERS
from hybridray.stores.incoming import NewBlob
from hybridray.stores.packs import PackStore
from hybridray.testing import BlobStoreContract


def place(root, locator):
    return root / f"{locator[:-8].hex()}.pack", int.from_bytes(locator[-8:])


class TestPackStore(BlobStoreContract):
    @pytest.fixture
    def connect(self, tmp_path):
        return lambda: PackStore(tmp_path)

    @pytest.fixture
    def peek(self, tmp_path):
        def peek(locator, size):
            pack, offset = place(tmp_path, locator)
            return pack.read_bytes()[offset : offset + size]

        return peek

    @pytest.fixture
    def cut_short(self, tmp_path):
        def cut(locator):
            pack, offset = place(tmp_path, locator)
            os.truncate(pack, offset + 3)

        return cut


@pytest.fixture
def store(tmp_path):
    with closing(PackStore(tmp_path)) as store:
        store.write_marker(b"{}")
        yield store


def put(store, *contents):
    return store.put(b"lease", [NewBlob(data, len(data), b"3", b"label") for data in contents])


def test_batches_share_a_pack_until_it_is_full(store, monkeypatch):
    monkeypatch.setattr(packs, "PACK_BYTES", 1000)
    first, second, third = (put(store, bytes(600))[0][:-8] for _ in range(3))
    assert first == second != third


def test_a_batch_may_hold_more_buffers_than_one_system_call_takes(store):
    contents = [b"%d" % n for n in range(MAX_BUFFERS)]
    assert store.read_many(list(zip(put(store, *contents), map(len, contents), strict=True))) == contents


def test_more_packs_can_be_read_than_stay_open(store, monkeypatch):
    monkeypatch.setattr(packs, "PACK_BYTES", 1)
    monkeypatch.setattr(packs, "OPEN_PACKS", 2)
    locators = [put(store, b"%d" % n)[0] for n in range(8)]
    open_files = psutil.Process().num_fds()
    assert b"".join(store.read(locator, 0, 1) for locator in locators) == b"01234567"
    assert psutil.Process().num_fds() <= open_files + 2


def test_a_pack_cut_mid_record_loses_only_that_record(store, tmp_path):
    whole, cut = put(store, b"whole", b"cut in two")
    pack, offset = place(tmp_path, cut)
    os.truncate(pack, offset + 3)
    (later,) = put(store, b"later")
    assert store.read_many([(whole, 5), (cut, 10), (later, 5)]) == [b"whole", None, b"later"]
    assert set(store.locators()) == {whole, later}
    assert pack.stat().st_size == offset + 3


def test_a_flipped_header_loses_no_blob_and_keeps_its_pack(store, tmp_path):
    first, second, third = put(store, b"one", b"two", b"six")
    pack, offset = place(tmp_path, second)
    data = bytearray(pack.read_bytes())
    data[offset - len(b"label") - 5] ^= 1
    pack.write_bytes(data)
    assert list(store.locators()) == [first]
    store.delete([first])
    assert PackStore(tmp_path).read_many([(second, 3), (third, 3)]) == [b"two", b"six"]


def test_a_restored_pack_is_read_again(store, tmp_path):
    (locator,) = put(store, b"precious")
    pack, offset = place(tmp_path, locator)
    backup = pack.read_bytes()
    os.truncate(pack, offset)
    assert store.read_many([(locator, 8)]) == [None]
    pack.unlink()
    pack.write_bytes(backup)
    assert store.read(locator, 0, 8) == b"precious"
