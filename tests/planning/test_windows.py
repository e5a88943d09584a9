"""Jobs that run while the planner is still reading."""

import random
import tempfile
from collections import Counter
from threading import Event

import numpy as np
import pytest

import hybridray as hr
from hybridray.errors import Unavailable
from hybridray.planning import planner
from hybridray.planning.background import BackgroundPlanner
from hybridray.planning.originals import Originals
from hybridray.planning.planner import Cursor, Request, WindowPlanner
from hybridray.planning.selection import Goal, Selection
from hybridray.planning.survey import Survey
from hybridray.stores.sqlite.metastore import SQLiteMetastore

pytestmark = pytest.mark.usefixtures("small_windows")

HERE = {"in_process": True, "progress": False, "version": 1}


def number(blob):
    return int(blob.read())


def noting(calls):
    return lambda blob: calls.append(number(blob)) or number(blob)


def numbered(values):
    return {f"{n:03}": b"%d" % value for n, value in enumerate(values)}


def ids_of(splits):
    return [id for split in splits for id in split.joined_ids.decode().split("\0")[:-1]]


def test_work_starts_at_once_and_the_planner_stays_a_little_ahead(stored, monkeypatch):
    files, surveyed, leads = stored(numbered(range(400))), [], []
    real = Survey.next
    monkeypatch.setattr(Survey, "next", lambda survey: surveyed.append(4) or real(survey))
    report = files.extract("n", lambda blob: leads.append(sum(surveyed) - len(leads)), **HERE)
    assert report.computed == 400
    assert max(leads) <= 4 * planner.LARGEST_WINDOW


@pytest.mark.parametrize("strategy", ["etb", "wb", "kr"])
@pytest.mark.parametrize("restarts", [False, True])
def test_identical_inputs_are_computed_once_wherever_they_lie(stored, monkeypatch, strategy, restarts):
    values = random.Random(0).choices(range(120), k=200)
    files, calls = stored(numbered(values)), []
    if restarts:
        real = BackgroundPlanner.window
        monkeypatch.setattr(
            BackgroundPlanner, "window", lambda old, *given: real(BackgroundPlanner(old._storage), *given)
        )
    for prefix in ("19", "10", "00"):
        files.extract("n", noting([]), prefix=prefix, **HERE)
    report = files.extract("n", noting(calls), strategy=strategy, **HERE)
    assert sorted(calls) == sorted(set(values) - {*values[:10], *values[100:110], *values[190:]})
    assert (report.computed, report.up_to_date) == (170, 30)
    assert [each["n"] for each in files] == values


def test_results_kept_from_another_function_are_no_originals(stored):
    files, calls = stored(numbered([*range(50), 0, 0, 0, 0])), []
    files.extract("n", noting([]), prefix="053", **HERE)
    files.extract("n", noting(calls), **{**HERE, "version": 2}, if_changed="keep")
    assert sorted(calls) == list(range(50))


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["local"], indirect=True)
def test_counts_are_exact_while_slots_write(stored, workers):
    files = stored(numbered(range(150)) | {"050x": b"bad", "140x": b"worse"})
    files.put({"path": "100x"})
    files.extract("n", number, where="size > 2", progress=False)
    report = files.extract("n", number, progress=False)
    assert (report.computed, report.up_to_date, report.not_applicable) == (100, 50, 1)
    assert list(report.errors) == ["050x", "140x"]


def test_limit_and_splits_hold_across_windows(stored):
    files = stored(numbered(range(200)))
    files.extract("n", number, prefix="02", **HERE)
    assert files.extract("n", number, limit=91, **HERE).computed == 91
    assert [each.id for each in files if each["n"] is not None] == [f"{n:03}" for n in range(101)]
    assert [run.objects for run in files.extract("n", number, splits=3, **HERE).splits] == [33] * 3


def test_a_long_run_of_bad_files_does_not_pass_for_a_bad_function(stored):
    files = stored({f"a{n:03}": b"x%d" % n for n in range(150)} | {f"b{n}": b"%d" % n for n in range(40)})
    report = files.extract("n", number, **HERE)
    assert (report.computed, report.failed) == (40, 150)


def test_the_planner_waits_out_an_outage(stored, monkeypatch):
    files, calls, real, scans = (
        stored(numbered([*range(90), *range(10)])),
        [],
        SQLiteMetastore.scan,
        Counter(),
    )

    def scan(metastore, collection, features, start, *rest):
        scans[start] += 1
        if start == b"059\0" and scans[start] == 1:
            raise Unavailable("the metastore is away")
        return real(metastore, collection, features, start, *rest)

    monkeypatch.setattr(SQLiteMetastore, "scan", scan)
    assert files.extract("n", noting(calls), **HERE).computed == 100
    assert (sorted(calls), scans[b"059\0"]) == (list(range(90)), 2)


def test_a_missing_temporary_folder_is_named(stored, monkeypatch, tmp_path):
    files = stored(numbered(range(100)))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(hr.JobFailed, match=r"ids in .*missing.*TMPDIR"):
        files.plan()


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["local"], indirect=True)
def test_a_reducer_gets_its_values_in_one_order(stored, warehouse, workers, monkeypatch):
    files = stored(numbered(range(100, 300)))
    runs = [
        list(files.map_reduce(lambda file: [(0, file.id)], lambda key, ids: [(key, list(ids))]))
        for _ in range(2)
    ]
    assert runs[0] == runs[1]
    assert sorted(runs[0][0][1]) == [f"{n:03}" for n in range(200)]


def test_with_several_goals_the_original_is_the_one_that_has_most(stored, warehouse):
    files = stored(numbered([0, 1, *range(2, 60), 0, 1, 1]))
    files.extract("a", number, prefix="06", **HERE)
    files.extract("b", number, prefix="062", **HERE)
    selection = Selection(files._type(), ("data",), (Goal("a"), Goal("b")))
    windows = WindowPlanner(warehouse._storage, Request(selection, "etb", 1), Event())
    found = [windows.window(Cursor())]
    while found[-1].next:
        found.append(windows.window(found[-1].next))
    copies = [split for window in found for split in window.copies]
    originals = b"".join(split.joined_originals for split in copies).decode().split("\0")
    assert dict(zip(ids_of(copies), originals, strict=False)) == {"000": "060", "001": "062", "061": "062"}
    assert sorted(ids_of(split for each in found for split in each.splits)) == [
        f"{n:03}" for n in range(2, 61)
    ]
    assert [sum(window.censuses[n].up_to_date for window in found) for n in (0, 1)] == [1, 1]


def test_originals_agree_with_a_dict():
    generator, originals, best = np.random.default_rng(0), Originals(), {}
    known = generator.integers(2**64, size=500, dtype=np.uint64)
    for page in range(60):
        digests, ranks = generator.choice(known[:450], 20), generator.integers(3, size=20)
        ids = [b"%d/%d\0" % (page, n) for n in range(20)]
        originals.add(b"".join(ids), np.array(list(map(len, ids))), digests, ranks)
        for digest, rank, id in zip(digests.tolist(), ranks, ids, strict=True):
            if digest not in best or rank < best[digest][0]:
                best[digest] = rank, id[:-1]
    tickets = originals.tickets(known)
    found = zip(known[tickets >= 0].tolist(), originals.ids(tickets[tickets >= 0]), strict=True)
    assert dict(found) == {digest: id for digest, (_, id) in best.items()}


def test_only_the_last_window_ends_in_small_splits(stored, monkeypatch):
    monkeypatch.setattr(planner, "FIRST_WINDOW", 64)
    monkeypatch.setattr(planner, "LARGEST_WINDOW", 64)
    plan = stored(numbered(range(100, 324))).plan(slots_per_node=2)
    assert [split.objects for split in plan.splits] == [16] * 8 + [12] * 6 + [6] * 2 + [3] * 4
