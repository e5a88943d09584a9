"""A share of the benchmark `refresh_model`."""

import pytest

from bench.refresh_model import wander


@pytest.mark.slow
def test_a_refreshed_warehouse_equals_one_built_from_nothing(tmp_path):
    tally = wander(tmp_path, steps=30, seed=1)
    assert (tally.wrong, tally.lost) == ([], [])
    assert set(+tally.done) >= {"edits", "renames", "deletions", "kills", "compactions", "refreshes"}
    assert tally.labels
