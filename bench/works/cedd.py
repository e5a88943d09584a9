"""CEDD of every photo, all engines with the same kernel. Only hybridray commits its results."""

from collections.abc import Iterator

from bench.harness import Harness
from bench.table import Row, Target, speedups
from bench.trial import Entry

OURS = Entry("hybridray", "bench.engines.hybridray:cedd")
DAFT = Entry("daft", "bench.engines.daft:cedd", most_repeats=1)
TARGETS = {
    Entry("pool", "bench.engines.pool:cedd"): Target(least=0.9),
    Entry("ray_data", "bench.engines.ray_data:cedd", "its readers", most_repeats=1): Target(least=2.5),
    Entry("ray_data", "bench.engines.ray_data:cedd_of_paths", "function opens files", most_repeats=1): Target(
        least=2.5
    ),
}


def run(harness: Harness) -> Iterator[Row]:
    files = harness.files("photos", 10_000)
    files.checksums()  # warms the page cache
    return speedups(harness.measure([OURS, *TARGETS, DAFT], files), OURS, TARGETS)
