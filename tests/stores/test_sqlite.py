from contextlib import closing

import apsw
import pytest

from hybridray.stores.sqlite import FILE_NAME, SQLiteMetastore
from hybridray.testing import MetastoreContract


class TestSQLiteMetastore(MetastoreContract):
    @pytest.fixture
    def connect(self, tmp_path):
        return lambda: SQLiteMetastore(tmp_path)

    @pytest.fixture
    def peek(self, tmp_path):
        def peek(collection, feature, id):
            with closing(apsw.Connection(str(tmp_path / FILE_NAME))) as db:
                return db.execute(f'SELECT value FROM "/{collection}/{feature}" WHERE id = ?', (id,)).get

        return peek
