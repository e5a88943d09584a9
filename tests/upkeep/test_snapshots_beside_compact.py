"""A snapshot that is being taken names blobs that no published cell may name any more."""

import shutil
import threading
from itertools import count

import pytest

import hybridray as hr
from hybridray.model import cells
from hybridray.objects.checked import Checked
from hybridray.objects.guards import lease
from hybridray.upkeep import compact, snapshot_leases
from tests.kills import killed_at
from tests.upkeep.test_compact import EXPECTED, later, make, on_disk
from tests.upkeep.test_erasure import files_with
from tests.upkeep.test_shared_blobs import BLOBS, contents, distinct_blobs


@pytest.fixture
def archive(tmp_path):
    return make(tmp_path / "archive")


def is_publishing(_, collection, feature, id, old, new, *rest):
    return collection == "_catalogue" and b'"taken"' in (new or b"")


def empty_and_compact(archive):
    with hr.open(archive) as other:
        other.execute("DELETE FROM things WHERE n IS NULL")
        return other.compact(grace=0, waste=0)


def test_compact_waits_for_one_that_began_after_it(archive, before):
    has_read, may_publish = threading.Event(), threading.Event()

    def take():
        with hr.open(archive) as other:
            other["things"].snapshot("v1")

    def begin():
        taker.start()
        has_read.wait()
        before(snapshot_leases.time, "sleep", may_publish.set)

    taker = threading.Thread(target=take)
    before(Checked, "swap", lambda: (has_read.set(), may_publish.wait()), is_publishing)
    before(compact._Compaction, "run", begin)
    with hr.open(archive) as warehouse:
        report = warehouse.compact(grace=0, waste=0)  # it moves the blobs that the draft names
        may_publish.set()
        taker.join()
        assert not report.errors and report.stores[2].freed == 50_000
        assert contents(warehouse["things@v1"]) == EXPECTED
        report = warehouse.compact(grace=0, waste=0)  # the draft had the cells of deleted objects too
        assert (report.stores[2].freed, report.kept, distinct_blobs(warehouse)) == (50_000, {}, BLOBS)


def test_compact_frees_nothing_if_one_outlasts_its_wait(archive, before, monkeypatch):
    reports = []

    def meanwhile():
        monkeypatch.setattr(snapshot_leases, "TERM_SECONDS", 0)
        reports.append(empty_and_compact(archive))

    before(Checked, "swap", meanwhile, is_publishing)
    with hr.open(archive) as warehouse:
        assert contents(warehouse["things"].snapshot("v1")) == EXPECTED
    assert (reports[0].freed, list(reports[0].errors)) == (0, ["things@v1"])
    assert reports[0].stores[2].spared == 200_000


def test_rebalance_brings_in_the_files_of_one_that_it_overtook(warehouse, folder, before):
    warehouse.ingest("files", source := folder({"a": b"first", "b": b"second"}), copy=False)
    has_read, may_publish = threading.Event(), threading.Event()
    taker = threading.Thread(target=warehouse["files"].snapshot, args=["v1"])
    before(Checked, "swap", lambda: (has_read.set(), may_publish.wait()), is_publishing)
    taker.start()
    has_read.wait()
    before(snapshot_leases.time, "sleep", may_publish.set)
    report = warehouse.rebalance(bring_in=True)
    may_publish.set()
    taker.join()
    shutil.rmtree(source)
    assert contents(warehouse["files@v1"]) == {"a": b"first", "b": b"second"}
    assert (report.errors, report.in_place, distinct_blobs(warehouse)) == ({}, 0, 2)


def test_rebalance_names_one_that_outlasts_its_wait(archive, before, monkeypatch):
    reports = []

    def meanwhile():
        monkeypatch.setattr(snapshot_leases, "TERM_SECONDS", 0)
        reports.append(warehouse.rebalance())

    before(Checked, "swap", meanwhile, is_publishing)
    with hr.open(archive) as warehouse:
        warehouse["things"].snapshot("v1")
    assert list(reports[0].errors) == ["things@v1"]


def test_one_that_is_frozen_past_its_lease_is_never_published(archive, before, monkeypatch):
    def meanwhile():
        later(monkeypatch, int(snapshot_leases.TERM_SECONDS) + 1)
        assert not empty_and_compact(archive).errors

    before(Checked, "swap", meanwhile, is_publishing)
    with hr.open(archive) as warehouse:
        with pytest.raises(lease.LeaseLost):
            warehouse["things"].snapshot("v1")
        assert (warehouse.snapshots(), on_disk(archive)) == ([], 0)
        assert contents(warehouse["things"].snapshot("v1")) == {"absent": None}


@pytest.mark.parametrize("step", ["_empty_packs", "_move", "_rescue", "_free"])
def test_one_is_taken_at_once_wherever_compact_is_frozen(archive, before, step):
    with hr.open(archive) as warehouse, hr.open(archive) as other:
        before(compact._Compaction, step, lambda: other["things"].snapshot("v1"))
        assert not warehouse.compact(grace=0, waste=0).errors
    empty_and_compact(archive)
    with hr.open(archive) as warehouse:
        assert contents(warehouse["things@v1"]) == EXPECTED


@pytest.mark.slow
def test_a_killed_one_is_whole_or_leaves_nothing(archive, tmp_path, monkeypatch):
    now, original = cells.now, archive
    for step in count(2, 2):
        monkeypatch.setattr(cells, "now", now)
        with hr.open(archive := shutil.copytree(original, tmp_path / str(step))) as warehouse:
            was_killed = killed_at(step, lambda: warehouse["things"].snapshot("v1"))
            later(monkeypatch, int(snapshot_leases.TERM_SECONDS) + 1)
            assert not empty_and_compact(archive).errors
            if "things@v1" in warehouse:
                assert contents(warehouse["things@v1"]) == EXPECTED
            else:
                assert not files_with(archive, b"kept-")
        if not was_killed:
            break
    assert step > 4
