"""Sorts 100-byte records by their first ten bytes, and checks the result.

python examples/terasort.py FOLDER [RECORDS]                         # generate, sort and validate
hybridray run archive records examples/terasort.py --output sorted   # or only sort

With key columns and no reducer, the shuffle does all the work.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

import hybridray as hr

KEY, RECORD = 10, 100
RECORDS_AT_ONCE = 40_000

BY = "key"
INPUTS = ["data"]


def mapper(file):
    with file["data"].open() as records:
        while data := records.read(RECORD * RECORDS_AT_ONCE):
            yield table_of(data)


def table_of(data):
    records = np.frombuffer(data, np.uint8).reshape(-1, RECORD)
    return pa.table({"key": _column(records[:, :KEY]), "value": _column(records[:, KEY:])})


def _column(fields):
    count, width = fields.shape
    return pa.Array.from_buffers(pa.binary(width), count, [None, pa.py_buffer(fields.copy())])


def generate(folder, count):
    """Writes files of random records, and returns their checksum."""
    folder.mkdir(parents=True)
    random, total = np.random.default_rng(1), 0
    for start in range(0, count, RECORDS_AT_ONCE):
        data = random.bytes(RECORD * min(RECORDS_AT_ONCE, count - start))
        (folder / f"{start:012}").write_bytes(data)
        total += checksum(np.frombuffer(data, np.uint8).reshape(-1, RECORD))
    return total


def checksum(records):
    """The sum of a hash of each record: the same in any order, and for no other records."""
    weights = np.random.default_rng(0).integers(2**64, size=RECORD // 4, dtype=np.uint64) | 1
    hashes = records.view("<u4") @ weights
    hashes = (hashes ^ hashes >> 31) * weights[0]
    return int((hashes >> 32).sum())


def validate(folder):
    """Raises unless the Parquet files are in order. Returns the count and the checksum of their records."""
    import pyarrow.parquet as pq

    count, total, last = 0, 0, b""
    for path in sorted(folder.glob("*.parquet")):
        for batch in pq.ParquetFile(path).iter_batches(RECORDS_AT_ONCE):
            keys, values = _fields(batch["key"], KEY), _fields(batch["value"], RECORD - KEY)
            ordered = keys.view(f"S{KEY}").ravel()
            if keys[0].tobytes() < last or (ordered[1:] < ordered[:-1]).any():
                raise ValueError(f"{path} is out of order")
            count, total, last = (
                count + len(keys),
                total + checksum(np.hstack([keys, values])),
                keys[-1].tobytes(),
            )
    return count, total


def _fields(column, width):
    column = column.cast(pa.binary(width))
    return np.frombuffer(column.buffers()[1], np.uint8, len(column) * width, column.offset * width).reshape(
        -1, width
    )


def main(folder, count=1_000_000):
    folder, count = Path(folder), int(count)
    expected = generate(folder / "records", count)
    with hr.open(folder / "warehouse", create=True) as warehouse:
        warehouse.ingest("records", folder / "records")
        report = (
            warehouse["records"].map_reduce(mapper, by=BY, inputs=INPUTS, output=folder / "sorted").report
        )
    if validate(folder / "sorted") != (count, expected):
        sys.exit("the sorted records are not those that were generated")
    print(f"{count:,} records sorted in {report.seconds:.1f} s, and validated")


if __name__ == "__main__":
    main(*sys.argv[1:])
