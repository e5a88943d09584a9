"""A folder into a durable store. Every engine reads its store back afterwards, off the clock."""

from collections.abc import Iterator

from bench.harness import Harness
from bench.table import Row, Target, speedups
from bench.trial import Entry

OURS = Entry("hybridray", "bench.engines.hybridray:ingest")
DISK = Entry("disk", "bench.engines.disk:ingest")
PARALLEL = Entry(
    "lance", "bench.engines.lance:ingest_in_parallel", "write_fragments in threads", most_repeats=2
)
TARGETS = {Entry("lance", "bench.engines.lance:ingest", "write_dataset"): Target(least=1.8)}


def run(harness: Harness) -> Iterator[Row]:
    files = harness.files("scan", 50_000)
    return speedups(
        harness.measure([OURS, *TARGETS, PARALLEL, DISK], files, files.checksums()), OURS, TARGETS
    )
