import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import hybridray as hr
from hybridray.stores.sqlite import metastore
from hybridray.stores.sqlite.metastore import SQLiteMetastore
from hybridray.testing.at_once import in_forks
from tests.disks.mounts import on_mount
from tests.formats import sample
from tests.formats.sample import FILES, QUIET

NOBODY = 65534
KINDS = ["closed", "version 1", "killed", "killed and copied without shared memory", "with a journal"]


def make(folder, kind):
    """The sample of the format tests, which has a further metastore. Bob is only in that one's log."""
    shutil.unpack_archive(Path(sample.__file__).with_name("v1.zip"), folder)
    if kind == "version 1":
        return folder
    if not (pid := os.fork()):
        try:
            if kind == "with a journal":
                metastore.is_on_network = lambda folder: True
            with hr.open(folder) as warehouse:
                warehouse["Person"].put({"name": "Bob"})
                warehouse.execute("DROP DataType referenced")
                if kind.startswith("killed"):
                    os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(0)
    os.waitpid(pid, 0)
    assert len(list(folder.rglob("*-wal"))) == 2 * kind.startswith("killed")
    if "copied" in kind:
        for path in folder.rglob("*-shm"):
            path.unlink()
    return folder


def state_of(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }


def sizes(found):
    yield "all", found["size"]


def total(key, values):
    yield key, sum(values)


def read_everything(warehouse, out):
    files, size = warehouse["files"], sum(map(len, FILES.values()))
    people = ["Ada"] if "referenced" in warehouse else ["Ada", "Bob"]
    assert [each["name"] for each in warehouse["Person"]] == people
    assert {each.id: each["data"].read() for each in files} == FILES
    assert (files.verify().blobs, files.verify().errors) == (6, {})
    assert not files.export(out / "export").errors
    assert (out / "export/a/small").read_bytes() == FILES["a/small"]
    assert warehouse["Thing"].nearest("vector", np.array([1.0, 2.0]), metric="euclidean")[0][1] == 0
    assert files.plan().objects == len(FILES)
    assert warehouse.execute("SELECT COUNT(*) FROM files WHERE size > 100").rows == [(2,)]
    assert list(files.map_reduce(sizes, total, **QUIET)) == [("all", size)]
    files.map_reduce(sizes, total, output=out / "output", **QUIET)
    assert list(pq.read_table(out / "output").to_pylist()[0].values()) == ["all", size]
    assert warehouse.compact(dry_run=True).freed > 0
    if "referenced" not in warehouse:  # whose files are not in the sample
        warehouse.backup(out / "backup")
        with hr.open(out / "backup") as backup:
            assert {each.id: each["data"].read() for each in backup["files"]} == FILES
            backup["Person"].put({"name": "Cy"})
    return people


def try_every_write(warehouse, out, why):
    files = warehouse["files"]
    for write in [
        lambda: files.put({"path": "new", "data": bytes(5000)}),
        lambda: files.delete("empty"),
        lambda: files.extract("length", len, inputs="path", **QUIET),
        lambda: files.map_reduce(sizes, total, into="sums", **QUIET),
        lambda: warehouse["Person"].put({"name": "Cy"}),
        lambda: warehouse.ingest("more", out / "export"),
        lambda: warehouse.execute("TRUNCATE files"),
        lambda: warehouse.execute("UPDATE Thing SET ratio = 1"),
        lambda: warehouse.compact(grace=0),
        warehouse.calibrate,
        warehouse.rebalance,
    ]:
        with pytest.raises(hr.Invalid, match=f"is read-only: {why}"):
            write()


def use_unasked(folder, out):
    with hr.open(folder) as warehouse:
        (out / "people").write_text(" ".join(read_everything(warehouse, out)))
        try_every_write(warehouse, out, "its disk or its permissions allow no writing")


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_read_only_opening_reads_all_and_changes_nothing(tmp_path, kind):
    before = state_of(folder := make(tmp_path / "warehouse", kind))
    with hr.open(folder, read_only=True) as warehouse:
        assert ("Bob" in read_everything(warehouse, tmp_path)) == (kind != "version 1")
        try_every_write(warehouse, tmp_path, "it was opened with read_only=True")
    assert state_of(folder) == before


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_read_only_mount_opens_unasked(tmp_path, kind):
    folder = make(tmp_path / "warehouse", kind)
    on_mount('mount --bind "$1" "$1" && mount -o remount,bind,ro "$1"', use_unasked, folder, tmp_path)
    assert ("Bob" in (tmp_path / "people").read_text()) == (kind != "version 1")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["closed", "killed"])
def test_a_folder_without_write_permission_opens_unasked(tmp_path, kind):
    with hr.open(make(tmp_path / "first", "closed")) as warehouse:
        read_everything(warehouse, tmp_path)  # imports what another user might not be allowed to
    with tempfile.TemporaryDirectory() as shared:
        (out := Path(shared)).chmod(0o777)
        for path in [folder := make(out / "warehouse", kind), *folder.rglob("*")]:
            path.chmod(0o555 if path.is_dir() else 0o444)

        def use(child):
            if child:
                if not os.geteuid():
                    os.setuid(NOBODY)
                use_unasked(folder, out)

        in_forks(use, 2)
        assert (out / "people").read_text() == "Ada Bob"


def test_jobs_on_ray_change_nothing(tmp_path, ray_cluster):
    before = state_of(folder := make(tmp_path / "warehouse", "closed"))
    with hr.open(folder, read_only=True) as warehouse:
        files = warehouse["files"]
        assert sorted(row["data"] for row in files.to_ray_dataset("data").take_all()) == sorted(
            FILES.values()
        )
        assert list(files.map_reduce(sizes, total)) == [("all", sum(map(len, FILES.values())))]
    assert state_of(folder) == before


def test_it_makes_no_warehouse(tmp_path):
    with pytest.raises(hr.NotFound, match="there is no warehouse"):
        hr.open(tmp_path / "none", read_only=True)
    with pytest.raises(hr.Invalid, match="give create=True or read_only=True"):
        hr.open(tmp_path / "none", create=True, read_only=True)
    assert os.listdir(tmp_path) == []


def test_a_store_and_a_metastore_are_found_where_the_configuration_now_has_them(tmp_path):
    folder = make(tmp_path / "warehouse", "closed")
    (folder / "packs/small").rename(tmp_path / "disk")
    (folder / "metastores/annex").rename(folder / "metastores/renamed")
    settings = sample.CONFIGURATION.replace("annex", "renamed")
    settings += f'stores.small.url = "packs+file://{tmp_path}/disk"\n'
    (folder / "hybridray.toml").write_text(settings)
    with hr.open(folder, read_only=True) as warehouse:
        assert warehouse["files"]["a/small"]["data"].read() == FILES["a/small"]
        assert len(warehouse["Person"]) == 2


def test_a_warehouse_that_is_open_on_another_host_is_refused(warehouse, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "visitor")
    with pytest.raises(hr.Unavailable, match="is open on the host"):
        hr.open(warehouse.path, read_only=True)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_writer_in_the_same_process_can_come_later_and_is_seen(tmp_path, kind):
    with hr.open(folder := make(tmp_path, kind), read_only=True) as reading:
        assert "Ada" in reading["Person"]
        for name in "Cy", "Di":
            with hr.open(folder) as writing:
                writing["Person"].put({"name": name})
                assert name in reading["Person"]
            assert name in reading["Person"]


WRITER = """
import sys, pathlib
from hybridray.stores.sqlite.metastore import SQLiteMetastore
for round in range(int(sys.argv[2]), int(sys.argv[3])):
    store = SQLiteMetastore(pathlib.Path(sys.argv[1]))
    store.write("c", {"f": [(b"%04d" % n, b"", b"%04d" % round * (20 + round % 7 * 9)) for n in range(2000)]})
    if round % 5 == 0:
        store.shrink()
    store.close()
"""


def rounds_in(store):
    ids, (values,) = store.scan("c", ["f"], b"", None, 9999)
    assert len(ids) == 2000
    return {int(value[:4]) for value in values}


def test_a_writer_that_comes_and_goes_in_the_middle_of_a_read_is_noticed(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-c", WRITER, tmp_path, "0", "1"], check=True)
    ranged, pending = metastore._range, [[sys.executable, "-c", WRITER, tmp_path, "1", "6"]]
    with closing(SQLiteMetastore(tmp_path, read_only=True)) as store:
        assert store.read_one("c", ["f"], b"0000")[0].startswith(b"0000")

        def overtaken(*arguments):
            while pending:
                subprocess.run(pending.pop(), check=True)
            return ranged(*arguments)

        monkeypatch.setattr(metastore, "_range", overtaken)
        assert rounds_in(store) == {5}


@pytest.mark.slow
def test_readers_beside_a_live_writer_see_whole_writes_in_order(tmp_path):
    subprocess.run([sys.executable, "-c", WRITER, tmp_path, "0", "1"], check=True)
    seen = []
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, "1", "40"]) as writer:
        while writer.poll() is None:
            with closing(SQLiteMetastore(tmp_path, read_only=True)) as store:
                for _ in range(3):
                    (round,) = rounds_in(store)
                    seen.append(round)
    with closing(SQLiteMetastore(tmp_path, read_only=True)) as store:
        assert (writer.returncode, rounds_in(store), seen) == (0, {39}, sorted(seen))
