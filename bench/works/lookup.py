"""Look up and read one blob. hybridray is given its id; Lance is given its row number for nothing."""

import random
import time
import zlib
from collections.abc import Callable, Iterator

from bench.datasets import FileSet, read
from bench.harness import Harness
from bench.table import Row, Target, speedups
from bench.trial import Answer, Entry, Trial

LOOKUPS = 2000
OURS = Entry("hybridray", "bench.engines.hybridray:lookup")
TARGETS = {Entry("lance", "bench.engines.lance:lookup"): Target(least=3)}


def run(harness: Harness) -> Iterator[Row]:
    files = harness.files("scan", 50_000)
    expected = {id: zlib.crc32(read(f"{files.folder}/{id}")) for _, id in _wanted(files)}
    return speedups(harness.measure([OURS, *TARGETS], files, expected), OURS, TARGETS)


def look_up(trial: Trial, fetch: Callable[[int, str], bytes]) -> Answer:
    """Records the mean time of `fetch`, which gets a file's row number and id."""
    wanted = _wanted(trial.files)
    for row, id in wanted:  # warms the caches
        fetch(row, id)
    answer, seconds = {}, 0.0
    for row, id in wanted:
        start = time.perf_counter()
        data = fetch(row, id)
        seconds += time.perf_counter() - start
        answer[id] = zlib.crc32(data)
    trial.figures["seconds"] = seconds / len(wanted)
    return answer


def _wanted(files: FileSet) -> list[tuple[int, str]]:
    return random.Random(0).sample(list(enumerate(files.ids())), min(LOOKUPS, files.count))
