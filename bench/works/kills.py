"""`kill -9` at random moments of ingest and compaction. Every blob is read back after each."""

from collections.abc import Iterator
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.harness import Harness
from bench.process import call
from bench.table import Row, Target


def run(harness: Harness) -> Iterator[Row]:
    if not harness.wants("hybridray"):
        return
    with TemporaryDirectory(dir=harness.kept) as scratch:
        tally = call("bench.kills:torture", Path(scratch), ceil(200 * harness.options.scale))
    yield Row(f"lost or wrong after {tally.kills} kills", tally.wrong, "objects", Target(most=0))
    yield Row("bytes in the stores over live bytes, after a last compaction", tally.excess)
