"""Ten times the records, with 512 MB for each slot. It needs 32 GB of free disk."""

from collections.abc import Iterator
from dataclasses import replace

from bench.harness import Harness
from bench.table import Row, Target
from bench.trial import Entry
from bench.works.sort import Records

OURS = Entry("hybridray", "bench.mapreduce.ours:sort_in_little_memory")


def run(harness: Harness) -> Iterator[Row]:
    if not harness.wants(OURS.engine):
        return
    few, many, once = Records.of(harness, 1), Records.of(harness, 10), replace(OURS, most_repeats=1)
    before = harness.measure([OURS], few, few.expected())[OURS].median()
    large = harness.measure([once], many, many.expected())[once]
    yield Row(
        "time for ten times the records",
        large.median() / before,
        "x",
        Target(most=12),
        large.median(),
        before,
    )
    yield Row("peak memory of the largest slot", large.peak("slot_mb"), "MB", Target(most=512))
