"""One warehouse on HBase, FastDFS and HDFS together, and the ways to get there from an embedded one."""

import os
import random
import shutil
import zlib

import pytest

import hybridray as hr
from hybridray.progress import Progress
from hybridray.upkeep import mirror
from hybridray.upkeep.move import move
from tests.servers.fastdfs_double import Cluster

SIZES = [0, *range(1, 5000, 100), *range(6000, 200_000, 10_000), 9 << 20, 11 << 20]
FILES = {f"{size:08}.bin": random.Random(size).randbytes(size) for size in SIZES}
HERE = 'stores.small.url = "packs+file://{0}/packs"\nstores.large.url = "files+file://{0}/files"\n'
QUIET = Progress("move", "cells", shown=False)


@pytest.fixture(scope="module")
def fastdfs():
    if tracker := os.environ.get("HYBRIDRAY_TEST_FASTDFS"):
        yield f"fastdfs://{tracker}"
        return
    with Cluster() as cluster:
        yield cluster.url


@pytest.fixture
def embedded(tmp_path, folder):
    with hr.open(tmp_path / "archive", create=True) as warehouse:
        warehouse.ingest("files", folder(FILES))
        warehouse["files"].extract("start", start, in_process=True)
    return warehouse.path


def start(blob):
    with blob.open() as file:
        return file.read(6000)


def stores(name, hbase, fastdfs, hdfs):
    urls = {"tiny": f"{hbase.url}-{name}", "small": fastdfs, "large": f"{hdfs.url}-{name}"}
    return "".join(f'stores.{store}.url = "{url}"\n' for store, url in urls.items())


def assert_whole(archive):
    with hr.open(archive) as warehouse:
        files = warehouse["files"]
        found = {each.id: (each["data"].read(), each["start"].read()) for each in files.scan()}
        assert found == {id: (data, data[:6000]) for id, data in FILES.items()}
        report = files.verify()
        assert (report.blobs, report.errors) == (2 * len(FILES), {})


def compact_and_back_up(archive, copy):
    """Returns the bytes that each store frees of objects that are written again, and one that is deleted."""
    with hr.open(archive) as warehouse:
        files = warehouse["files"]
        files.put({"path": "deleted", "data": b"gone"})
        assert warehouse.backup(copy).copied == len(FILES) + 1
        files.delete("deleted")
        for size in 101, 6000, 11 << 20:
            files.put({"path": (id := f"{size:08}.bin"), "data": FILES[id]})
        report = warehouse.compact(grace=0)
        assert (report.errors, report.unreached, report.cells > 0) == ({}, {}, True)
        again = warehouse.compact(grace=0)
        assert (again.freed, again.cells) == (0, 0)
        second = warehouse.backup(copy)
        assert (second.copied, second.removed, second.blobs, second.errors) == (3, 1, 0, {})
    assert_whole(archive)
    assert_whole(copy)
    return [store.freed for store in report.stores]


def test_ingest_extract_verify_compact_and_backup(hbase, fastdfs, hdfs, ray_cluster, tmp_path, folder):
    (archive := tmp_path / "archive").mkdir()
    settings = f'metastore = "{hbase.url}-together"\n' + stores("together", hbase, fastdfs, hdfs)
    (archive / "hybridray.toml").write_text(settings)
    with hr.open(archive, create=True) as warehouse:
        assert warehouse.ingest("files", folder(FILES)).added == len(FILES)
        files = warehouse["files"]
        counts = {name: store.blobs for name, store in files.stats().stores.items()}
        assert counts == {"tiny": 51, "small": 21, "large": 1}
        assert files.extract("start", start).computed == len(FILES)
        for strategy in ("kr", "wb", "etb"):
            files.extract(strategy, lambda blob: zlib.crc32(blob.read()), strategy=strategy, splits=3)
            crcs = {each.id: each[strategy] for each in files.scan([strategy])}
            assert crcs == {id: zlib.crc32(data) for id, data in FILES.items()}
    assert compact_and_back_up(archive, tmp_path / "copy") == [101 + len(b"gone"), 6000, 11 << 20]
    assert sorted(os.listdir(archive)) == ["hybridray.toml", "metastore.json"]


def test_an_embedded_warehouse_goes_to_the_servers_and_comes_back(hbase, fastdfs, hdfs, embedded, tmp_path):
    on_servers = stores("migrated", hbase, fastdfs, hdfs)
    (embedded / "hybridray.toml").write_text(on_servers)
    with hr.open(embedded) as warehouse:
        report = warehouse.rebalance()
        assert (report.moved, report.errors) == (2 * len(FILES), {})
        assert {speed.store for speed in warehouse.calibrate(largest=1024).speeds} == {
            "tiny",
            "small",
            "large",
        }
    move(embedded, f"{hbase.url}-migrated", QUIET)  # the tables that the tiny blobs are in

    (new := tmp_path / "new").mkdir()
    shutil.copy(embedded / "hybridray.toml", new)
    shutil.rmtree(embedded)
    assert_whole(new)
    with hr.open(new) as warehouse:
        assert warehouse["files"].extract("start", start, in_process=True).computed == 0

    (new / "hybridray.toml").write_text(f'metastore = "{hbase.url}-migrated"\n' + HERE.format(tmp_path))
    with hr.open(new) as warehouse:
        warehouse.rebalance()
        report = warehouse.compact(grace=0)
        emptied = sum(
            store.removed for store in report.stores if store.url in (fastdfs, f"{hdfs.url}-migrated")
        )
        assert emptied == 2 * sum(size >= 5 << 10 for size in SIZES)
    assert move(new, "sqlite", QUIET).unreached.keys() == {"packs", "files"}
    assert_whole(new)


@pytest.mark.parametrize("server", ["postgresql", "mariadb"])
def test_a_move_to_a_sql_server_and_back(request, server, servers, embedded, monkeypatch):
    monkeypatch.setattr(mirror, "PAGE_CELLS", 20)
    url = f"{request.getfixturevalue(server).url}?prefix=moved"
    for target in (url, "sqlite", url):
        move(embedded, target, QUIET)
        assert_whole(embedded)


@pytest.mark.parametrize("server", ["postgresql", "mariadb"])
def test_compact_and_backup_on_a_sql_server_and_a_bucket(request, server, s3, tmp_path, folder):
    (archive := tmp_path / "archive").mkdir()
    (archive / "hybridray.toml").write_text(
        f'metastore = "{request.getfixturevalue(server).url}?prefix=compacted"\n'
        + "".join(
            f'stores.{store}.url = "{kind}+{s3.url}/compacted-{server}/{store}"\n'
            for store, kind in (("small", "packs"), ("large", "files"))
        )
    )
    with hr.open(archive, create=True) as warehouse:
        warehouse.ingest("files", folder(FILES))
        warehouse["files"].extract("start", start, in_process=True)
    tiny, small, large = compact_and_back_up(archive, tmp_path / "copy")
    assert (tiny, 6000 < small < 6100, large) == (101 + len(b"gone"), True, 11 << 20)
