import os

import numpy as np
import pytest

from hybridray.planning import costs
from hybridray.stores.inline import InlineStore
from hybridray.stores.sqlite.metastore import SQLiteMetastore
from hybridray.strategies import DEFAULT_FUNCTION_RATE, Timing


def ids_of(split):
    return split.joined_ids.decode().split("\0")[:-1]


@pytest.mark.parametrize("strategy", ["etb", "wb", "kr"])
def test_each_object_is_in_one_split_and_no_blob_is_read(stored, monkeypatch, strategy):
    sizes = np.random.default_rng(0).integers(20, 20_000, 500).tolist()
    files = stored({str(n): os.urandom(size) for n, size in enumerate(sizes)})
    monkeypatch.delattr(InlineStore, "read_many")
    monkeypatch.delattr(InlineStore, "read")
    splits = files.plan(strategy=strategy, splits=7).splits
    planned = [
        (int(id), size) for split in splits for id, size in zip(ids_of(split), split.sizes, strict=True)
    ]
    assert (len(splits), sorted(planned)) == (7, list(enumerate(sizes)))
    assert all(sum(split.stores.values()) == split.bytes for split in splits)


def test_huge_files_with_adjacent_keys_are_spread(stored):
    small = {f"a{n:04}": os.urandom(100) for n in range(1000)}
    files = stored(small | {f"z{n}": bytes([n]) * (11 << 20) for n in range(8)})
    splits = files.plan(splits=4).splits
    assert [sum(id.startswith("z") for id in ids_of(split)) for split in splits] == [2] * 4
    assert splits[0].seconds < 1.02 * splits[-1].seconds


def test_key_ranges_follow_the_metastores_regions(stored, monkeypatch):
    files = stored({f"{n:02}": b"%d" % n for n in range(40)})
    monkeypatch.setattr(SQLiteMetastore, "regions", lambda *_: [b"", b"05", b"30", b"9"])
    splits = files.plan(strategy="kr", splits=5).splits
    first = next(ids for ids in map(ids_of, splits) if "00" in ids)
    assert first == ["00", "05", "06", "07", "08", "09", "30", "31"]
    assert [files.plan(limit=7).objects, files.plan(prefix="0").objects] == [7, 10]


def test_twins_and_regions_are_found_across_windows(stored, small_windows, monkeypatch):
    files = stored({f"{n:03}": b"%d" % (n % 70) for n in range(100)})
    files.extract("n", lambda blob: int(blob.read()), in_process=True, prefix="09", version=1)
    monkeypatch.setattr(
        SQLiteMetastore, "regions", lambda *_: [b"%03d" % n * bool(n) for n in range(0, 100, 8)]
    )
    plan = files.plan("n")
    assert sorted(int(id) for split in plan.splits for id in ids_of(split)) == [*range(20), *range(30, 70)]
    pairs = [
        (int(id), int(original))
        for split in plan.copies
        for id, original in zip(ids_of(split), split.joined_originals.split(b"\0"), strict=False)
    ]
    assert sorted(pairs) == [(n, n + 70) for n in range(20, 30)] + [(n, n - 70) for n in range(70, 90)]


def test_a_plan_covers_what_is_missing_and_uses_what_was_learnt(stored, warehouse):
    files = stored({f"{n:02}": b"%d" % n for n in range(40)})
    files.extract("n", lambda blob: len(blob.read()), in_process=True, limit=10, version="1")
    key = costs.function_key("version 1")
    assert costs.load(warehouse._storage, key).function != DEFAULT_FUNCTION_RATE
    for _ in range(10):
        costs.update(warehouse._storage, {key: [Timing(5, 10, 5.0)] * 50})
    plan = files.plan("n", slots_per_node=3)
    assert (plan.objects, plan.seconds) == (30, pytest.approx(10, rel=0.2))


@pytest.mark.slow
def test_no_call_is_made_for_each_object(stored, monkeypatch):
    files, calls = stored({str(n): b"%d" % n for n in range(5000)}), []
    for name in ("read", "read_one", "scan", "write"):
        real = getattr(SQLiteMetastore, name)
        monkeypatch.setattr(SQLiteMetastore, name, lambda *given, real=real: calls.append(1) or real(*given))
    assert files.extract("n", lambda blob: int(blob.read()), in_process=True).computed == 5000
    assert len(calls) < 150
