"""Several functions and paid calls in worker processes."""

import asyncio
import os
import time
from functools import partial

import pytest

from tests.derive.numbered import column, counts, number


@pytest.fixture
def files(stored):
    return stored({f"{n:03}": b"%d" % n for n in range(60)})


def crashing(blob):
    return os._exit(1) if number(blob) == 7 else 1


def stuck(blob):
    time.sleep(1000 * (number(blob) == 9))
    return number(blob)


async def logged(log, blob):
    began = time.monotonic()
    await asyncio.sleep(0.1)
    with log.open("a") as file:
        file.write(f"{began} {time.monotonic()}\n")
    return number(blob)


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["local"], indirect=True)
def test_a_crash_or_a_hung_prepare_fails_one_feature_of_one_object(workers, files):
    functions = {"before": number, "crash": crashing, "after": (abs, {"prepare": stuck})}
    reports = files.extract_all(functions, timeout=2)
    assert [list(each.errors) for each in reports.values()] == [[], ["007"], ["009"]]
    assert [counts(each) for each in reports.values()] == [(60, 0, 0, 0), (59, 0, 0, 1), (59, 0, 0, 1)]
    assert column(files, "before") == list(range(60))


@pytest.mark.slow
def test_the_rate_and_the_concurrency_hold_for_slots_on_another_node(ray_cluster, files, tmp_path):
    ray_cluster.add_node(num_cpus=2, num_gpus=2, object_store_memory=100 << 20)
    function = partial(logged, log := tmp_path / "log")
    report = files.extract("n", function, rate=25, concurrency=3, num_gpus=1)
    calls = sorted(tuple(map(float, line.split())) for line in log.read_text().splitlines())
    assert (len(calls), report.computed, column(files, "n")) == (60, 60, list(range(60)))
    assert all(late[0] - early[0] >= 1 for early, late in zip(calls, calls[25:], strict=False))
    assert max(sum(began <= now < ended for began, ended in calls) for now, _ in calls) <= 3
