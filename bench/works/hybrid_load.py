"""HBase, FastDFS and HDFS together against HBase and HDFS alone (HH): loading, and reading back."""

from collections.abc import Iterator

from bench.harness import Harness
from bench.process import call
from bench.stores.layouts import HH, HYBRID
from bench.stores.plots import Panel
from bench.table import Row

SETS = {"pictures": ("scan", 4000, (1, 2, 4)), "arts": ("arts", 40, (1, 2, 4))}


def run(harness: Harness) -> Iterator[Row]:
    if not harness.wants("hybridray"):
        return
    if cause := harness.servers.lacks(reversed(HYBRID.servers)):
        yield Row.unmeasured("Hybrid against HH", cause)
        return
    panels = []
    for name, (kind, count, writers) in SETS.items():
        files, repeats = harness.files(kind, count), harness.options.repeat
        arguments = [HYBRID, HH], files, writers, harness.servers.urls, harness.kept, repeats
        loads, reads = call("bench.stores.loading:measure", *arguments)
        for n in writers:
            ours, theirs = loads[HYBRID.label][n], loads[HH.label][n]
            yield Row(f"{name}, load by {n}: Hybrid over HH", theirs / ours, "x", None, ours, theirs)
        ours, theirs = reads[HYBRID.label], reads[HH.label]
        yield Row(f"{name}, read by 1: Hybrid over HH", theirs / ours, "x", None, ours, theirs)
        panels.append(Panel(f"Loading {files.count:,} {name}", "writers", "seconds", loads))
    harness.plot("load-by-writers", panels)
