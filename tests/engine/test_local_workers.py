"""Jobs that find no Ray, and run on worker processes of their own."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from loky import cpu_count

import hybridray as hr
from hybridray import slot_choice
from hybridray.engine import call_board, ray_discovery
from hybridray.engine.local import handover
from hybridray.engine.local.slots import LocalSlots

pytestmark = pytest.mark.usefixtures("without_ray")


def number(blob):
    return int(blob.read())


@pytest.fixture
def numbers(stored):
    return stored({f"{n:02}": b"%d" % n for n in range(20)})


@pytest.fixture
def script(numbers, warehouse, tmp_path):
    """Starts a program that has no `__main__` guard, as a shell would."""

    def start(body):
        top = (
            f"import os, re, sys, time, hybridray as hr\nfiles = hr.open({str(warehouse.path)!r})['files']\n"
        )
        (tmp_path / "script.py").write_text(top + body)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [sys.executable, "script.py"], cwd=tmp_path, text=True, process_group=0, **pipes
        )

    return start


def wait_until_gone(pid):
    try:
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.02)
    except psutil.NoSuchProcess:
        pass


@pytest.mark.slow
def test_a_script_runs_once_without_ray_and_shows_what_its_function_prints(script):
    out, err = script("""
print("top", flush=True)
import socket; socket.setdefaulttimeout(5)
files.extract("n", lambda blob: print("seen") or "ray" in sys.modules, limit=1)
print(files["00"]["n"], dict(files.map_reduce(lambda each: [(0, 1)], lambda key, ones: [(key, sum(ones))])))
print("ray" in sys.modules)""").communicate()
    assert out.splitlines() == ["top", "seen", "False {0: 20}", "False"], err


def test_a_killed_worker_costs_only_its_own_task(numbers, tmp_path):
    def crashing(blob):
        with open(tmp_path / "calls", "a") as calls:
            print(number(blob), file=calls)
        if number(blob) == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.02)
        return number(blob)

    report = numbers.extract("n", crashing, splits=20, slots_per_node=2)
    assert (report.computed, list(report.errors), report.nodes) == (19, ["00"], 1)
    assert "worker died" in report.errors["00"]
    assert sorted(filter(None, map(int, (tmp_path / "calls").read_text().split()))) == list(range(1, 20))


def test_a_death_is_seen_though_the_workers_child_lives_and_the_child_ends_too(numbers, tmp_path):
    def forking(blob):
        if number(blob) and not (tmp_path / "child").exists():
            if child := os.fork():
                (tmp_path / "child").write_text(str(child))
                os._exit(1)
            time.sleep(1000)
        return 1

    assert numbers.extract("n", forking, limit=2).computed == 2
    wait_until_gone(int((tmp_path / "child").read_text()))


def test_workers_that_die_as_a_job_fails_leave_no_board(numbers, tmp_path, monkeypatch):
    keys, start, finished = [], LocalSlots.start, LocalSlots.finished

    def noted(slots, work, task, *avoid):
        keys.append(task.key)
        start(slots, work, task, *avoid)

    def together(slots):
        for worker in slots._running:
            worker.is_alive(after=60)
        return finished(slots)

    monkeypatch.setattr(LocalSlots, "start", noted)
    monkeypatch.setattr(LocalSlots, "finished", together)
    with pytest.raises(hr.JobFailed, match="worker died"):
        numbers.map_reduce(lambda file: os._exit(1), limit=2, splits=2, slots_per_node=2)
    assert len(keys) == 4 and call_board.look("", keys) == [None] * 4


def test_a_failure_shows_the_functions_own_lines(numbers):
    def broken(blob):
        return blob.sise

    with pytest.raises(hr.JobFailed, match=r"(?s)test_local_workers.py.*in broken.*return blob.sise"):
        numbers.extract("n", broken)


@pytest.mark.slow
def test_workers_serve_the_next_job_unless_they_have_died_or_would_start_otherwise(numbers, monkeypatch):
    def workers():
        numbers.extract(
            "n", lambda blob: f"{os.getpid()} {os.environ['OMP_NUM_THREADS']}", force=True, splits=20
        )
        return dict(each["n"].split() for each in numbers)

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    first = workers()
    assert list(first.values()) == ["1"] * min(20, cpu_count())
    assert workers().keys() & first.keys()
    for pid in map(int, first):
        os.kill(pid, signal.SIGKILL)
        wait_until_gone(pid)
    assert set(workers().values()) == {"1"}
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert set(workers().values()) == {"3"}


@pytest.mark.parametrize("own", [None, "glibc.malloc.arena_max=2"])
def test_workers_ask_for_huge_pages_unless_the_user_tunes_malloc(numbers, monkeypatch, own):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    if own:
        monkeypatch.setenv("GLIBC_TUNABLES", own)
    numbers.extract("tuning", lambda blob: os.environ["GLIBC_TUNABLES"])
    assert {each["tuning"] for each in numbers} == {own or "glibc.malloc.hugetlb=1"}


def test_a_worker_that_cannot_start_is_no_fault_of_an_object(numbers, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "no number")
    with pytest.raises(hr.JobFailed, match="worker process cannot start"):
        numbers.extract("n", number)
    assert "n" not in numbers.features


@pytest.mark.slow
def test_ctrl_c_keeps_what_was_computed(script, numbers):
    driver = script("""
from hybridray.engine.work import Work
Work.stop_seconds = 1000  # so that the worker ends by itself, however long its commit takes

def f(blob):
    if blob.read() == b"19":
        print(os.getpid())
        while True:
            time.sleep(0.02)
    return 1
try:
    files.extract("n", f, splits=1, slots_per_node=1, progress=False)
except KeyboardInterrupt:
    print("stopped")""")
    worker = int(driver.stdout.readline())
    os.killpg(driver.pid, signal.SIGINT)
    assert driver.communicate()[0] == "stopped\n"
    wait_until_gone(worker)
    assert [each["n"] for each in numbers] == [1] * 19 + [None]


@pytest.mark.slow
def test_a_worker_that_holds_the_interpreter_dies_with_its_driver_though_a_fork_of_that_lives(script):
    driver = script("""
files.extract("m", lambda blob: 1, limit=1)
if not (fork := os.fork()):
    time.sleep(1000)
print(fork, flush=True)
files.extract("n", lambda blob: print(os.getpid()) or re.match("(a*)*b", "a" * 99), limit=1)""")
    with driver:
        fork, worker = int(driver.stdout.readline()), int(driver.stdout.readline())
        try:
            driver.kill()
            wait_until_gone(worker)
            assert psutil.Process(fork).status() != psutil.STATUS_ZOMBIE
        finally:
            os.kill(fork, signal.SIGKILL)


class Model:
    def __call__(self, blob):
        return 1


@pytest.mark.parametrize(
    ("function", "options", "address"),
    [
        (Model, {"num_gpus": 1}, ""),
        (Model, {}, "local"),
        (number, {"num_gpus": 1}, ""),
        (number, {"memory": 1 << 30}, ""),
        (number, {"num_cpus": 10_000}, ""),
        (number, {}, "local"),
    ],
)
def test_ray_gets_the_jobs_that_need_it_or_name_it(numbers, monkeypatch, function, options, address):
    def refuse(*_):
        raise hr.Unavailable("asked for Ray")

    monkeypatch.setattr(slot_choice, "_ray_slots", refuse)
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(hr.Unavailable, match="asked for Ray"):
        numbers.extract("n", function, **options)


def test_a_class_is_built_once_in_each_worker_which_stays_to_the_jobs_end_and_no_longer(numbers, monkeypatch):
    class Noted:
        def __init__(self):
            self.name = f"{os.getpid()} {os.urandom(8).hex()}"

        def __call__(self, blob):
            return self.name

    asked = []
    monkeypatch.setattr(slot_choice, "_ray_slots", lambda *_: asked.append("for Ray"))
    monkeypatch.setattr(handover, "TIMED_SECONDS", 0)
    monkeypatch.setattr(handover, "LONG_SECONDS", 0)
    assert numbers.extract("n", Noted, splits=20, slots_per_node=2).computed == 20
    pids = [int(name.split()[0]) for name in {each["n"] for each in numbers}]
    assert len(pids) == len(set(pids)) == 2 and not asked
    for pid in pids:
        wait_until_gone(pid)


@pytest.mark.parametrize("own", [None, 123])
def test_garbage_is_seldom_collected_only_while_a_class_is_built(numbers, own):
    class Thresholds:
        def __init__(self):
            self.first = gc.get_threshold()[0]
            if own:
                gc.set_threshold(own)

        def __call__(self, blob):
            return [self.first, gc.get_threshold()[0]]

    numbers.extract("n", Thresholds)
    assert {tuple(each["n"]) for each in numbers} == {(100_000, own or gc.get_threshold()[0])}


def test_a_class_that_cannot_be_built_stops_the_job_with_its_own_error(numbers):
    class Missing(Model):
        def __init__(self):
            raise FileNotFoundError("weights.onnx")

    with pytest.raises(hr.JobFailed, match=r"(?s)could not be built.*weights.onnx"):
        numbers.extract("n", Missing)
    assert "n" not in numbers.features


def test_a_class_that_kills_its_worker_as_it_is_built_stops_the_job(numbers):
    class Crashing(Model):
        def __init__(self):
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(hr.JobFailed, match="worker died"):
        numbers.extract("n", Crashing)
    assert "n" not in numbers.features


def test_a_long_job_goes_on_if_ray_cannot_start(numbers, monkeypatch, capsys):
    def refuse(*_):
        raise OSError("AF_UNIX path too long")

    monkeypatch.setattr(slot_choice, "_ray_slots", refuse)
    monkeypatch.setattr(handover, "TIMED_SECONDS", 0)
    monkeypatch.setattr(handover, "LONG_SECONDS", 0)
    assert numbers.extract("n", number, splits=20, slots_per_node=1).computed == 20
    assert capsys.readouterr().err.count("local workers go on (OSError: AF_UNIX path too long)") == 1


def test_the_address_that_a_dead_ray_left_is_not_joined(tmp_path, monkeypatch):
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray/ray_current_cluster").write_text("127.0.0.1:9\n")
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    assert ray_discovery.address() is None


@pytest.mark.slow
def test_a_call_that_native_code_holds_past_its_timeout_fails_alone(numbers):
    def hanging(path):
        if path == "01":
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            time.sleep(1000)
        return 1

    report = numbers.extract("n", hanging, inputs="path", timeout=0.2, limit=4)
    assert (report.computed, list(report.errors)) == (3, ["01"])


def test_an_async_function_keeps_its_concurrency_and_its_workers_end_with_the_job(numbers):
    async def noted(blob):
        began = time.monotonic()
        await asyncio.sleep(0.02)
        return {"began": began, "ended": time.monotonic(), "pid": os.getpid()}

    assert numbers.extract("n", noted, concurrency=3, splits=4).computed == 20
    calls = [(each["n.began"], each["n.ended"]) for each in numbers]
    assert max(sum(began <= now < ended for began, ended in calls) for now, _ in calls) <= 3
    for each in numbers:
        wait_until_gone(each["n.pid"])
