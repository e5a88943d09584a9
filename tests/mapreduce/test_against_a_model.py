"""Random jobs give what a map/reduce in memory gives."""

import math
from collections import defaultdict
from datetime import date, datetime, time, timedelta, timezone
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hybridray.mapreduce import reducing
from hybridray.mapreduce.shuffle.keys import code_of, plain

OBJECTS = 6
EDGES = [
    0,
    0.0,
    -0.0,
    False,
    1,
    1.0,
    True,
    2**53,
    2**53 + 1,
    2.0**53,
    2**63,
    10**400,
    -(10**400),
    10**400 + 1,
]
numbers = (
    st.sampled_from([*EDGES, math.inf, -math.inf])
    | st.integers()
    | st.floats()
    | st.builds(float, st.just("nan"))
)
scalars = (
    numbers
    | st.sampled_from(
        [np.int64(1), np.float32(0.5), 0.5, np.uint64(2**63), np.True_, np.str_("a"), np.float64("nan")]
    )
    | st.text("a\0\xff\udc80\U0001f600\uffff", max_size=3)
    | st.lists(st.sampled_from([0, 1, 97, 255]), max_size=3).map(bytes)
    | st.none()
    | st.dates()
    | st.times()
    | st.timedeltas()
    | st.datetimes()
    | st.sampled_from([np.datetime64("2020-01-01"), date(2020, 1, 1), datetime(2020, 1, 1)])
    | st.builds(
        lambda hour, zone: datetime(2020, 1, 1, hour, tzinfo=timezone(timedelta(hours=zone))),
        st.integers(0, 2),
        st.integers(0, 2),
    )
)
keys = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=4)
options = st.fixed_dictionaries(
    {
        "mode": st.sampled_from(["local", "shared"]),
        "partition": st.sampled_from(["range", "hash"]),
        "reducers": st.none() | st.integers(1, 7),
        "splits": st.integers(1, OBJECTS),
        "buffer": st.sampled_from([1024, 8192, None]),
        "skip_errors": st.booleans(),
    }
)
jobs = settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])


def rank(key):
    """Python's own comparisons, with the documented order of kinds."""
    key = key.item() if isinstance(key, np.generic) else key
    if isinstance(key, tuple):
        return 4, tuple(map(rank, key))
    if isinstance(key, str | bytes):
        return 2 + isinstance(key, bytes), key
    if key is None:
        return 10, 0
    if isinstance(key, date | time | timedelta):
        return {date: 5, datetime: 6, time: 8, timedelta: 9}[type(key)] + bool(getattr(key, "tzinfo", 0)), key
    return (0, key) if key == key else (1, 0)


def in_memory(inputs, mapper, reducer):
    groups = defaultdict(list)
    for each in inputs:
        for key, value in mapper(each):
            groups[rank(key)].append((key, value))
    return [
        (rank(key), value)
        for _, pairs in sorted(groups.items())
        for key, value in reducer(pairs[0][0], (value for _, value in pairs))
    ]


@pytest.fixture
def run(stored, job, spill, monkeypatch):
    monkeypatch.setattr(reducing, "FAN_IN", 3)
    files = stored({str(n): b"" for n in range(OBJECTS)})
    return files, lambda *given, mode, **more: job(files, *given, spill=f"{mode}:{spill}", **more)


@pytest.mark.slow
@settings(max_examples=500)
@given(st.lists(keys, min_size=2, max_size=8))
def test_codes_compare_as_keys_do(some):
    coded = sorted((code_of(plain(key)), rank(key)) for key in some)
    for (code, key), (next_code, next_key) in pairwise(coded):
        assert key == next_key if code == next_code else key < next_key


@pytest.mark.slow
@jobs
@given(st.lists(keys, min_size=1, max_size=12), st.integers(0, 60), st.booleans(), options)
def test_pairs(run, some, count, combining, options):
    def mapper(file):
        for n in range(count * int(file.id)):
            yield some[n * n % len(some)], [f"{file.id}.{n}"]

    def gather(key, values):
        yield key, sorted(each for value in values for each in value)

    files, job = run
    result = job(mapper, gather, combiner=gather if combining else None, **options)
    found, expected = [(rank(key), value) for key, value in result], in_memory(files, mapper, gather)
    assert (found if options["partition"] == "range" else sorted(found)) == expected
    assert (result.report.mapped, result.report.results) == (OBJECTS, len(expected))


texts = st.text("ab\0é", max_size=3) | st.text("ab", max_size=2).map("https://example.org/".__add__)
columns = st.one_of(
    st.tuples(st.just(kind), st.lists(values | st.none(), min_size=1, max_size=12))
    for kind, values in [
        (pa.int64(), st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3)),
        (pa.uint64(), st.integers(0, 2**64 - 1)),
        (pa.int8(), st.integers(-128, 127)),
        (pa.float64(), st.floats() | st.sampled_from([0.0, -0.0, math.nan, -math.nan])),
        (pa.float32(), st.floats(width=32)),
        (pa.bool_(), st.booleans()),
        (pa.string(), texts),
        (pa.large_string(), texts),
        (pa.dictionary(pa.int32(), pa.string()), texts),
        (pa.binary(), st.binary(max_size=10)),
        (pa.binary(3), st.binary(min_size=3, max_size=3)),
        (pa.binary(10), st.binary(min_size=2, max_size=2).map(b"\xff\0abcdef".__add__)),
        (pa.duration("s"), st.integers(-(10**6), 10**6)),
    ]
)


@pytest.mark.slow
@jobs
@given(st.lists(columns, min_size=1, max_size=2), st.integers(0, 40), st.booleans(), options)
def test_tables(run, some, count, reducing, options):
    by = [f"key{n}" for n in range(len(some))]

    def mapper(file):
        rows = range(1 + count * int(file.id))
        table = {
            name: pa.array([values[n * n % len(values)] for n in rows], kind)
            for name, (kind, values) in zip(by, some, strict=True)
        }
        yield pa.table(table | {"row": [f"{file.id}.{n}" for n in rows]}).slice(1)

    def ranked(table):
        rows = table.to_pylist()
        return [(rank(tuple(row[name] for name in by)), row["row"]) for row in rows]

    calls = []

    def reducer(table):
        calls.append([key for key, _ in ranked(table)])
        yield table

    files, job = run
    found = [
        row for table in job(mapper, reducer if reducing else None, by=by, **options) for row in ranked(table)
    ]
    expected = sorted(row for file in files for table in mapper(file) for row in ranked(table))
    assert sorted(found) == expected
    if options["partition"] == "range":
        assert [key for key, _ in found] == [key for key, _ in expected]
    assert all(keys == sorted(keys) for keys in calls)
    assert sum(len(set(keys)) for keys in calls) == (len({key for key, _ in expected}) if reducing else 0)
