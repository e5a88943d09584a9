"""ETB's longest split beside the least possible, on Table 1's sizes. Nothing is timed, and nothing scaled."""

from collections.abc import Iterator

from bench.harness import Harness
from bench.process import call
from bench.table import Row, Target


def run(harness: Harness) -> Iterator[Row]:
    if harness.wants("hybridray"):
        for name, ratio in call("bench.balance:measure").items():
            yield Row(f"longest split above the bound, {name}", 100 * (ratio - 1), "%", Target(most=2))
