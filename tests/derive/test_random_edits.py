"""A share of the benchmark `edits`."""

import pytest

from bench.edits import wander
from hybridray.derive.function import Extractor


def faults(tally):
    return tally.wrong + tally.missing + tally.needless_stops


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_every_visible_result_equals_a_fresh_computation(tmp_path, seed):
    tally = wander(tmp_path, 150, on_ray=0, seed=seed)
    assert faults(tally) == []
    assert tally.results > 300


@pytest.mark.slow
def test_it_does_on_warm_workers_too(tmp_path, ray_cluster):
    tally = wander(tmp_path, 100, on_ray=0.7)
    assert faults(tally) == []
    assert tally.jobs["on Ray"] > 10


@pytest.mark.slow
def test_the_trial_notices_a_digest_that_misses_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(Extractor, "dependencies", "")
    assert wander(tmp_path, 150, on_ray=0).wrong
