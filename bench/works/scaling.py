"""Ten times the tiny files: how ingest and extract grow, and how much memory a slot takes.

The sets have 200,000 and 2,000,000 files. To keep them and the warehouse in memory, give a --data on tmpfs.
"""

from collections.abc import Iterator
from dataclasses import replace

from bench.datasets import FileSet
from bench.harness import Harness
from bench.table import Row, Target
from bench.trial import Entry, Result

OURS = Entry("hybridray", "bench.engines.hybridray:scaling")


def run(harness: Harness) -> Iterator[Row]:
    if not harness.wants(OURS.engine):
        return
    few, many = harness.files("tiny", 200_000), harness.files("tiny", 2_000_000)
    small, large = _measure(harness, OURS, few), _measure(harness, replace(OURS, most_repeats=1), many)
    for step in ("ingest", "extract"):
        before, after = small.median(step), large.median(step)
        measure = f"{step}, time for {many.count:,} over {few.count:,}"
        yield Row(measure, after / before, "x", Target(most=11), after, before)
    for files, result in ((few, small), (many, large)):
        measure = f"peak memory of the largest slot, {files.count:,}"
        yield Row(measure, result.peak("slot_mb"), "MB", Target(most=500))


def _measure(harness: Harness, entry: Entry, files: FileSet) -> Result:
    return harness.measure([entry], files, files.checksums())[entry]
