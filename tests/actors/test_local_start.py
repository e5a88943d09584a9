import os
import subprocess
import sys

import pytest

from hybridray.engine import ray_discovery

SCRIPT = """
import ipaddress, sys
import psutil
import hybridray as hr

with hr.open(sys.argv[1]) as warehouse:
    files = warehouse["files"]
    assert files.extract("n", lambda blob: blob.size).computed == 1
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    assert not [member for member in family[1:] if "dashboard/dashboard.py" in " ".join(member.cmdline())]
    pids = {member.pid for member in family}
    hosts = {each.laddr.ip.removeprefix("::ffff:") for each in psutil.net_connections() if each.pid in pids}
    assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts), hosts
    try:
        files.extract("m", lambda blob: 0, num_gpus=99)
    except hr.Invalid as error:
        print(error)
"""


@pytest.mark.ray
def test_a_ray_that_we_start_is_private_and_says_what_it_lacks(stored, warehouse, ray_environment, tmp_path):
    stored({"a": b"x"})
    environment = {**os.environ, **ray_environment, "RAY_ADDRESS": "local"}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, warehouse.path], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "this machine cannot give a slot num_gpus=99\n", done.stderr
    assert "on 1 node" in done.stderr


@pytest.mark.slow
def test_a_ray_that_was_started_on_this_machine_is_found(ray_cluster, monkeypatch, tmp_path):
    from ray._private.utils import write_ray_address  # as `ray start` does

    monkeypatch.delenv("RAY_ADDRESS")
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    (tmp_path / "ray").mkdir()
    write_ray_address(ray_cluster.address)
    assert ray_discovery.address() == ray_cluster.address


LONG_JOB = """
import sys, time
import psutil
import hybridray as hr
from hybridray.engine.local import handover

handover.TIMED_SECONDS, handover.LONG_SECONDS = 0.1, 0.1

def is_on_ray(blob):
    print(blob.read().decode(), file=open("calls", "a"))
    time.sleep(0 if "ray" in sys.modules else 0.2)
    return "ray" in sys.modules

files = hr.open(sys.argv[1])["files"]
report = files.extract("n", is_on_ray, splits=60, slots_per_node=2)
places = sorted({each["n"] for each in files})
print(report.computed, report.up_to_date, report.nodes, len(report.splits), places)
print([child for child in psutil.Process().children() if "fork_workers" in " ".join(child.cmdline())])
"""


@pytest.mark.ray
def test_ray_takes_the_rest_of_a_long_job_and_no_call_is_repeated(stored, warehouse, without_ray, tmp_path):
    stored({str(n): b"%02d" % n for n in range(60)})
    command = [sys.executable, "-c", LONG_JOB, warehouse.path]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "60 0 1 60 [False, True]\n[]\n", done.stderr
    assert sorted(map(int, (tmp_path / "calls").read_text().split())) == list(range(60))
    assert done.stderr.count("Ray takes the rest") == 1
