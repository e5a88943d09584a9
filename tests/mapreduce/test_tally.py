"""Pairs of a string and an integer take a shorter way to the combiner, with the same results."""

from collections import Counter
from enum import StrEnum

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybridray.mapreduce.pairs import PairSorter
from hybridray.mapreduce.pickled_values import Serializer
from hybridray.mapreduce.recipe import Recipe
from hybridray.mapreduce.shuffle.numbering import Numbering
from hybridray.mapreduce.shuffle.spill_files import SpillFile, Traffic
from hybridray.mapreduce.shuffle.spill_folders import Spill

PAIRS = [(f"w{n % 700}", 1 + n % 3) for n in range(9000)] + [
    ("w3", 5),
    ("x" * 99, 1),
    ("lone", 1),
    *((key, count) for key in ("", "\0", "a\0b", "\udcff", "\xff") for count in (1, 0, -3, 10**30)),
    (None, 1),
    ("w1", True),
    ("w2", 1.0),
]


def total(key, values):
    yield key, sum(values)


def unchanged(key, values):
    return ((key, value) for value in values)


@pytest.mark.slow
@pytest.mark.parametrize("combiner", [None, unchanged])
@pytest.mark.parametrize("buffer", [4096, 1 << 20, None])
def test_every_value_arrives_with_its_type(numbers, job, combiner, buffer):
    def each(key, values):
        return (((key, value), count) for value, count in Counter(map(repr, values)).items())

    found = job(numbers, lambda file: PAIRS, each, combiner=combiner, buffer=buffer, limit=3, splits=2)
    assert dict(found) == Counter((key, repr(value)) for key, value in PAIRS * 3)


@pytest.mark.parametrize("buffer", [1 << 20, None])
@pytest.mark.parametrize(
    "odd", [{}, {"a\0": 2**63, "b": -(10**30)}, {None: 1}, {"w1": True}, {"w2": 1.0}, {"x" * 9999: 2}]
)
def test_a_dicts_items_arrive_with_their_types(numbers, job, buffer, odd):
    def each(key, values):
        yield key, list(map(repr, values))

    counts = {f"w{n}": n % 4 - 1 for n in range(4200)} | odd
    found = job(
        numbers, lambda file: counts.items(), each, combiner=unchanged, buffer=buffer, limit=2, splits=1
    )
    assert dict(found) == {key: [repr(value)] * 2 for key, value in counts.items()}


@pytest.mark.parametrize("buffer", [4096, None])
def test_a_dicts_keys_become_plain_strings(one, job, buffer):
    counts = dict.fromkeys(StrEnum("Letter", list("abcdefgh")), 2)
    found = job(one, lambda file: counts.items(), total, combiner=total, buffer=buffer)
    assert [(type(key), key, count) for key, count in found] == [(str, key, 2) for key in "abcdefgh"]


def test_a_dict_with_its_own_order_of_keys_keeps_its_pairs(one, job):
    class Sorted(dict):
        def keys(self):
            return sorted(self)

    assert dict(job(one, lambda file: Sorted(b=2, a=3).items(), total, combiner=total)) == {"a": 3, "b": 2}


def test_ones_are_combined_before_they_spill(one, job):
    result = job(one, lambda file: (("word", 1) for _ in range(100_000)), total, combiner=total)
    assert (list(result), result.report.local_bytes < 1000) == ([("word", 100_000)], True)


def test_integers_keep_their_order_among_other_values(one, job):
    values = [*range(2, 3000), 0.5, 7, "x", 3]
    pairs = [("key", value) for value in values]
    result = job(one, lambda file: pairs, unchanged, combiner=unchanged, buffer=1 << 20)
    assert list(result) == pairs


def test_a_combiner_that_shrinks_nothing_keeps_to_the_buffer(tmp_path):
    file = SpillFile(Spill(False, str(tmp_path), "job"), "node", Traffic())
    sorter = PairSorter(Recipe(list, total, unchanged, buffer=1 << 16), Serializer({}), file, 0)
    sorter.add(("word", 1) for _ in range(30_000))
    runs = sorter.finish()
    file.close()
    assert len(runs) >= 30_000 * 8 / (1 << 16)  # each holds no more pointers than fit


def test_a_combiner_that_lists_its_ones_keeps_to_the_buffer(one, job):
    def listed(key, values):
        values = list(values)
        assert len(values) * 8 <= 1 << 20
        yield key, sum(values)

    result = job(
        one, lambda file: (("word", 1) for _ in range(400_000)), total, combiner=listed, buffer=1 << 20
    )
    assert list(result) == [("word", 400_000)]


@given(
    st.lists(st.lists(st.text("ab\0\xff\udcff\ud83d\ude00\U0001f600", max_size=3), max_size=40), max_size=5)
)
def test_strings_are_numbered_as_by_a_dict(batches):
    numbering, model = Numbering(), {}
    for batch in batches:
        assert numbering.numbers(batch).tolist() == [model.setdefault(each, len(model)) for each in batch]
    assert numbering.strings() == list(model)
