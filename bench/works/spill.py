"""Each spill mode where it should win, on two nodes of one machine. The limits are emulated by a throttle.

Huang et al. report 32.5% from local spill when the shared file system is the limit, and 16.9% from
reading shared spill files directly when the network is. The size of each gain follows from the rate chosen.
"""

from collections.abc import Iterator

from bench.harness import Harness
from bench.table import Row, Target
from bench.trial import Entry
from bench.works.sort import Records

MEGABYTES_PER_SECOND = {"shared": 200, "network": 50}

SLOW_STORAGE = Entry("hybridray", "bench.mapreduce.throttled:shared_file_system", most_repeats=1)
SLOW_NETWORK = Entry("hybridray", "bench.mapreduce.throttled:network", most_repeats=1)


def run(harness: Harness) -> Iterator[Row]:
    if not harness.wants(SLOW_STORAGE.engine):
        return
    records = Records.of(harness, 0.4)
    results = harness.measure([SLOW_STORAGE], records, expected := records.expected())
    results |= harness.measure([SLOW_NETWORK], records, expected)
    for entry, limit, better, worse in (
        (SLOW_STORAGE, f"shared file system of {MEGABYTES_PER_SECOND['shared']} MB/s", "local", "shared"),
        (SLOW_NETWORK, f"network of {MEGABYTES_PER_SECOND['network']} MB/s", "shared", "local"),
    ):
        ours, theirs = results[entry].tried[better], results[entry].tried[worse]
        measure = f"time saved by {better} spill, emulated {limit}"
        yield Row(measure, 100 * (1 - ours / theirs), "%", Target(least=0), ours, theirs, f"{worse} spill")
