"""A workflow's look-up among 100,000 representatives, beside that among 1,000."""

from collections.abc import Iterator

from bench.harness import Harness
from bench.process import call
from bench.table import Row, Target


def run(harness: Harness) -> Iterator[Row]:
    if not harness.wants("hybridray"):
        return
    few = max(10, round(1000 * harness.options.scale))
    many = 100 * few
    found = call("bench.reuse.lookup:measure", harness.kept / "reuse_lookup", (few, many))
    ours, theirs = found[many]["seconds"], found[few]["seconds"]
    yield Row(
        f"time among {many:,} over that among {few:,}", ours / theirs, "x", Target(most=3), ours, theirs
    )
    for count, figures in found.items():
        yield Row(f"found its own representative among {count:,}", 100 * figures["recall"], "%")
    yield Row(f"loading and indexing {many:,}, once in each process", found[many]["load"], "s")
