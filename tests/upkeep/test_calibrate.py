import json

import pytest

import hybridray as hr
from hybridray.objects.write import blob_register
from hybridray.planning import costs
from hybridray.stores.files import FileStore
from hybridray.upkeep import calibrate
from hybridray.upkeep.calibrate import Crossover, Speed, crossovers
from tests.servers.fastdfs_double import Cluster


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(calibrate, "BATCH_BLOBS", 8)


def holdings(warehouse):
    storage = warehouse._storage
    notes = storage.metastore.scan(blob_register.COLLECTION, [blob_register.FEATURE], b"", None, 10)[0]
    return notes, [set(storage.store(number).locators()) for number in storage.catalogue().stores]


@pytest.mark.slow
def test_each_store_is_timed_at_the_sizes_it_takes_and_left_as_it_was(warehouse, stored):
    files = stored({"tiny": b"t", "small": b"s" * 6000})
    earlier, guesses = holdings(warehouse), costs.load(warehouse._storage, None).stores
    speeds = warehouse.calibrate(largest=10 << 20).speeds
    sizes = {name: [each.size >> 10 for each in speeds if each.store == name] for name in ("tiny", "large")}
    assert sizes == {"tiny": [1, 10, 100, 1024], "large": [1, 10, 100, 1024, 10_240]}
    assert all(each.read > 0 < each.write for each in speeds)
    assert holdings(warehouse) == earlier
    assert files.verify().failed == 0
    learned = costs.load(warehouse._storage, None).stores
    assert all(learned[number] != guess for number, guess in guesses.items())


def test_samples_are_removed_after_a_failure_too(warehouse, monkeypatch):
    earlier = holdings(warehouse)
    monkeypatch.setattr(FileStore, "read", lambda store, locator, start, length: bytes(length))
    with pytest.raises(hr.Corrupt, match="'large' does not give back"):
        warehouse.calibrate(largest=1024)
    assert holdings(warehouse) == earlier


def test_fastdfs_keeps_only_the_file_that_identifies_it(tmp_path):
    with Cluster() as cluster:
        (tmp_path / "hybridray.toml").write_text(f'stores.small.url = "{cluster.url}"')
        with hr.open(tmp_path, create=True) as warehouse:
            warehouse.calibrate(largest=10 << 10)
        assert sum(len(storage.files) for storage in cluster.storages) == 1


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([4, 4, 4], [1, 2, 3], []),
        ([4, 4, 4], [1, 2, 8], [Crossover(100_000, "first", "second")]),
        ([4, 4], [1, 2, 3], [Crossover(10_000, "first", "second")]),
        ([2, 2, 2], [1, 4, 1], [Crossover(1000, "first", "second"), Crossover(100_000, "second", "first")]),
    ],
)
def test_a_crossover_is_where_the_lines_meet_or_one_ends(first, second, expected):
    speeds = [
        Speed(store, size, 1, read)
        for store, reads in (("first", first), ("second", second))
        for size, read in zip((100, 10_000, 1_000_000), reads, strict=False)
    ]
    assert crossovers(speeds, "read") == expected


def test_the_command(warehouse, run):
    lines = run("calibrate", warehouse.path, "--largest", "10KiB").out.splitlines()
    assert [line.split()[:3] for line in lines[1:3]] == [["tiny", "1.0", "KiB"], ["tiny", "10.0", "KiB"]]
    assert lines[-2].startswith("fastest to read:")
    assert len(json.loads(run("calibrate", warehouse.path, "--largest", "1KiB", "--json").out)["speeds"]) == 3
    assert "at least 1024" in run("calibrate", warehouse.path, "--largest", "0").err
