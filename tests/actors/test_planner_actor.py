import os
import signal
import time

import pytest
import ray

from bench.clusters import numbers
from hybridray.actors import cluster, planner
from hybridray.actors.proxies import Line
from hybridray.engine.split_feed import SplitFeed

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_cluster")]


def test_a_job_is_exact_though_its_planner_dies_between_windows(warehouse, monkeypatch):
    collection, real, killed = numbers.fill(warehouse, 70_000), SplitFeed.announce, []
    collection.put({"data": (5).to_bytes(8)}, "copy")

    def announce(feed):
        actor = feed._slots._job.planner
        killed.append(ray.get(actor.__ray_call__.remote(lambda _: os.getpid())))
        os.kill(killed[0], signal.SIGKILL)
        real(feed)

    monkeypatch.setattr(SplitFeed, "announce", announce)
    report = collection.extract("token", lambda blob: os.urandom(8).hex(), version=1)
    assert (len(killed), report.computed, report.up_to_date) == (1, 70_001, 0)
    assert collection["copy"]["token"] == collection[numbers.short_id(5).decode()]["token"]


def test_a_call_waits_for_a_planner_that_restarts(ray_cluster):
    actor = planner.start_planner(cluster.this_node())
    os.kill(ray.get(actor.__ray_call__.remote(lambda _: os.getpid())), signal.SIGKILL)
    assert [ray.get(actor.has_left.remote(b"key")) for _ in range(3)] == [False] * 3
    ray.kill(actor)


def test_an_adaptor_leaves_when_idle_and_comes_back_unless_its_node_is_kept(
    warehouse, ray_cluster, monkeypatch
):
    monkeypatch.setattr(planner, "IDLE_SECONDS", 0.3)
    node = ray_cluster.add_node(num_cpus=1, object_store_memory=100 << 20).node_id
    actor = planner.start_planner(cluster.this_node())
    line = Line(actor, node, warehouse._storage.location)

    first = line.send("run", lambda: time.sleep(1) or os.getpid())  # a long call is not idleness
    while not ray.get(actor.has_left.remote(line.adaptor.key)):
        time.sleep(0.05)
    ray.get(actor.keep_node.remote(node))
    second = line.send("run", os.getpid)
    time.sleep(1)
    assert first != second == line.send("run", os.getpid)
    while os.path.exists(f"/proc/{first}/cwd"):
        time.sleep(0.05)
