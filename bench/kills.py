"""Killing ingest and compaction at random moments, and counting the objects that are lost or wrong."""

import os
import random
import signal
import time
import traceback
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from select import select

import hybridray as hr
from hybridray.objects import lease

FILES = 300
CHANGED = 60
SIZES = (0, 100, 3000, 20_000, 100_000, 400_000)
STORES = 'stores.small.below = "200KB"\n'


@dataclass
class Tally:
    kills: int = 0
    wrong: int = 0
    excess: float = 0.0  # at the end, the stores' bytes over those of their live blobs


def torture(folder: Path, kills: int, seed: int = 1) -> Tally:
    """A kill counts only if it lands before the work is done."""
    archive, source, chance, tally = folder / "archive", folder / "source", random.Random(seed), Tally()
    archive.mkdir()
    source.mkdir()
    (archive / "hybridray.toml").write_text(STORES)
    on_disk: dict[str, int] = {}

    def ingest(warehouse: hr.Warehouse) -> None:
        assert not warehouse.ingest("files", source, progress=False).errors

    def compact(warehouse: hr.Warehouse) -> None:
        assert not warehouse.compact(grace=0, progress=False).errors

    def change_files(count: int) -> None:
        for n in chance.sample(range(FILES), count):
            (source / str(n)).write_bytes(data := chance.randbytes(chance.choice(SIZES)))
            on_disk[str(n)] = zlib.crc32(data)

    change_files(FILES)
    with hr.open(archive, create=True) as warehouse:
        ingest(warehouse)
    acknowledged, lasts = dict(on_disk), {ingest: 60.0, compact: 60.0}
    while tally.kills < kills:
        change_files(CHANGED)
        with hr.open(archive) as warehouse:
            for id in chance.sample(sorted(acknowledged), 3):
                warehouse["files"].delete(id)
                del acknowledged[id]
        for work in ingest, compact:
            seconds = _run(archive, work, chance.uniform(0, 1.3 * lasts[work]))
            tally.kills += seconds is None
            lasts[work] = seconds or 1.05 * lasts[work]
            found = _checksums(archive)
            new = on_disk if work is ingest else acknowledged
            old = new if seconds else acknowledged
            tally.wrong += sum(found.get(id) not in (old.get(id), new.get(id)) for id in on_disk)
            acknowledged = found
    for work in ingest, compact:
        time.sleep(1)
        _run(archive, work, 600)
    tally.wrong += len(on_disk.items() - _checksums(archive).items())
    live = sum(size for path in source.iterdir() if (size := path.stat().st_size) >= 5 << 10)
    held = sum(path.stat().st_size for kind in ("pack", "blob") for path in archive.rglob(f"*.{kind}"))
    tally.excess = held / live
    return tally


def _run(archive: Path, work: Callable[[hr.Warehouse], None], patience: float) -> float | None:
    """The seconds that a child took, or None if it was killed first."""
    ended, living = os.pipe()
    started = time.monotonic()
    if not (pid := os.fork()):
        try:
            lease.TERM_SECONDS = 1  # so that later compactions meet what this child leaves behind
            with hr.open(archive) as warehouse:
                work(warehouse)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(living)
    if not select([ended], [], [], patience)[0]:
        os.kill(pid, signal.SIGKILL)
    os.close(ended)
    if (status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) not in (0, -signal.SIGKILL):
        raise RuntimeError(f"{work.__name__} failed after an earlier kill")
    return None if status else time.monotonic() - started


def _checksums(archive: Path) -> dict[str, int]:
    with hr.open(archive) as warehouse:
        return {each.id: zlib.crc32(each["data"].read()) for each in warehouse["files"].scan(["data"])}
