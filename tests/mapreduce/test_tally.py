"""Pairs of a string and 1 take a shorter way to the combiner, and must not be told from the others."""

from collections import Counter

import pytest

PAIRS = [(f"w{n % 700}", 1) for n in range(9000)] + [
    ("w1", True),
    ("w2", 1.0),
    ("w3", 5),
    ("x" * 99, 1),
    ("lone", 1),
]


def total(key, values):
    yield key, sum(values)


def unchanged(key, values):
    return ((key, value) for value in values)


@pytest.mark.parametrize("combiner", [None, unchanged])
@pytest.mark.parametrize("buffer", [4096, None])
def test_every_value_arrives_with_its_type(numbers, job, combiner, buffer):
    def each(key, values):
        return (((key, value), count) for value, count in Counter(map(repr, values)).items())

    found = job(numbers, lambda file: PAIRS, each, combiner=combiner, buffer=buffer, limit=3, splits=2)
    assert dict(found) == Counter((key, repr(value)) for key, value in PAIRS * 3)


def test_ones_are_combined_before_they_spill(one, job):
    result = job(one, lambda file: (("word", 1) for _ in range(100_000)), total, combiner=total)
    assert (list(result), result.report.local_bytes < 1000) == ([("word", 100_000)], True)
