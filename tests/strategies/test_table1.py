import numpy as np
import pytest

from bench.balance import COSTS, placed, worst_ratio
from bench.sizes import EDGES, KB, TABLE1, table1


@pytest.mark.parametrize(("name", "total"), [("videos", 1_746_441_708), ("arts", 500_316_699)])
def test_sizes_match_the_table_in_every_band(name, total):
    sizes = table1(name)
    files, kilobytes = zip(*TABLE1[name], strict=True)
    assert tuple(np.histogram(sizes, EDGES)[0]) == files
    assert np.histogram(sizes, EDGES, weights=sizes / KB)[0] == pytest.approx(kilobytes, rel=1e-4)
    assert sizes.sum() / KB == pytest.approx(total)


def test_a_sample_keeps_the_proportions():
    sizes = table1("pictures", 50_000)
    assert np.histogram(sizes, EDGES)[0].tolist() == [27, 2984, 39_139, 7793, 57, 0, 0, 0]
    assert sizes.sum() == pytest.approx(3.386e9, rel=1e-3)


def test_sizes_are_seeded_and_shuffled():
    sizes = table1("arts", 100, seed=1).tolist()
    assert sizes == table1("arts", 100, seed=1).tolist() != table1("arts", 100, seed=2).tolist()
    assert sizes != sorted(sizes)


@pytest.mark.parametrize("name", TABLE1)
def test_the_longest_etb_split_is_within_two_percent_of_the_bound(name):
    assert 1 <= worst_ratio(placed(table1(name, 20_000)), COSTS) <= 1.02
