import shutil
from functools import cache

import pytest

import hybridray as hr
from hybridray.derive.refreshing import remembered
from tests.formats.archives import restore_referenced_file, unpack


@pytest.fixture(params=[1, 2], ids="v{}".format)
def version(request):
    return request.param


@pytest.fixture(params=["as stored", "compacted", "backed up"])
def state(request):
    return request.param


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    @cache
    def folder_of(version, state):
        scratch = tmp_path_factory.mktemp("release")
        folder = unpack(scratch / "warehouse", version)
        if version > 1:
            shutil.rmtree(folder / "backup")
        if state == "compacted":
            with hr.open(folder) as warehouse:
                assert warehouse.compact(grace=0).stores[2].freed == 3000
        if state == "backed up":
            with hr.open(folder) as warehouse:
                restore_referenced_file(warehouse, scratch / "moved")
                assert warehouse.backup(scratch / "backup").errors == {}
            return scratch / "backup"
        return folder

    return folder_of


@pytest.fixture
def old(prepared, version, state, tmp_path, monkeypatch):
    monkeypatch.setattr(remembered, "_given", {})  # or `refresh` would use an earlier test's functions
    with hr.open(shutil.copytree(prepared(version, state), tmp_path / "old")) as warehouse:
        yield warehouse
