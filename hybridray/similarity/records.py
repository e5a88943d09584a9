"""A workflow's cells under its name: each edition's state and trials, and the lineage."""

import os
from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from hybridray.model import cells, values
from hybridray.model.ids import after_prefix
from hybridray.similarity.packing import pack, unpack
from hybridray.similarity.reports import Run, StageRun
from hybridray.similarity.representatives import COLLECTION, FEATURES, PAGE_CELLS, RESULT, Kept, rows
from hybridray.similarity.state import State
from hybridray.stores.metastore import Cell, Metastore

STATE, TRIAL, RUN = "state", "trial", "run"
EDITIONS = 4  # under one name
TAG = 8  # characters of its edition at the end of a run's id


def id_of(*parts: str) -> bytes:
    return "/".join(parts).encode()


def under(*parts: str) -> tuple[bytes, bytes]:
    """The range of ids that start with these parts."""
    start = id_of(*parts, "")
    return start, after_prefix(start) or b""


def new_run(edition: str) -> tuple[str, datetime]:
    """An id that sorts by time, and that time."""
    now = cells.now()
    return f"{now:014x}{os.urandom(5).hex()}-{edition[:TAG]}", values.decode(values.instant(now))


def run_cell(name: str, run: Run) -> Cell:
    fields = {key: value for key, value in vars(run).items() if value is not None}
    return id_of(name, run.id), b"", pack(fields | {"stages": list(map(list, run.stages))})


def lineage(metastore: Metastore, start: bytes, stop: bytes) -> Iterator[Run]:
    for _, packed in rows(metastore, [RUN], start, stop):
        fields = unpack(packed)
        yield Run(**fields | {"stages": tuple(StageRun(*stage) for stage in fields["stages"])})


def kept_for(metastore: Metastore, name: str, run: Run) -> Kept | None:
    """Only the first characters of its edition are in a run's id."""
    source = run.source_run or run.id
    for edition, _ in rows(metastore, [STATE], *under(name)):
        result, trial = metastore.read_one(COLLECTION, [RESULT, TRIAL], id_of(edition.decode(), source))
        if fields := unpack(result) if result else trial and unpack(trial)[0]:
            return kept if (kept := Kept(*fields)).packed else None
    return None


def erase(metastore: Metastore, features: tuple[str, ...], start: bytes, stop: bytes) -> None:
    """All the features of each id that has the first."""
    ids = (row[0] for row in rows(metastore, features[:1], start, stop))
    while page := [(id, b"", None) for id in islice(ids, PAGE_CELLS)]:
        metastore.write(COLLECTION, dict.fromkeys(features, page))


def erase_representatives(metastore: Metastore, *parts: str) -> None:
    erase(metastore, FEATURES, *under(*parts))
    erase(metastore, (TRIAL,), *under(*parts))


def erase_old_editions(metastore: Metastore, name: str) -> None:
    """Each edit of a stage starts an edition. A few are kept, for those who go back and forth."""
    states = sorted(rows(metastore, [STATE], *under(name)), key=lambda row: State.from_bytes(row[1]).written)
    for id, _ in states[:-EDITIONS]:
        erase_representatives(metastore, id.decode())
        metastore.write(COLLECTION, {STATE: [(id, b"", None)]})
