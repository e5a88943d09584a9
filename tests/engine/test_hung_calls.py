import asyncio
import ctypes
import re
import signal
import subprocess
import sys
import time

import pytest

import hybridray as hr
from hybridray import progress
from hybridray.engine import watchdog, work
from hybridray.objects.read import ahead
from hybridray.stores.packs import PackStore
from tests.workers import on_both


def sleeping(path):
    """Its other calls wait for nothing, not even a read, so a slow machine does not make them late."""
    if (n := int(path)) == 7:
        try:
            time.sleep(600)
        except Exception:
            return -1
    return n


def never_letting_go(path):
    """It holds Python's lock, and no signal ends it."""
    if (n := int(path)) == 7:
        lock, libc = ctypes.create_string_buffer(128), ctypes.PyDLL(None)
        libc.pthread_mutex_lock(lock)
        libc.pthread_mutex_lock(lock)
    return n


def check_only_it_failed(files, report, count):
    assert report.errors == files.errors("n") == {"007": "Timeout: the call took more than 1 s"}
    assert (report.computed, report.up_to_date) == (count - 1, 0)
    assert [each["n"] for each in files] == [None if n == 7 else n for n in range(count)]


@pytest.mark.slow
@on_both
@pytest.mark.parametrize("function", [sleeping, never_letting_go])
def test_a_call_that_runs_out_of_time_fails_alone(workers, numbered, monkeypatch, capsys, function):
    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 0.5)
    files = numbered(60)
    check_only_it_failed(files, files.extract("n", function, inputs="path", timeout=1, splits=3), 60)
    assert "A worker died" not in capsys.readouterr().out


@pytest.mark.slow
def test_a_timeout_also_holds_in_this_process(numbered):
    files, handler = numbered(20), signal.getsignal(signal.SIGALRM)
    check_only_it_failed(files, files.extract("n", sleeping, inputs="path", timeout=1, in_process=True), 20)
    assert signal.getsignal(signal.SIGALRM) is handler


@pytest.mark.slow
def test_a_timeout_is_for_one_call_and_not_for_the_task(numbered, call_clock):
    options = {"timeout": 1, "in_process": True, "splits": 1, "version": 1}
    report = numbered(26).extract("n", lambda blob: call_clock.sleep(0.05), **options)
    assert (report.computed, report.errors) == (26, {})


def size_of(blob):
    return len(blob.read())


async def size_in_a_loop(blob):
    size = len(blob.read())
    await asyncio.sleep(0.01)
    return size


@pytest.mark.slow
@pytest.mark.parametrize("function", [size_of, size_in_a_loop])
def test_a_wait_for_a_store_does_not_count_against_the_timeout(stored, monkeypatch, call_clock, function):
    files, read, pauses = stored({"a": bytes(6000)}), PackStore.read, [1.3, 0]

    def read_through_an_outage(*arguments):
        call_clock.sleep(pauses.pop())
        if pauses:  # the quick way to a local file gives up at once
            raise OSError
        return read(*arguments)

    monkeypatch.setattr(PackStore, "read", read_through_an_outage)
    for module in work, ahead:
        monkeypatch.setattr(module, "perf_counter", call_clock)
    assert files.extract("n", function, timeout=1, in_process=True).errors == {}
    assert (files["a"]["n"], pauses) == (6000, [])


def test_a_call_that_reads_for_ever_runs_out_of_time(stored):
    def rereading(blob):
        while True:
            with blob.as_path():
                pass

    report = stored({"a": bytes(6000)}).extract("n", rereading, timeout=0.2, in_process=True)
    assert report.errors == {"a": "Timeout: the call took more than 0.2 s"}


@pytest.mark.parametrize("timeout", [0, -1, "3", float("nan")])
def test_a_timeout_is_a_number_above_zero(numbered, timeout):
    with pytest.raises(hr.Invalid, match="timeout must be"):
        numbered(1).extract("n", sleeping, timeout=timeout)


@pytest.mark.slow
@on_both
def test_free_slots_take_what_waits_behind_a_slow_call(workers, numbered, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(watchdog, "SLOW_SECONDS", 0.5)
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    (calls := tmp_path / "calls").mkdir()
    named, warn = tmp_path / "named", progress.Progress.warn

    def noted(shown, message):
        warn(shown, message)
        if "for '007'" in message:
            named.touch()

    monkeypatch.setattr(progress.Progress, "warn", noted)

    def last_to_end(blob):
        (calls / (n := blob.read().decode())).touch(exist_ok=False)
        while n == "7" and not (len(list(calls.iterdir())) == 60 and named.exists()):
            time.sleep(0.05)
        return int(n)

    files = numbered(60)
    report = files.extract("n", last_to_end, strategy="kr", splits=1, slots_per_node=2)
    assert (report.computed, report.up_to_date, report.errors) == (60, 0, {})
    assert [each["n"] for each in files] == list(range(60))
    assert re.search(r"waiting \d+ s for '007'", capsys.readouterr().err)


STUCK = """
import sys, time, hybridray as hr
from hybridray import progress
from hybridray.engine import watchdog
watchdog.SLOW_SECONDS, progress.LINE_SECONDS = 0.5, 0.1

def stuck(blob):
    time.sleep(600 if blob.read() == b"7" else 0)

class Stuck:
    def __call__(self, blob):
        stuck(blob)

try:
    hr.open(sys.argv[1])["files"].extract("n", eval(sys.argv[2]), splits=1, slots_per_node=1)
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("workers", "stop", "function"),
    [
        ("local", signal.SIGINT, "stuck"),
        ("local", signal.SIGTERM, "stuck"),
        pytest.param("ray", signal.SIGTERM, "stuck", marks=pytest.mark.slow),
        pytest.param("ray", signal.SIGINT, "Stuck", marks=pytest.mark.slow),
    ],
    indirect=["workers"],
)
def test_a_job_that_is_stopped_names_the_call_that_hung(numbered, warehouse, workers, stop, function):
    numbered(10)
    command = [sys.executable, "-c", STUCK, warehouse.path, function]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as driver:
        assert any("for '007'" in line for line in driver.stderr)
        driver.send_signal(stop)
        said = driver.stderr.read()
    assert driver.returncode == 130
    assert re.search(r"stopped after \d+ s in the call for '007'", said)
    assert "SIGTERM received" not in said and "Traceback" not in said
