"""HBase and the HDFS under it, killed and restarted while they are in use."""

import io
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil
import pytest

from hybridray.errors import Unavailable
from hybridray.model.cells import HEAD
from hybridray.stores.address import Address
from hybridray.stores.hbase import HBaseMetastore, HBaseStore
from hybridray.stores.incoming import NewBlob
from hybridray.stores.webhdfs import WebHDFSStore
from hybridray.testing.servers.process import HOST, free_port

IMPATIENT = "?patience=0.3&timeout=5"


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Load:
    """Calls `step(n)` over and over, and keeps the results. Any error but `Unavailable` fails the test."""

    def __init__(self, step):
        self.step, self.acknowledged, self.outages = step, {}, 0

    def run(self, done):
        for n in itertools.count():
            if done.wait(0.05):
                return
            try:
                self.acknowledged[n] = self.step(n)
            except Unavailable:
                self.outages += 1


@contextmanager
def outage(loads, hdfs, hbase):
    """The block kills something. Each load has worked before it, fails during it, and works after it."""

    def wait_for_each(count):
        before = [count(load) for load in loads]
        wait_until(lambda: any(run.done() for run in runs) or all(map(int.__gt__, map(count, loads), before)))

    done = threading.Event()
    with ThreadPoolExecutor(len(loads)) as threads:
        runs = [threads.submit(load.run, done) for load in loads]
        try:
            wait_for_each(lambda load: len(load.acknowledged) // 5)
            try:
                yield
                wait_for_each(lambda load: load.outages)
            finally:
                hdfs.restart()
                hbase.restart()
            wait_for_each(lambda load: len(load.acknowledged) // 5)
        finally:
            done.set()
    for run in runs:
        run.result()


def test_nothing_listens_beyond_loopback(hdfs, hbase):
    sockets = [
        found for process in hdfs.processes() + hbase.processes() for found in process.net_connections()
    ]
    assert {hdfs.port, hbase.port} <= {found.laddr.port for found in sockets}
    assert {found.laddr.ip for found in sockets if found.laddr.port} == {HOST}


def test_a_kill_of_every_daemon_loses_nothing_acknowledged(hdfs, hbase):
    def content(n, size):
        return n.to_bytes(4) * (size // 4)

    def write_cells(n):
        id = b"%06d" % n
        assert not metastore.write("killed", {HEAD: [(id, b"", id)], "a": [(id, b"", id)]}, {id: None})
        assert metastore.swap("killed", "b", id, None, id)
        return id

    def blobs(store, size):
        def step(n):
            (locator,) = store.put(b"lease", [NewBlob(io.BytesIO(content(n, size)), size, b"3")])
            assert store.read_many([(locator, size)]) == [content(n, size)]
            return locator

        store.write_marker(b"{}")
        return Load(step)

    with (
        closing(HBaseMetastore(Address.parse(hbase.url + IMPATIENT))) as metastore,
        closing(HBaseStore(Address.parse(hbase.url + IMPATIENT))) as tiny,
        closing(WebHDFSStore(Address.parse(f"{hdfs.url}-killed{IMPATIENT}"))) as large,
    ):
        loads = cells, tinies, larges = Load(write_cells), blobs(tiny, 1000), blobs(large, 100_000)
        with outage(loads, hdfs, hbase):
            hbase.kill()
            hdfs.kill()
        ids = list(cells.acknowledged.values())
        assert metastore.read("killed", [HEAD, "a", "b"], ids) == [ids] * 3
        found, columns = metastore.scan("killed", [HEAD, "a"], b"", None, 10**6)
        assert columns == [found, found]
        for store, load, size in (tiny, tinies, 1000), (large, larges, 100_000):
            for n, locator in load.acknowledged.items():
                assert store.read(locator, 0, size) == content(n, size)


def test_without_its_datanode_a_blob_is_unavailable_and_not_damaged(spare_hdfs):
    with closing(WebHDFSStore(Address.parse(f"{spare_hdfs.url}-datanode{IMPATIENT}"))) as store:
        data = os.urandom(30 << 20)  # more than sockets hold
        (locator,) = store.put(b"lease", [NewBlob(data, len(data), b"3")])
        start = store.read(locator, 0, 1) + store.read(locator, 1, 1)  # which leaves a transfer open
        spare_hdfs.kill("datanode")
        try:
            with pytest.raises(Unavailable):
                store.read(locator, 2, len(data) - 2)
        finally:
            spare_hdfs.restart()
        is_same = start + store.read(locator, 2, len(data) - 2) == data
        assert is_same


def test_a_call_waits_for_the_gateway_to_come_back(hbase):
    with closing(HBaseMetastore(Address.parse(hbase.url))) as store, ThreadPoolExecutor() as threads:
        store.write("killed", {"c": [(b"id", b"", b"1")]})
        hbase.kill("gateway")
        swapped = threads.submit(store.swap, "killed", "c", b"id", b"1", b"2")
        hbase.restart()
        assert swapped.result()


def test_a_frozen_server_times_out(hdfs, hbase):
    options = "?timeout=2&patience=0"
    stores = HBaseStore(Address.parse(hbase.url + options)), WebHDFSStore(Address.parse(hdfs.url + options))
    for server, store in zip((hbase, hdfs), stores, strict=True):
        store.read_marker()
        for process in server.processes():
            process.suspend()
        try:
            with pytest.raises(Unavailable, match="timed out"):
                store.read_marker()
        finally:
            for process in server.processes():
                process.resume()
        store.close()


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "kind"), [("hbase", HBaseStore), ("webhdfs", WebHDFSStore)])
@pytest.mark.timeout(20)  # far less than the patience that a known server gets
def test_a_wrong_address_fails_soon_and_names_the_store(scheme, kind):
    url = f"{scheme}://{HOST}:{free_port()}/archive"
    with pytest.raises(Unavailable, match=rf"the store 'mine' \({url}\).*refused"):
        kind(Address.parse(url, "the store 'mine'")).read_marker()


def test_a_silent_server_is_no_gateway():
    with socket.create_server((HOST, 0)) as silent, pytest.raises(Unavailable, match="timed out"):
        HBaseStore(
            Address.parse(f"hbase://{HOST}:{silent.getsockname()[1]}/a?timeout=0.1&patience=0")
        ).read_marker()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_launcher_prints_a_configuration_and_leaves_no_daemon(hdfs, tmp_path, ending):
    command = [sys.executable, "-m", "hybridray.testing.servers", "hdfs"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env={**os.environ, "TMPDIR": tmp_path}
    ) as launcher:
        try:
            printed = tomllib.loads((launcher.stdout.readline() + launcher.stdout.readline()).decode())
            assert WebHDFSStore(Address.parse(printed["stores"]["large"]["url"])).read_marker() is None
            family = psutil.Process(launcher.pid).children()
        finally:
            launcher.send_signal(ending)
    assert len(family) == 3
    wait_until(
        lambda: (
            not set(family) & {p for p in psutil.process_iter(["status"]) if p.info["status"] != "zombie"}
        ),
        10,
    )
    if ending == signal.SIGINT:
        assert (launcher.returncode, list(tmp_path.iterdir())) == (0, [])
