"""A node's connections to a server do not grow with its slots, whether they are lent or the adaptor's."""

import math
import os
import random
import time

import psutil
import pytest

import hybridray as hr
from hybridray.engine import watchdog
from tests.servers.fastdfs_double import Cluster

FILES = {f"{n:03}": random.Random(n).randbytes((100, 6000, 30_000)[n % 3]) for n in range(120)}
CONNECTIONS, SLOTS = 2, 6


def test_slots_share_the_connections_of_their_node(hbase, hdfs, ray_cluster, tmp_path, folder, monkeypatch):
    monkeypatch.setattr(watchdog, "SLOW_SECONDS", math.inf)  # or a slot that waits may lose work to a seventh
    (archive := tmp_path / "archive").mkdir()
    (arrived := tmp_path / "arrived").mkdir()

    def look(blob):
        """The connections of all Ray's processes, once every slot has read and while all run."""
        blob.read()
        (arrived / str(psutil.Process().pid)).touch()
        while len(list(arrived.iterdir())) < SLOTS:
            time.sleep(0.02)
        if blob.digest not in watched:
            return None
        workers = {
            each.pid: "Planner" in str(each.info["cmdline"])
            for each in psutil.process_iter(["ppid", "cmdline"])
            if each.info["ppid"] == os.getppid()
        }
        links = [link for link in psutil.net_connections("tcp") if link.raddr and link.pid in workers]
        planners = [link.raddr.port for link in links if workers[link.pid]]
        links = [link for link in links if not workers[link.pid]]
        counts = {name: sum(link.raddr.port == port for link in links) for name, port in ports.items()}
        counts |= {f"planner_{name}": planners.count(port) for name, port in ports.items()}
        holders = {link.pid for link in links if link.raddr.port in ports.values()}
        return counts | {"in_slots": sum((arrived / str(pid)).exists() for pid in holders)}

    with Cluster([b"group1"]) as fastdfs:
        ports = {"hbase": hbase.port, "fastdfs": fastdfs.storages[0].address[1], "hdfs": hdfs.port}
        (archive / "hybridray.toml").write_text(
            f'metastore = "{hbase.url}-bounded?connections={CONNECTIONS}"\n'
            f'stores.small = {{ url = "{fastdfs.url}?connections={CONNECTIONS}", below = "10KiB" }}\n'
            f'stores.large.url = "{hdfs.url}-bounded?connections={CONNECTIONS}"\n'
        )
        with hr.open(archive, create=True) as warehouse:
            warehouse.ingest("files", folder(FILES))
            files = warehouse["files"]
            watched = {each["data"].digest for each in list(files.scan())[::7]}
            options = {"splits": SLOTS, "slots_per_node": SLOTS, "num_cpus": 0.25, "strategy": "kr"}
            assert files.extract("seen", look, version=1, **options).errors == {}
            seen = [each["seen"] for each in files.scan(["seen"]) if each["seen"]]
    assert len(list(arrived.iterdir())) == SLOTS
    assert 1 <= max(each["in_slots"] for each in seen) <= len(ports) * CONNECTIONS // 2
    for server in ports:
        assert 1 <= max(each[server] for each in seen) <= CONNECTIONS
        assert max(each[f"planner_{server}"] for each in seen) <= (1 if server == "hbase" else 0)


@pytest.mark.slow
def test_local_workers_divide_the_connections_however_few_the_cores(without_ray, tmp_path, folder):
    (archive := tmp_path / "archive").mkdir()
    (arrived := tmp_path / "arrived").mkdir()

    def look(blob):
        blob.read()
        (arrived / str(os.getpid())).touch()
        while len(list(arrived.iterdir())) < slots:
            time.sleep(0.02)
        return sum(link.raddr[1:] == (port,) for link in psutil.Process().net_connections("tcp"))

    with Cluster([b"group1"]) as fastdfs:
        slots, port = 4, fastdfs.storages[0].address[1]
        (archive / "hybridray.toml").write_text(f'stores.small.url = "{fastdfs.url}?connections={slots}"')
        with hr.open(archive, create=True) as warehouse:
            warehouse.ingest("files", folder(FILES))
            files = warehouse["files"]
            assert files.extract("seen", look, version=1, splits=slots, slots_per_node=slots).errors == {}
            assert {each["seen"] for each in files.scan(["seen"])} == {1}
