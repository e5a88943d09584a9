"""Async functions, retries and limits, and that a result is kept once a call has given it."""

import asyncio
import math
import signal
import threading
import time
from collections import Counter

import pytest

import hybridray as hr
from hybridray.derive import calls as calling
from hybridray.derive import event_loop, gated_calls, results
from hybridray.engine import outages
from hybridray.objects.write.writer import Writer
from hybridray.stores.packs import PackStore
from tests.derive.numbered import column, counts, number


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(calling, "FIRST_PAUSE", 0.001)


class Service:
    """Notes its calls. Jobs give `version=`, so that its notes are no part of the function."""

    def __init__(self):
        self.calls, self.starts, self.running, self.most = Counter(), [], 0, 0

    def plain(self, blob):
        self.starts.append(time.monotonic())
        self.calls[n := number(blob)] += 1
        return self.answer(n)

    async def ask(self, blob):
        self.running += 1
        self.most = max(self.most, self.running)
        try:
            answer = self.plain(blob)
            await self.wait(answer)
            return answer
        finally:
            self.running -= 1

    def answer(self, n):
        return n

    async def wait(self, n):
        await asyncio.sleep(0.01)


@pytest.fixture
def service():
    return Service()


def test_calls_overlap_up_to_the_concurrency(numbered, service):
    async def until_full(n):
        while service.most < 8:
            await asyncio.sleep(0.001)

    files, service.wait = numbered(100), until_full
    assert counts(files.extract("n", service.ask, concurrency=8, version=1)) == (100, 0, 0, 0)
    assert (service.most, set(service.calls.values()), column(files, "n")) == (8, {1}, list(range(100)))


def test_a_class_lives_on_one_loop_even_if_the_caller_runs_another(numbered):
    class Client:
        def __init__(self, factor):
            self.loop, self.factor = asyncio.get_running_loop(), factor

        async def __call__(self, numbers):
            assert asyncio.get_running_loop() is self.loop
            return [self.factor * each for each in numbers]

    async def notebook():
        files.extract("n", Client, init={"factor": 2}, prepare=number, batch_size=4, splits=3)

    files = numbered(20)
    asyncio.run(notebook())
    assert column(files, "n") == list(range(0, 40, 2))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "ask"])
def test_only_failures_are_tried_again_and_they_count_in_the_rate(numbered, service, kind):
    def answer(n):
        if n == 7 or (n % 2 and service.calls[n] < 3):
            raise ConnectionError("busy")
        return n

    files, service.answer = numbered(60), answer
    report = files.extract("n", getattr(service, kind), retries=2, rate=100, version=1)
    assert (report.computed, report.errors) == (59, {"007": "ConnectionError: busy"})
    assert service.calls == {n: 3 if n % 2 else 1 for n in range(60)}
    assert all(late - early >= 1 for early, late in zip(service.starts, service.starts[100:], strict=False))


@pytest.mark.slow
def test_the_rate_holds_though_a_thread_is_slow_to_begin_its_call(numbered, service, monkeypatch):
    wake = event_loop.loop().call_soon_threadsafe

    def wake_and_stall(*arguments, **options):
        handle = wake(*arguments, **options)
        if threading.current_thread() is threading.main_thread() and not service.starts:
            time.sleep(0.2)
        return handle

    monkeypatch.setattr(event_loop.loop(), "call_soon_threadsafe", wake_and_stall)
    numbered(2).extract("n", service.plain, rate=1, splits=1, version=1)
    assert service.starts[1] - service.starts[0] >= 1


def test_the_functions_of_a_job_share_its_concurrency(numbered, service):
    numbered(40).extract_all({"a": service.ask, "b": service.ask}, concurrency=4, version=1)
    assert (service.most <= 4, service.calls.total()) == (True, 80)


@pytest.mark.slow
def test_a_function_with_one_limit_of_its_own_still_shares_the_other(numbered, service):
    files = numbered(60)
    files.extract_all({"a": service.ask, "b": (service.ask, {"concurrency": 8})}, rate=100, version=1)
    assert min(late - early for early, late in zip(service.starts, service.starts[100:], strict=False)) >= 1

    async def until_joined(n):
        await asyncio.sleep(0.01)
        while service.most < 2:
            await asyncio.sleep(0.01)

    service.most, service.wait = 0, until_joined
    files.extract_all({"c": service.ask, "d": (service.ask, {"rate": 1000})}, concurrency=2, version=1)
    assert (service.most, service.calls.total()) == (2, 240)


def test_a_call_is_cancelled_at_its_timeout_and_tried_again(numbered, service):
    async def wait(n):
        if n == 3 or (n == 5 and service.calls[5] == 1):
            await asyncio.Event().wait()

    service.wait = wait
    report = numbered(10).extract("n", service.ask, timeout=0.2, retries=1, version=1)
    assert (report.computed, report.errors) == (9, {"003": "Timeout: the call took more than 0.2 s"})
    assert (service.calls.total(), service.running) == (12, 0)


@pytest.mark.slow
def test_plain_calls_time_out_beside_async_ones(numbered, service, call_clock):
    def stuck(blob):
        return release.wait() if number(blob) == 3 else number(blob)

    def plain(blob):
        if number(blob) == 3:
            call_clock.leap()
        return stuck(blob)

    async def wait(n):
        if n == 5:
            while len(service.calls) < 10:  # so that the clock runs for this call alone
                await asyncio.sleep(0.01)
            try:
                await call_clock.async_sleep(math.inf)
            finally:
                await call_clock.async_sleep(0.6)  # so that it is still running when the alarm rings

    call_clock.leap_at("prepared", "003")
    files, release, service.wait = numbered(10), threading.Event(), wait
    functions = {"plain": plain, "prepared": (abs, {"prepare": stuck}), "paid": service.ask}
    reports = files.extract_all(functions, timeout=0.3, splits=1, version=1)
    release.set()
    assert [list(each.errors) for each in reports.values()] == [["003"], ["003"], ["005"]]
    assert service.calls == dict.fromkeys(range(10), 1)


@pytest.mark.parametrize("kind", [SystemExit, asyncio.CancelledError, TimeoutError])
def test_whatever_a_coroutine_raises_fails_only_its_object(numbered, kind):
    async def raising(path):
        if path == "003":
            raise kind("no")
        return path

    report = numbered(10).extract("n", raising, inputs="path")
    assert (report.computed, report.errors) == (9, {"003": f"{kind.__name__}: no"})


def test_a_batch_can_fail_one_object_and_keep_the_rest(numbered, service):
    async def gathering(blobs):
        return await asyncio.gather(*map(service.ask, blobs), return_exceptions=True)

    service.answer = lambda n: 12 // (n - 5)
    report = numbered(16).extract("n", gathering, batch_size=8, version=1)
    assert (report.computed, list(report.errors), service.calls.total()) == (15, ["005"], 16)


def test_a_plain_wrapper_of_a_coroutine_is_explained(numbered, service):
    report = numbered(1).extract("n", lambda blob: service.ask(blob), version=1)
    assert "async def" in report.errors["000"]


def test_a_service_that_refuses_everything_stops_the_job_early(numbered, service):
    service.answer = lambda n: 1 / 0
    with pytest.raises(hr.JobFailed, match="ZeroDivisionError"):
        numbered(1000).extract("n", service.ask, concurrency=4, version=1)
    assert service.calls.total() < 150


def test_ctrl_c_keeps_the_calls_in_flight(numbered, service, monkeypatch):
    monkeypatch.setattr(gated_calls, "GRACE_SECONDS", 1000)

    async def wait(n):
        while n >= 20 and not pressed.is_set():
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)

    def press(blob):
        if number(blob) == 30:
            while len(service.calls) < 28:
                time.sleep(0.01)
            pressed.set()
            signal.raise_signal(signal.SIGINT)

    files, pressed, service.wait = numbered(100), threading.Event(), wait
    with pytest.raises(KeyboardInterrupt):
        files.extract_all({"n": service.ask, "key": press}, concurrency=8, splits=1, version=1)
    assert {*column(files, "n")} == {*service.calls, None}
    del service.wait
    files.extract("n", service.ask, version=1)
    assert service.calls == dict.fromkeys(range(100), 1)


def test_ctrl_c_gives_up_a_hung_call_and_keeps_the_others(numbered, service, monkeypatch):
    monkeypatch.setattr(gated_calls, "GRACE_SECONDS", 0.1)

    async def wait(n):
        if n == 2:
            while (len(service.calls), service.running) != (100, 1):
                await asyncio.sleep(0.01)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.Event().wait()

    files, service.wait = numbered(100), wait
    with pytest.raises(KeyboardInterrupt):
        files.extract("n", service.ask, concurrency=8, splits=1, version=1)
    assert column(files, "n") == [None if n == 2 else n for n in range(100)]
    del service.wait
    files.extract("n", service.ask, version=1)
    assert service.calls == dict.fromkeys(range(100), 1) | {2: 2}


@pytest.mark.parametrize("kind", ["plain", "ask"])
def test_a_commit_that_meets_an_outage_is_tried_again(numbered, service, monkeypatch, kind):
    files, real, failing = numbered(50), Writer.commit, [1, 1]

    def commit(*arguments):
        if failing and failing.pop():
            raise hr.Unavailable("the metastore is away")
        return real(*arguments)

    monkeypatch.setattr(Writer, "commit", commit)
    assert counts(files.extract("n", getattr(service, kind), splits=1, version=1)) == (50, 0, 0, 0)
    assert (service.calls.total(), column(files, "n")) == (50, list(range(50)))

    monkeypatch.setattr(outages, "OUTAGE_SECONDS", 0.1)
    monkeypatch.setattr(results, "COMMIT_SECONDS", 0)
    failing += [1] * 1000
    with pytest.raises(hr.JobFailed, match=r"the metastore is away.*a rerun"):
        files.extract("m", getattr(service, kind), version=1)
    assert (max(service.calls.values()), files.errors("m")) == (2, {})


def test_an_outage_in_one_read_costs_no_neighbours_result(stored, service, monkeypatch):
    files = stored({f"{n:02}": b"%6000d" % n for n in range(40)})
    real, failing = PackStore.read, [0] * 10 + [1]

    def read(*arguments):
        if failing and failing.pop(0):
            raise hr.Unavailable("the disk is away")
        return real(*arguments)

    monkeypatch.setattr(PackStore, "read", read)
    report = files.extract("n", service.ask, concurrency=16, version=1, in_process=True)
    assert (counts(report), service.calls) == ((40, 0, 0, 0), dict.fromkeys(range(40), 1))


@pytest.mark.slow
def test_one_run_lists_new_files_that_are_all_bad(numbered, service, tmp_path):
    def parse(blob):
        assert not (tmp_path / "expired").exists()
        return service.plain(blob)

    files = numbered(20)
    files.extract("n", parse, version=1)
    for n in range(300):
        files.put({"path": f"new {n}", "data": b"bad %d" % n})
    (tmp_path / "expired").touch()
    with pytest.raises(hr.JobFailed, match="AssertionError"):
        files.extract("n", parse, version=1)
    assert (len(files.errors("n")) < 100, column(files, "n")[:20]) == (True, list(range(20)))
    (tmp_path / "expired").unlink()
    assert counts(files.extract("n", parse, version=1)) == (0, 20, 0, 300)
    assert service.calls.total() == 21
