"""The planner's and the driver's time and memory in a job on 20,000,000 objects. It needs 8 GB of disk."""

import time
from collections.abc import Iterator
from pathlib import Path

import psutil

import hybridray as hr
from bench.clusters import numbers
from bench.harness import Harness
from bench.memory import peak_mb
from bench.process import call
from bench.table import Row, Target


def run(harness: Harness) -> Iterator[Row]:
    if harness.wants("hybridray"):
        count, folder = round(20_000_000 * harness.options.scale), harness.kept / "large-job"
        call(f"{__name__}:fill", folder, count)
        yield from call(f"{__name__}:measure", folder, count)


def fill(folder: Path, count: int) -> None:
    with hr.open(folder, create=True) as warehouse:
        numbers.fill(warehouse, count)


def measure(folder: Path, count: int) -> list[Row]:
    from bench.cluster import start_ray

    start_ray()
    with hr.open(folder) as warehouse:
        earlier = time.process_time()
        report = warehouse["numbers"].extract("n", numbers.number, progress=False)
        driver = time.process_time() - earlier
        numbers.check(warehouse["numbers"], "n", report.computed, count)
    (planner,) = (each for each in psutil.Process().children(True) if each.name().startswith("ray::Planner"))
    return [
        Row(f"until the first split of {count:,} objects starts", min(s.started for s in report.splits), "s"),
        Row("peak memory of the planner", peak_mb(planner.pid), "MB", Target(most=2000)),
        Row(f"the driver's CPU time, for {len(report.splits):,} splits", driver, "s"),
        Row("peak memory of the driver", peak_mb(), "MB", Target(most=2000)),
        Row("the whole job", report.seconds, "s"),
    ]
