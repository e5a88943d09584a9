import os
from contextlib import closing
from fnmatch import fnmatch
from random import Random

import apsw
import pytest

import hybridray as hr
from bench.crashes import power_cuts, syncs
from bench.crashes.disk import Disk, Survivors


@pytest.mark.slow
def test_a_sample_of_power_cuts_in_every_operation_loses_nothing(tmp_path):
    tally = power_cuts.run(tmp_path, share=0.005)
    assert tally.faults == []
    assert set(+tally.cuts) == {"create", "upgrade", *power_cuts.EVERYDAY}


def losses(folder):
    history = "create", "rebalance", "put"
    return power_cuts.run(folder, 0.15, histories=[history], survivors=[Survivors.UNLINKS]).faults


@pytest.mark.slow
def test_no_loss_is_reported_with_every_sync_in_place(tmp_path):
    assert losses(tmp_path) == []


@pytest.mark.parametrize(
    "pattern",
    ["*.pack", "*/packs/small", "*.blob", "*/files/large", "*/files/large/??", "*/archive", "*.sqlite"],
)
def test_a_loss_is_reported_if_these_are_never_synced(tmp_path, monkeypatch, pattern):
    def sync(disk, inode, usual=Disk.sync):
        spared = (path.stat().st_ino for path in tmp_path.rglob("*") if fnmatch(path, pattern))
        return disk.cut() if inode in spared else usual(disk, inode)

    monkeypatch.setattr(Disk, "sync", sync)
    assert losses(tmp_path)


def test_a_loss_is_reported_if_sqlite_does_not_sync_its_commits(tmp_path, monkeypatch):
    def relax(db):
        db.pragma("synchronous", "normal")
        db.authorizer = lambda _, name, *rest: apsw.SQLITE_IGNORE if name == "synchronous" else apsw.SQLITE_OK

    monkeypatch.setattr(apsw, "connection_hooks", [relax])
    assert any("is lost" in fault for fault in losses(tmp_path))


@pytest.mark.parametrize(
    ("survivors", "left"),
    [
        (Survivors.NONE, {"grown": b"old", "moved": b"old", "unlinked": b"old"}),
        (Survivors.UNLINKS, {"grown": b"old"}),
        (Survivors.NAMES, {"grown": b"old", "renamed": b"old", "synced": b"new", "unsynced": b""}),
        (Survivors.ALL, {"grown": b"old and new", "renamed": b"old", "synced": b"new", "unsynced": b"new"}),
    ],
)
def test_names_and_bytes_are_kept_or_lost_apart(tmp_path, folder, survivors, left):
    root = folder(dict.fromkeys(["grown", "moved", "unlinked"], b"old"))
    with closing(Disk(root)) as disk:
        (root / "moved").rename(root / "renamed")
        (root / "unlinked").unlink()
        folder({"grown": b"old and new", "synced": b"new", "unsynced": b"new"})
        disk.sync(os.stat(root / "synced").st_ino)
        disk.cut().write(tmp_path / "after", survivors, Random(1))
    assert {path.name: path.read_bytes() for path in (tmp_path / "after").iterdir()} == left


@pytest.mark.slow
def test_what_a_killed_creation_left_unsynced_is_synced_by_the_next(tmp_path):
    assert power_cuts.run(tmp_path, histories=[["create"]], survivors=[Survivors.ALL]).faults == []


def test_a_commit_that_was_never_synced_is_synced_before_a_rerun_counts_on_it(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    cuts = []
    with closing(Disk(disk)) as first:
        with (
            syncs.diverted(lambda inode: cuts.append(first.sync(inode))),
            hr.open(disk / "archive", create=True) as warehouse,
        ):
            warehouse.execute("CREATE DataType t (n Integer)")
            killed = cuts[-1]
        with (
            closing(Disk.after_a_kill(killed, tmp_path / "killed")) as second,
            syncs.diverted(second.sync),
            hr.open(tmp_path / "killed/archive") as warehouse,
        ):
            assert "t" in warehouse
            second.cut().write(tmp_path / "cut", Survivors.NONE, Random(1))
    with hr.open(tmp_path / "cut/archive") as warehouse:
        assert "t" in warehouse
