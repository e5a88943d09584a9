import os
import resource
import signal
import time
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

from hybridray.engine import call_board, memory_pressure
from hybridray.engine.local import processes
from hybridray.progress import Progress
from tests.workers import on_both


@pytest.fixture
def own_workers(without_ray):
    """Local ones, which serve no later test."""
    yield
    processes.end_idle()


class LeaksMemory:
    def __init__(self):
        limit = psutil.Process().memory_info().data + (300 << 20)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, resource.RLIM_INFINITY))
        self.held = []

    def __call__(self, blob):
        self.held.append(bytes(2**40 if blob.read() == b"7" else 4 << 20))
        return os.getpid()


class LeaksDescriptors:
    def __init__(self):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 80, most))

    def __call__(self, blob):
        try:
            os.open(os.devnull, os.O_RDONLY)
        except OSError:
            raise RuntimeError("the library hides the cause") from None
        if blob.read() == b"7":
            raise MemoryError
        return os.getpid()


@pytest.mark.slow
@on_both
@pytest.mark.parametrize("function", [LeaksMemory, LeaksDescriptors])
def test_a_worker_that_leaks_is_replaced_and_only_a_bad_object_fails(workers, numbered, function):
    files = numbered(200)
    report = files.extract("pid", function, slots_per_node=1, splits=2)
    assert (report.computed, report.up_to_date, report.errors) == (199, 0, {"007": "MemoryError"})
    assert len({each["pid"] for each in files} - {None}) > 2


def take_every_descriptor():
    """Under a limit that is set here, so the workers that call it must be the test's own."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 20, most))
    with suppress(OSError):
        while True:
            os.open(os.devnull, os.O_RDONLY)


def test_a_leak_that_only_the_commit_meets_is_no_outage(own_workers, numbered, tmp_path, capsys):
    def leaking(blob):
        (tmp_path / blob.read().decode()).touch(exist_ok=False)
        if blob.read() in (b"2", b"5"):
            take_every_descriptor()
        return 1

    files = numbered(6)
    report = files.extract("n", leaking, slots_per_node=1, splits=2, strategy="kr")
    assert (report.computed, report.errors) == (6, {})
    assert "trying again" not in capsys.readouterr().err


@pytest.mark.slow
def test_a_slow_leak_over_many_small_tasks_costs_no_object(own_workers, numbered):
    limited = []

    def leaking(blob):
        limited[:] = limited or [LeaksDescriptors()]
        return os.open(os.devnull, os.O_RDONLY)

    report = numbered(100).extract("n", leaking, slots_per_node=1, splits=100)
    assert (report.computed, report.errors) == (100, {})


@pytest.mark.slow
def test_a_reducer_that_leaks_gets_a_new_worker(own_workers, numbered):
    held = []

    def reducer(key, values):
        if not held:
            held.append(LeaksMemory())
        held.append(bytes(40 << 20))
        yield key, sum(values)

    pairs = numbered(24).map_reduce(lambda file: [(file.id, 1)], reducer, reducers=24, slots_per_node=1)
    assert list(pairs) == [(f"{n:03}", 1) for n in range(24)]


@pytest.mark.slow
@on_both
def test_fewer_slots_run_when_their_models_do_not_fit(workers, numbered, tmp_path, monkeypatch, capsys):
    """Only one model fits, and the kernel's count of its kills is played by the driver's own."""
    monkeypatch.setattr(call_board, "_kills_for_memory", lambda: 2**62)

    class Model:
        def __init__(self):
            (tmp_path / f"{os.getpid()}.model").touch()

        def __call__(self, blob):
            pids = sorted(int(each.stem) for each in tmp_path.glob("*.model"))
            while len(pids) < 2:
                time.sleep(0.05)
                pids = sorted(int(each.stem) for each in tmp_path.glob("*.model"))
            running = {
                each.pid for each in psutil.process_iter(["status"]) if each.info["status"] != "zombie"
            }
            if any(pid in running for pid in pids if pid < os.getpid()):
                os.kill(os.getpid(), signal.SIGKILL)
            return 1

    report = numbered(40).extract("n", Model, slots_per_node=2, splits=8)
    assert (report.computed, report.errors) == (40, {})
    assert "ran out of memory; going on with 1 slot on each" in capsys.readouterr().err


def test_an_object_is_blamed_for_memory_only_when_it_ran_alone(without_ray, numbered, monkeypatch, capsys):
    monkeypatch.setattr(call_board, "_kills_for_memory", lambda: 2**62)

    def hungry(blob):
        if blob.read() == b"7":
            os.kill(os.getpid(), signal.SIGKILL)

    report = numbered(20).extract("n", hungry, slots_per_node=2)
    assert (report.computed, report.errors) == (19, {"007": "its worker ran out of memory"})
    assert "going on with 1 slot" in capsys.readouterr().err


def test_more_slots_are_tried_after_a_calm_that_doubles(monkeypatch):
    limits, clock = [], [0.0]
    monkeypatch.setattr(memory_pressure.time, "monotonic", lambda: clock[0])
    slots = SimpleNamespace(most_per_node=lambda: 9, limit=limits.append)
    limit = memory_pressure.SlotLimit(slots, Progress("", "", False))
    assert [limit.lower(had, to_one=False) for had in (None, None, 6)] == [True] * 3
    for clock[0] in (59, 61):
        limit.raise_if_calm()
    limit.lower(8, to_one=False)
    for clock[0] in (180, 182):
        limit.raise_if_calm()
        limits.append("looked")
    assert limits == [6, 4, 8, 5, "looked", None, "looked"]
