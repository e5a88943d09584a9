"""Time and peak memory of planning a job over a warehouse of tiny objects."""

from collections.abc import Iterator

from bench.harness import Harness
from bench.process import call
from bench.table import Row, Target
from bench.trial import Entry

OURS = Entry("hybridray", "bench.engines.hybridray:plan")


def run(harness: Harness) -> Iterator[Row]:
    if not harness.wants(OURS.engine):
        return
    files = harness.files("tiny", 2_000_000)
    # In another process, so that the peak is the plan's own.
    call("bench.engines.hybridray:store", files, harness.kept)
    result = harness.measure([OURS], files, {"objects": files.count})[OURS]
    yield Row(f"time for {files.count:,} objects", result.median(), "s", Target(most=5))
    yield Row("peak memory of the process", result.peak("peak_mb"), "MB", Target(most=1000))
