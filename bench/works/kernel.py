"""What CEDD adds to decoding, on one core."""

from collections.abc import Iterator
from pathlib import Path

from bench.harness import Harness
from bench.process import call
from bench.table import Row, Target


def run(harness: Harness) -> Iterator[Row]:
    if harness.wants("hybridray"):
        paths = [Path(path) for path in harness.files("photos", 10_000).warm_up.paths()]
        found = call("bench.kernel:measure", paths)
        ours, theirs = found["cedd_seconds"] / len(paths), found["decode_seconds"] / len(paths)
        yield Row("time over decoding alone", found["ratio"], "x", Target(most=1.25), ours, theirs)
