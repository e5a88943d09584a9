import signal
from random import Random

import pytest

import hybridray as hr
from bench.crashes import kills
from bench.crashes.operations import Operations
from bench.crashes.promises import Contents, Promises, Step
from bench.crashes.site import PUT, Site

OLD, NEW = (1, 1), (2, 2)


@pytest.mark.slow
def test_kills_of_processes_that_work_at_once_lose_nothing(tmp_path):
    tally = kills.run(tmp_path, kills=20)
    assert tally.faults == []
    assert tally.kills.total() >= 20 and tally.kills["upgrade"] >= 3
    assert 1 <= tally.excess < 1.12


def test_a_put_that_is_acknowledged_but_never_made_is_reported(tmp_path, monkeypatch):
    site, promises, tally = Site.empty(tmp_path), Promises(), kills.Tally()
    Operations(site, Random(1), promises.during).create()
    monkeypatch.setattr(hr.Collection, "put", lambda *arguments: None)
    monkeypatch.setattr(hr.Collection, "delete", lambda *arguments: signal.pause())
    rounds = kills.Rounds({"a": "put"}, Random(1), tally, 0.1)
    while not tally.faults:
        rounds.play(site, promises)
    assert tally.faults[0].startswith(f"archive: {PUT}/a") and "is lost" in tally.faults[0]


@pytest.fixture
def promises():
    promises = Promises()
    for step in Step("put", {"c/a": OLD}), Step("extract", computes="c"), Step("backup"):
        with promises.during(step):
            pass
    return promises


def accepted(expectation, computed=("c/a",)):
    return [
        value
        for value in (None, OLD, NEW)
        if not any(expectation.breaches(Contents({"c/a": value}, set(computed))))
    ]


def test_a_write_may_be_missing_only_until_it_is_acknowledged(promises):
    promises.begin(step := Step("put", {"c/a": NEW}))
    assert accepted(promises.archive) == [OLD, NEW]
    promises.acknowledge(step)
    assert accepted(promises.archive) == [NEW]


def test_a_backup_owes_what_was_acknowledged_before_it_began(promises):
    with promises.during(Step("backup")), promises.during(Step("put", {"c/a": NEW})):
        pass
    assert accepted(promises.backup) == [OLD, NEW]
    with promises.during(Step("backup")):
        pass
    assert accepted(promises.backup) == [NEW]


def test_a_result_is_owed_unless_its_input_was_written_after_the_job_began(promises):
    assert accepted(promises.archive, computed=()) == accepted(promises.backup, computed=()) == []
    with promises.during(Step("extract", computes="c")), promises.during(Step("put", {"c/a": NEW})):
        pass
    assert accepted(promises.archive, computed=()) == [NEW]
