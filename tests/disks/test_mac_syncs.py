"""These stand in for macOS, where only `F_FULLFSYNC` empties a drive's cache. They have not run on one."""

import errno
import fcntl
import os

import apsw
import pytest

import hybridray as hr
from hybridray.stores.folder import sync_folder

F_FULLFSYNC = 51


class Mac:
    """The inodes that were synced in each way."""

    def __init__(self):
        self.full, self.plain, self.refusal = set(), set(), None

    def fcntl(self, descriptor, command, *rest, usual=fcntl.fcntl):
        if command != F_FULLFSYNC:
            return usual(descriptor, command, *rest)
        if self.refusal:
            raise OSError(self.refusal, os.strerror(self.refusal))
        return self.full.add(os.fstat(descriptor).st_ino)

    def fsync(self, descriptor):
        self.plain.add(os.fstat(descriptor).st_ino)


@pytest.fixture
def mac(monkeypatch):
    mac = Mac()
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", mac.fcntl)
    monkeypatch.setattr(os, "fsync", mac.fsync)
    return mac


@pytest.mark.slow
def test_blobs_backups_and_outputs_reach_the_drive(mac, tmp_path, folder):
    archive = folder({"hybridray.toml": b'stores.small.below = "10KiB"'}, "archive")
    with hr.open(archive, create=True) as warehouse:
        warehouse.ingest("files", folder({"small": bytes(6000), "large": bytes(11 << 20)}))
        warehouse.backup(tmp_path / "copy")
        warehouse["files"].map_reduce(lambda each: [(1, 1)], output=tmp_path / "out", in_process=True)
        warehouse["files"].show().save(tmp_path / "page.html")
    patterns = [
        f"{top}/**/{name}" for top in ("archive", "copy") for name in ("*.pack", "*.blob", "store.json")
    ]
    for pattern in *patterns, "out/*.parquet", "page.html":
        files = list(tmp_path.glob(pattern))
        assert files, pattern
        assert {path.stat().st_ino for file in files for path in (file, file.parent)} <= mac.full, pattern
    assert mac.plain == set()


def test_sqlite_is_told_before_its_first_write(tmp_path, monkeypatch):
    pragmas = {}

    def watch(db):
        def note(action, name, value, *_):
            if action == apsw.SQLITE_PRAGMA and value:
                told.append((name, value))
            return apsw.SQLITE_OK

        if db.filename.endswith("metastore.sqlite") and not db.readonly("main"):
            told, db.authorizer = pragmas.setdefault(db, []), note

    monkeypatch.setattr(apsw, "connection_hooks", [watch])
    with hr.open(tmp_path / "archive", create=True) as warehouse:
        warehouse.backup(tmp_path / "copy")
    assert {told[0] for told in pragmas.values()} == {("fullfsync", "True")}


def test_a_mount_without_full_syncs_gets_plain_ones_and_a_failed_sync_is_an_error(mac, tmp_path):
    mac.refusal = errno.EIO
    with pytest.raises(OSError, match="Input/output error"):
        sync_folder(tmp_path)
    assert mac.plain == set()
    mac.refusal = errno.ENOTSUP
    sync_folder(tmp_path)
    assert mac.plain == {tmp_path.stat().st_ino}
