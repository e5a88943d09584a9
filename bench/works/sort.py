"""Sorting 100-byte records by their first ten bytes, from each engine's own store into Parquet files.

Every output is validated. Only hybridray checks checksums and syncs its output.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from bench.datasets import SEED, FileSet
from bench.harness import Harness
from bench.table import Row, Target, speedups
from bench.trial import Answer, Entry, Trial
from examples import terasort

FILES_PER_GB = 250

OURS = Entry("hybridray", "bench.mapreduce.ours:sort")
TARGETS = {
    Entry("ray_data", "bench.mapreduce.ray_data:sort"): Target(least=4),
    Entry("pyspark", "bench.engines.pyspark:sort"): Target(least=1),
}


class Records(FileSet):
    """Files of 4 MB of random records. They are drawn when asked for, and only engines store them."""

    @classmethod
    def of(cls, harness: Harness, gigabytes: float) -> Self:
        return cls(
            harness.options.data, "records", max(1, round(gigabytes * FILES_PER_GB * harness.options.scale))
        )

    @property
    def warm_up(self) -> Self:
        return replace(self, count=min(self.count, 20))

    def contents(self) -> Iterator[bytes]:
        random = np.random.PCG64(SEED)
        words = terasort.RECORD * terasort.RECORDS_AT_ONCE // 8
        return (random.random_raw(words).tobytes() for _ in range(self.count))

    def expected(self) -> Answer:
        records = (np.frombuffer(data, np.uint8).reshape(-1, terasort.RECORD) for data in self.contents())
        return {"records": self.count * terasort.RECORDS_AT_ONCE, "sum": sum(map(terasort.checksum, records))}


def run(harness: Harness) -> Iterator[Row]:
    records = Records.of(harness, 1)
    return speedups(harness.measure([OURS, *TARGETS], records, records.expected()), OURS, TARGETS)


def validated(folder: Path) -> Answer:
    return dict(zip(("records", "sum"), terasort.validate(folder), strict=True))


def as_parquet(trial: Trial) -> str:
    """The records already cut into columns, which spares a peer the mapper."""
    import pyarrow.parquet as pq

    assert isinstance(trial.files, Records)
    if not (folder := trial.kept / f"parquet-{trial.files.name}").exists():
        folder.mkdir()
        for n, data in enumerate(trial.files.contents()):
            table = terasort.table_of(data)
            pq.write_table(table, folder / f"{n:06}.parquet", compression="none", use_dictionary=False)
    return str(folder)
