import json
from dataclasses import asdict, astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridray.strategies import Fit, Rate, Timing

DEFAULT = Rate(1e-3, 1e-8)
TRUE = Rate(2e-5, 1e-9)
SHAPES = [(1000, 500_000), (120, 8_000_000), (4, 8_000_000), (1, 200_000_000)]


def timed(rate, shapes=SHAPES):
    return [Timing(count, size, rate.per_object * count + rate.per_byte * size) for count, size in shapes]


def learned(*jobs, default=DEFAULT):
    fit = Fit()
    for timings in jobs:
        fit = fit.updated(timings)
    return astuple(fit.rate(default))


def near(rate, within=1e-6):
    return pytest.approx(astuple(rate), rel=within, abs=1e-16)


def test_without_timings_the_default_stands():
    assert Fit().rate(DEFAULT) == DEFAULT
    assert Fit().updated([]) == Fit()


def test_meaningless_timings_are_ignored():
    assert Fit().updated([Timing(0, 0, 1), Timing(1, 1, -1), Timing(1, 1, float("nan"))]) == Fit()


@pytest.mark.parametrize("rate", [TRUE, Rate(60, 0), Rate(0, 1e-6)])
def test_exact_timings_give_the_exact_rate(rate):
    assert learned(iter(timed(rate))) == pytest.approx(astuple(rate), rel=1e-6, abs=1e-13)


def test_a_term_that_would_be_negative_is_zero():
    assert learned([Timing(10, 0, 2.0), Timing(10, 500_000, 1.0)] * 10) == near(Rate(1 / 6, 0))


def test_batches_of_one_shape_scale_the_default():
    assert learned([Timing(100, 10_000_000, 0.6), Timing(50, 5_000_000, 0.3)]) == near(Rate(3e-3, 3e-8))


def test_objects_without_bytes_teach_the_time_per_object():
    assert learned([Timing(10, 0, 5.0)])[0] == pytest.approx(0.5)
    assert learned([Timing(10, 0, 5.0)], default=Rate(0, 0))[0] == pytest.approx(0.5)


def test_noise_is_not_taken_for_a_second_term():
    timings = [Timing(objects, 8_000_000, seconds) for objects in (100, 130) for seconds in (0.1, 0.3)]
    per_object, per_byte = learned(timings)
    assert per_object / per_byte == pytest.approx(1e5)


def test_first_batches_that_pay_for_imports_are_left_out():
    first = [Timing(120, 8_000_000, 3.0), Timing(1000, 500_000, 2.5)]
    assert learned(first + timed(TRUE) * 2) == near(TRUE)


def test_a_few_huge_blobs_are_not_taken_for_outliers():
    assert learned(timed(TRUE, [(1000, 100_000)] * 500 + [(1, 2**31)] * 2)) == near(TRUE)


def test_noisy_timings_with_outliers():
    random = np.random.default_rng(0)
    noise = random.gamma(25, 1 / 25, 4000)
    stalls = 3.0 * (random.random(4000) < 0.02)
    timings = [
        Timing(exact.objects, exact.bytes, exact.seconds * factor + stall)
        for exact, factor, stall in zip(timed(TRUE) * 1000, noise, stalls, strict=True)
    ]
    assert learned(timings) == near(TRUE, within=0.03)


def test_each_job_weighs_twice_the_one_before():
    assert learned(timed(TRUE) * 5, timed(Rate(8e-5, 4e-9)) * 5) == near(Rate(6e-5, 3e-9))


def test_a_huge_job_is_forgotten_as_soon_as_another():
    assert learned(timed(TRUE) * 2000, timed(Rate(8e-5, 4e-9)) * 25) == near(Rate(6e-5, 3e-9))


def test_a_job_that_is_one_first_batch_barely_moves_the_rate():
    assert learned(timed(TRUE) * 25, [Timing(1, 70_000, 3.0)]) == near(TRUE, within=0.01)


def test_short_jobs_still_teach_a_lasting_change():
    slower = Rate(2e-2, 1e-6)
    assert learned(timed(TRUE) * 25, *[timed(slower)] * 20) == near(slower, within=0.01)


timings = st.builds(Timing, st.integers(0, 10**6), st.integers(0, 2**40), st.floats(0, 1e5))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.lists(timings, max_size=8), max_size=3))
def test_any_fit_survives_json_and_gives_a_non_negative_rate(jobs):
    fit = Fit()
    for job in jobs:
        fit = fit.updated(job)
    assert Fit(**json.loads(json.dumps(asdict(fit), allow_nan=False))) == fit
    assert all(0 <= term < np.inf for term in astuple(fit.rate(DEFAULT)))
