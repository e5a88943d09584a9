"""Spares the tests what a run would otherwise pay thousands of times."""

import gc
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

MEMORY = "/dev/shm"
ROOM = 16 << 30  # some tests write gigabytes, and Ray keeps its objects there too
ON_DISK = ("tests/disks/", "tests/ingest/files/", "tests/stores/")  # they are about real file systems


def pytest_configure():
    """`tmp_path` lies in memory if there is room, since a sync costs nothing there."""
    if os.access(MEMORY, os.W_OK) and shutil.disk_usage(MEMORY).free > ROOM:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", MEMORY)


@pytest.fixture
def tmp_path(request, tmp_path):
    if request.node.nodeid.startswith(ON_DISK):
        with TemporaryDirectory() as folder:
            yield Path(folder).resolve()
    else:
        yield tmp_path


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The rewritten test modules are cached, and the garbage collector never walks what was imported."""
    gc.disable()
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "dont_write_bytecode", False)
            return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    """Tests share a fork server only while the environment stays the same."""
    os.environ["PYTEST_CURRENT_TEST"] = ""
