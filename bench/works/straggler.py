"""Four nodes, one of them at a quarter of the others' speed.

The speeds are emulated: two cores cannot run four nodes at full speed, so the function waits for each object.
"""

import logging
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from timeit import timeit

import hybridray as hr
from bench.clusters import numbers
from bench.harness import Harness
from bench.process import call
from bench.table import Row, Target

OBJECTS, SECONDS_EACH = 3000, 0.02
SLOWNESS, VARIABLE = (1, 1, 1, 4), "BENCH_SLOWNESS"


def run(harness: Harness) -> Iterator[Row]:
    if harness.wants("hybridray"):
        count = round(OBJECTS * harness.options.scale)
        seconds, speed = call(
            f"{__name__}:measure", harness.kept / "straggler", count, harness.options.repeat
        )
        ideal = count / speed
        yield Row(
            "time over the ideal, emulated", 100 * (seconds / ideal - 1), "%", Target(most=15), seconds, ideal
        )


def paced(blob: hr.Blob) -> int:
    time.sleep(SECONDS_EACH * int(os.environ[VARIABLE]))
    return numbers.number(blob)


def measure(folder: Path, count: int, repeats: int) -> tuple[float, float]:
    """The job's seconds, and the objects a second that the nodes' waits alone would allow."""
    import ray
    from ray.cluster_utils import Cluster

    node = {"object_store_memory": 100 << 20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"num_cpus": 0, "include_dashboard": False})
    for slowness in SLOWNESS:
        cluster.add_node(num_cpus=1, env_vars={VARIABLE: str(slowness)}, **node)
    ray.init(address=cluster.address, logging_level=logging.ERROR)
    with hr.open(folder, create=True) as warehouse:
        objects = numbers.fill(warehouse, count)
        objects.extract("warm", paced, limit=count // 4, progress=False)
        reports = [objects.extract(f"n{n}", paced, progress=False) for n in range(repeats)]
        numbers.check(objects, "n0", reports[0].computed, count)
    waits = [timeit(partial(time.sleep, SECONDS_EACH * each), number=25) / 25 for each in SLOWNESS]
    return median(report.seconds for report in reports), sum(1 / wait for wait in waits)
