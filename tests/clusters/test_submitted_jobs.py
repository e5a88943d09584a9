"""`ray job submit` on a cluster that has no workers until a job asks for them."""

import ipaddress
import json
import os
import signal
import time

import psutil
import pytest

from tests.clusters.head import IDLE_SECONDS, started, wait_until

pytestmark = pytest.mark.ray

MODULE = """
import os, pathlib, time
import ray

SIGNS = pathlib.Path({signs!r})

def wait_for(condition):
    while not condition():
        time.sleep(0.05)

def meet():
    # Tells whether this is the first of the two nodes.
    (mine := SIGNS / f"node-{{ray.get_runtime_context().get_node_id()}}").touch()
    wait_for(lambda: len(list(SIGNS.glob("node-*"))) >= 2)
    return mine == min(SIGNS.glob("node-*"))

def inverse(blob):
    meet()
    return 1 / int(blob.read())

def all_but_one(blob):
    if blob.read() == b"39":
        (SIGNS / f"held-{{os.getpid()}}").touch()
        wait_for((SIGNS / "go").exists)
    return 1

class Model:
    def __call__(self, blob):
        meet()
        return all_but_one(blob)

def mapper(file):
    for key in "ab" if meet() else "c":
        yield key, all_but_one(file["data"]) * int(file["data"].read())

def reducer(key, values):
    # The last to run is on the first node, and reads only that node's output.
    if key != "c" and meet():
        (SIGNS / "reducing").touch()
        wait_for((SIGNS / "end").exists)
    elif key != "c":
        wait_for((SIGNS / "reducing").exists)
    yield key, sum(values)
"""
SCRIPT = """
import json, os, sys
import hybridray as hr
import mine
from hybridray.actors import planner, pools
from hybridray.engine.stragglers import Stragglers
from hybridray.mapreduce.stage import MapReduceStage

assert Stragglers._may_run_again and MapReduceStage._given_up
MapReduceStage._given_up = lambda _: set()  # on a busy machine, a node can seem silent
Stragglers._may_run_again = lambda *_: False  # a task that is held would get a rival on the idle node
planner.IDLE_SECONDS, pools.IDLE_SECONDS = 3, 1
(mine.SIGNS / "driver").write_text(str(os.getpid()))
with hr.open(sys.argv[1]) as warehouse:
    if sys.argv[2] == "sum":
        options = {"splits": 2, "partition": "hash", "reducers": 64}
        result = warehouse["files"].map_reduce(mine.mapper, mine.reducer, **options)
        sums, report = dict(result), result.report
        print(json.dumps([sums["a"] + sums["c"], report.reducers, report.maps_rerun, report.nodes]))
    elif sys.argv[2] == "model":
        options = {"splits": 4, "slots_per_node": 1, "num_cpus": 0.25}
        warehouse["files"].extract("n", mine.Model, version=1, **options)
    else:
        warehouse["files"].extract(sys.argv[2], mine.all_but_one, splits=40)
"""


@pytest.fixture(scope="module")
def head():
    with started() as head:
        yield head


@pytest.fixture
def numbers(stored):
    return stored({f"{n:02}": b"%d" % n for n in range(40)})


@pytest.fixture
def signs(tmp_path):
    (tmp_path / "signs").mkdir()
    return tmp_path / "signs"


@pytest.fixture
def submit(head, folder, signs):
    """Afterwards every worker must be released."""
    files = {"mine.py": MODULE.format(signs=str(signs)).encode(), "script.py": SCRIPT.encode()}

    def run(name, *command, wait=False):
        # Each job has its own, since the nodes share a disk, and one that joins unpacks the folder anew.
        code = folder(files | {"job": name.encode()}, name)
        options = ["--submission-id", name, "--working-dir", code, *([] if wait else ["--no-wait"])]
        ran = head.job("submit", *options, "--", *command)
        assert wait or ran.returncode == 0, ran.stdout
        return ran

    yield run
    (signs / "go").touch()
    (signs / "end").touch()
    head.refusal.unlink(missing_ok=True)
    wait_until(lambda: head.workers() == 0)


def test_a_command_brings_nodes_and_its_status_becomes_the_jobs(head, submit, numbers, warehouse):
    command = "hybridray", "extract", warehouse.path, "files", "inverse", "--function", "mine:inverse"
    one_on_each = "--slots-per-node", 1, "--num-cpus", 0.05  # by their CPUs, all tasks would fit on one node
    ran = submit("command", *command, *one_on_each, wait=True)
    assert (ran.returncode, head.status("command")) == (1, "FAILED"), ran.stdout
    assert head.get("/api/jobs/command")["driver_exit_code"] == 3
    assert [each["inverse"] for each in numbers] == [None] + [1 / n for n in range(1, 40)]
    logs = head.logs("command")
    assert "inverse: 40 objects in" in logs and "39 computed, 1 failed" in logs
    assert "\r" not in logs and "━" not in logs

    family = {process.pid for process in head.process.children(recursive=True)}
    hosts = {each.laddr.ip.removeprefix("::ffff:") for each in psutil.net_connections() if each.pid in family}
    assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts), hosts


def test_a_node_stays_only_while_its_map_output_is_needed(head, submit, numbers, warehouse, signs):
    submit("script", "python", "script.py", warehouse.path, "sum")
    wait_until(lambda: list(signs.glob("held-*")))
    time.sleep(3 * IDLE_SECONDS)  # the other node has mapped its split, and has nothing to run
    assert head.workers() == 2
    (signs / "go").touch()
    wait_until(lambda: (signs / "reducing").exists() and head.workers() == 1)
    (signs / "end").touch()
    wait_until(lambda: head.status("script") != "RUNNING")
    assert head.status("script") == "SUCCEEDED", head.logs("script")
    assert json.dumps([780, 3, 0, 2]) in head.logs("script")


def test_actors_bring_nodes_and_an_idle_one_leaves_during_the_tail(head, submit, numbers, warehouse, signs):
    submit("model", "python", "script.py", warehouse.path, "model")
    wait_until(lambda: list(signs.glob("held-*")))
    wait_until(lambda: head.workers() == 1)
    assert (head.status("model"), len(list(signs.glob("node-*")))) == ("RUNNING", 2)
    os.kill(int((signs / "driver").read_text()), signal.SIGKILL)


def test_two_jobs_at_once_keep_their_work_when_stopped_or_killed(head, submit, numbers, warehouse, signs):
    def done(name):
        return sum(each.get(name) or 0 for each in numbers)

    submit("stopped", "hybridray", "extract", warehouse.path, "files", "a", "--function", "mine:all_but_one")
    submit("killed", "python", "script.py", warehouse.path, "b")
    wait_until(lambda: len(list(signs.glob("held-*"))) == 2 and done("a") and done("b"))
    earlier = done("a"), done("b")
    assert head.job("stop", "stopped").returncode == 0
    os.kill(int((signs / "driver").read_text()), signal.SIGKILL)
    wait_until(lambda: head.status("killed") == "FAILED")
    assert head.status("stopped") == "STOPPED"
    assert "Traceback" not in head.logs("stopped")
    assert earlier[0] <= done("a") < 40 and earlier[1] <= done("b") < 40


def test_what_cannot_run_says_why(head, submit, numbers, warehouse):
    script = (
        "from hybridray.actors import waiting; waiting.{} = 1; import hybridray as hr, sys; "
        "hr.open(sys.argv[1])['files'].extract({}, progress=False)"
    )
    head.refusal.write_text("VcpuLimitExceeded: your limit is 0")
    gpu = script.format("REFUSED_SECONDS", "'n', len, num_gpus=1, slots_per_node=3")
    submit("gpu", "python", "-c", gpu, warehouse.path)
    submit("quota", "python", "-c", script.format("LAUNCH_SECONDS", "'m', len"), warehouse.path)
    submit("relative", "hybridray", "ingest", "archive", "files", warehouse.path.parent / "source")
    assert head.job("list", RAY_AUTH_TOKEN="0" * 32).returncode != 0
    wait_until(lambda: set(map(head.status, ["gpu", "quota", "relative"])) == {"FAILED"})
    assert "refuses to launch a node of the type worker: VcpuLimitExceeded: your" in head.logs("quota")
    assert "no node can give a slot num_gpus=1, and the cluster has none to start" in head.logs("gpu")
    assert "a copy that is thrown away" in head.logs("relative")
