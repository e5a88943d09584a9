import errno
import os
import random
import shutil
from pathlib import Path

import pytest

import hybridray as hr
from hybridray.objects.scratch_database import scratch_database
from hybridray.upkeep import holdings
from tests.disks.mounts import on_mount
from tests.formats import sample
from tests.objects.test_change_log import Follower

MOUNTS = {
    "tmpfs": 'mount -t tmpfs -o size=40m tmpfs "$1"',
    "ext4": 'truncate -s 40M "$2/image" && mkfs.ext4 -q "$2/image" && mount -o loop "$2/image" "$1"',
}
FULL = "disk is full|No space left"
QUIET = {"progress": False}


def free(disk):
    status = os.statvfs(disk)
    return status.f_bfree * status.f_frsize


def fill(disk, leaving=0):
    """As a stranger would."""
    with open(disk / "stranger", "ab", buffering=0) as file:
        for size in 1 << 20, 1 << 10:
            try:
                while True:
                    file.write(bytes(size))
            except OSError as error:
                assert error.errno == errno.ENOSPC
            os.fsync(file.fileno())
        file.truncate(file.tell() - leaving)


def write_files(folder, count, size):
    folder.mkdir()
    rng = random.Random(folder.name)
    for n in range(count):
        (folder / f"{n:05}").write_bytes(rng.randbytes(size))
    return folder


def assert_whole(warehouse, count):
    report = warehouse["files"].verify(**QUIET)
    assert (report.objects, report.errors) == (count, {})


def tiny_files_fill_it(disk, scratch):
    source = write_files(scratch / "tiny", 1000, 1500)
    with hr.open(disk / "warehouse", create=True) as warehouse, pytest.raises(hr.Unavailable, match=FULL):
        for n in range(100):
            warehouse.ingest("files", source, prefix=f"{n:02}/", **QUIET)
    with hr.open(disk / "warehouse") as warehouse, pytest.raises(hr.Unavailable, match="disk is full"):
        for n in range(100_000):
            warehouse["files"].put({"path": f"last/{n}", "data": bytes(4000)})
    assert (disk / "warehouse/metastore.sqlite").stat().st_size > 25 << 20
    with hr.open(disk / "warehouse") as warehouse:
        assert_whole(warehouse, count := len(warehouse["files"]))
        count -= warehouse.execute("DELETE FROM files WHERE path LIKE '%7'").changed
    with hr.open(disk / "warehouse") as warehouse:
        report = warehouse.compact(grace=0, **QUIET)
        assert report.freed > 1 << 20 and free(disk) > 1 << 19
        assert "erased values may remain" in report.errors["the metastore"]
        assert_whole(warehouse, count)
        count -= warehouse.execute("DELETE FROM files WHERE path > '03'").changed
        assert not warehouse.compact(grace=0, **QUIET).errors
        assert free(disk) > 20 << 20
        assert_whole(warehouse, count)
        assert not warehouse.ingest("files", source, prefix="again/", **QUIET).errors


def stock(warehouse, scratch):
    for name, count, size in ("tiny", 3000, 900), ("small", 100, 20_000), ("large", 1, 10 << 20):
        warehouse.ingest("files", write_files(scratch / name, count, size), prefix=f"{name}/", **QUIET)


def count_objects(found):
    yield "objects", 1


def add_up(key, values):
    yield key, sum(values)


def a_stranger_fills_it(disk, scratch):
    with hr.open(disk / "warehouse", create=True) as warehouse:
        stock(warehouse, scratch)
    for statement, left in ("DELETE FROM files WHERE size > 1000", 3000), ("TRUNCATE files", 0):
        fill(disk)
        with hr.open(disk / "warehouse") as warehouse:
            files = warehouse["files"]
            assert files["tiny/00007"]["data"].read() == (scratch / "tiny/00007").read_bytes()
            assert_whole(warehouse, count := len(files))
            assert list(files.map_reduce(count_objects, add_up, in_process=True)) == [("objects", count)]
            for folder in "tiny", "small":
                with pytest.raises(hr.Unavailable, match=FULL):
                    warehouse.ingest("more", scratch / folder, **QUIET)
        fill(disk)
        with hr.open(disk / "warehouse") as warehouse:
            warehouse.execute(statement)
        fill(disk)
        with hr.open(disk / "warehouse") as warehouse:
            assert not warehouse.compact(grace=0, **QUIET).errors
            assert_whole(warehouse, left)
        assert free(disk) > 3 << 20


def a_stranger_fills_it_while_the_log_is_long(disk, scratch):
    with hr.open(disk / "warehouse", create=True) as warehouse:
        stock(warehouse, scratch)
        assert (disk / "warehouse/metastore.sqlite").stat().st_size < 1 << 20
        fill(disk)
        assert warehouse.execute("DELETE FROM files").changed == 3101
        assert not warehouse.compact(grace=0, **QUIET).errors
    assert free(disk) > 14 << 20


def a_stranger_fills_it_before_many_single_deletions(disk, scratch):
    with hr.open(disk / "warehouse", create=True) as warehouse:
        warehouse.execute("CREATE DataType things (n Integer)")
        ids = [warehouse["things"].put({"n": n}, f"{n:04000}") for n in range(100)]
    fill(disk)
    with hr.open(disk / "warehouse") as warehouse:
        follower = Follower()
        for n, id in enumerate(ids):
            warehouse["things"].delete(id)
            if n % 20 < 3:
                follower.check(warehouse)
        assert (len(warehouse["things"]), (disk / "warehouse/reserve").stat().st_size > 900 << 10) == (
            0,
            True,
        )


def a_stranger_fills_it_under_version_1(disk, scratch):
    shutil.unpack_archive(Path(sample.__file__).with_name("v1.zip"), disk / "warehouse")
    fill(disk)
    with hr.open(disk / "warehouse") as warehouse:
        assert_whole(warehouse, 4)
        assert len(warehouse["Person"]) == 1
        with pytest.raises(hr.Unavailable, match="disk is full"):
            warehouse["files"].delete("empty")
        assert_whole(warehouse, 4)
    fill(disk, leaving=400 << 10)  # version 1 kept no reserve
    with hr.open(disk / "warehouse") as warehouse:
        warehouse.execute("TRUNCATE files")
        assert warehouse.compact(grace=0, **QUIET).freed > 5000


@pytest.mark.slow
@pytest.mark.parametrize("kind", MOUNTS)
@pytest.mark.parametrize(
    "story",
    [
        tiny_files_fill_it,
        a_stranger_fills_it,
        a_stranger_fills_it_while_the_log_is_long,
        a_stranger_fills_it_before_many_single_deletions,
        a_stranger_fills_it_under_version_1,
    ],
)
def test_a_full_disk_is_read_and_freed(tmp_path, kind, story):
    (disk := tmp_path / "disk").mkdir()
    on_mount(MOUNTS[kind], story, disk, tmp_path)


def list_more_than_the_cache_holds(disk):
    fill(disk)
    with scratch_database() as db:
        held = holdings.Holdings(db)
        held.add(1, ((b"%0500d" % n, b"lease", 1) for n in range(100_000)))
        assert held.total(1, holdings.Verdict.KEEP) == (100_000, 100_000, 0)


@pytest.mark.slow
def test_compact_lists_its_holdings_though_the_temporary_folder_is_full(tmp_path):
    on_mount(f'{MOUNTS["tmpfs"]} && export TMPDIR="$1"', list_more_than_the_cache_holds, tmp_path)
