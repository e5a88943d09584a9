import os

import pytest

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
