import os

import pytest

from hybridray.stores.files import FileStore
from hybridray.testing import BlobStoreContract


class TestFileStore(BlobStoreContract):
    @pytest.fixture
    def connect(self, tmp_path):
        return lambda: FileStore(tmp_path / "files" / "large")

    @pytest.fixture
    def file_of(self, tmp_path):
        return lambda locator: tmp_path / "files/large" / locator.hex()[-2:] / f"{locator.hex()}.blob"

    @pytest.fixture
    def peek(self, file_of):
        return lambda locator, size: file_of(locator).read_bytes()

    @pytest.fixture
    def cut_short(self, file_of):
        def cut(locator):
            file_of(locator).chmod(0o644)
            os.truncate(file_of(locator), 3)

        return cut
