"""Parts of a cluster die in mid-job. Each simulated node has one CPU, beside the head's two."""

import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import hybridray as hr
from hybridray.actors import placing
from hybridray.cli.html.run import lanes
from hybridray.ingest import on_cluster
from tests.clusters.head import wait_until

pytestmark = pytest.mark.slow

FILES = {f"{n:03}": b"%d" % n + b" " * (n % 3 * 4000) for n in range(120)}


@pytest.fixture
def node(ray_cluster):
    return ray_cluster.add_node(num_cpus=1, object_store_memory=100 << 20)


def kill(title):
    family = psutil.Process().children(recursive=True)
    victims = [each for each in family if each.status() != "zombie" and each.name().startswith(title)]
    assert victims
    for victim in victims:
        victim.kill()


def test_a_worker_an_adaptor_the_planner_and_a_node_die_in_turn(stored, ray_cluster, node, tmp_path):
    files, calls, allowed, name = stored(FILES), tmp_path / "calls", tmp_path / "allowed", node.node_id
    calls.touch()
    allowed.mkdir()

    def is_starved():
        """While a retry waits for the head, Ray keeps the tasks that it has queued there from other nodes."""
        time.sleep(0.2)
        return (called := tmp_path / "worker").exists() and time.time() > called.stat().st_mtime + 10

    def twice(blob):
        """The head's slots wait, so the other node, which needs the adaptor, works between the faults."""
        import ray

        n, here = int(blob.read()), ray.get_runtime_context().get_node_id() == name
        (tmp_path / ("worker" if here else "head")).write_text(str(os.getpid()))
        turn = lambda: len(calls.read_text().split()) < 8 * len(os.listdir(allowed))  # noqa: E731
        wait_until(lambda: (allowed / "all").exists() or (turn() if here else is_starved()))
        with calls.open("a") as log:
            print(n, file=log)
        return blob.read() * 2

    def committed():
        return {int(each.id) for each in files if each.get("twice")}

    faults = [
        lambda: os.kill(int((tmp_path / "worker").read_text()), signal.SIGKILL),
        lambda: kill("ray::Adaptor"),
        lambda: kill("ray::Planner"),
        lambda: ray_cluster.remove_node(node),
    ]
    seen = []
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(files.extract, "twice", twice, splits=24, slots_per_node=1)
        try:
            for n, fault in enumerate(faults, 1):
                earlier = len(committed())
                (allowed / str(n)).touch()
                wait_until(lambda: running.done() or len(committed()) > earlier)  # noqa: B023
                seen.append((committed(), len(calls.read_text().split())))
                fault()
        finally:
            (allowed / "all").touch()
        report = running.result()
    assert (report.computed, report.errors) == (120, {})
    assert {each.id: each["twice"].read() for each in files} == {id: data * 2 for id, data in FILES.items()}
    called = list(map(int, calls.read_text().split()))
    assert [done & set(called[position:]) for done, position in seen] == [set()] * 4
    assert max(Counter(called).values()) <= 2


def test_a_slot_that_waits_for_an_adaptor_keeps_its_cpu(stored, node):
    splits = stored(FILES).extract("n", lambda blob: time.sleep(0.05), splits=30).splits
    lanes_of = {name: len(rows) for name, rows in lanes(splits).items()}
    assert lanes_of.pop(node.node_id[-8:], 1) == 1 and max(lanes_of.values()) <= 2


def test_a_node_that_has_just_joined_is_not_taken_for_lost(stored, ray_cluster, monkeypatch):
    """The driver's first list of nodes lacks it, and a large cluster's next one is due only much later."""
    real, lists = placing.nodes_for, [[]]
    monkeypatch.setattr(placing, "nodes_for", lambda options: lists.pop() if lists else real(options))
    monkeypatch.setattr("hybridray.actors.slots.NODES_SECONDS", 20)
    files = stored({"a": b"1", "b": b"2"})
    result = files.map_reduce(
        lambda each: [("all", 1)], lambda key, ones: [(key, sum(ones))], splits=2, deterministic=False
    )
    assert (dict(result), result.report.maps_rerun) == ({"all": 2}, 0)


@pytest.mark.timeout(60, func_only=True)
def test_a_cluster_of_fixed_nodes_says_what_it_lacks(stored, ray_cluster, monkeypatch):
    monkeypatch.setattr("hybridray.actors.waiting.UNTOLD_SECONDS", 0)
    with pytest.raises(hr.JobFailed, match="no node can give a slot num_gpus=7"):
        stored(FILES).extract("n", len, num_gpus=7)


def test_ingest_through_slots_equals_a_plain_one(warehouse, folder, node, monkeypatch):
    monkeypatch.setattr(on_cluster, "TASK_FILES", 640)
    contents = FILES | {"empty": b"", os.fsdecode(b"a/\xff"): b"x", "large": os.urandom(11 << 20)}
    source = folder(contents)
    (source / "loop").symlink_to(source)
    plain, report = (warehouse.ingest(name, source, cluster=name == "files") for name in ("plain", "files"))
    assert vars(report) | {"seconds": 0} == vars(plain) | {"seconds": 0}
    assert list(map(dict, warehouse["files"])) == list(map(dict, warehouse["plain"]))
    assert {each.id: each["data"].read() for each in warehouse["files"]} == contents

    (source / "000").write_bytes(b"changed")
    (source / "001").unlink()
    again = warehouse.ingest("files", source, cluster=True)
    assert (again.added, again.updated, again.unchanged, again.vanished) == (0, 1, 121, ["001"])
    assert warehouse.ingest("referenced", source, copy=False, cluster=True).added == 122


def test_a_node_that_does_not_see_the_folder_is_named(warehouse, folder, ray_cluster, monkeypatch):
    source, tasks = folder(FILES), on_cluster._tasks

    def unmounted(*arguments):
        listed = list(tasks(*arguments))
        source.rename(source.with_name("elsewhere"))
        return iter(listed)

    monkeypatch.setattr(on_cluster, "_tasks", unmounted)
    with pytest.raises(hr.JobFailed, match=r"node \w+ does not see .*source\. Mount it"):
        warehouse.ingest("files", source, cluster=True)
