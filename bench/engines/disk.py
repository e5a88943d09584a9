"""The floor for an ingest: the same bytes, already in memory, written to one file and synced once."""

import os
import zlib

from bench.datasets import read
from bench.trial import Answer, Candidates, Trial

FILES_PER_WRITE = 128


def ingest() -> Candidates:
    return {"one file from memory, one sync": _write}


def _write(trial: Trial) -> Answer:
    paths = trial.files.paths()
    starts = range(0, len(paths), FILES_PER_WRITE)
    chunks = [b"".join(map(read, paths[start : start + FILES_PER_WRITE])) for start in starts]
    with open(trial.scratch / "all", "w+b") as file:
        with trial.timed():
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        file.seek(0)
        return trial.files.by_id(paths, (zlib.crc32(file.read(os.path.getsize(path))) for path in paths))
