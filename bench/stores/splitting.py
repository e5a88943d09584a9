"""Jobs on one set of files, by layout, strategy and number of splits."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median, pstdev
from typing import Any, NamedTuple

import hybridray as hr
from bench import functions
from bench.cluster import start_ray
from bench.datasets import FileSet, read
from bench.stores import layouts
from bench.stores.layouts import Layout, Urls
from bench.trial import Trial


class Contender(NamedTuple):
    layout: Layout
    strategy: str

    @property
    def label(self) -> str:
        return f"{self.layout.label}-{self.strategy.upper()}"


@dataclass(frozen=True)
class Contest:
    name: str
    files: FileSet
    contenders: Sequence[Contender]
    splits: Sequence[int]
    is_cedd: bool = False


class Figures(NamedTuple):
    seconds: float
    deviation: float  # of the splits' seconds
    gap: float  # from the first slot that finds no more work to the last


Table = dict[str, dict[int, Figures]]  # by contender, then by splits


def measure(contests: Sequence[Contest], urls: Urls, kept: Path, repeats: int) -> list[Table]:
    start_ray()
    return [_measure(contest, urls, kept, repeats) for contest in contests]


def _measure(contest: Contest, urls: Urls, kept: Path, repeats: int) -> Table:
    files, function = contest.files, hr.features.cedd if contest.is_cedd else layouts.crc32
    expected = _descriptors(files) if contest.is_cedd else files.checksums()

    def run(layout: Layout, **options: Any) -> Figures:
        trial = Trial(files, kept, kept)
        report, found = layouts.job(warehouses[layout], trial, function, **options)
        plain = {id: bytes(value) for id, value in found.items()} if contest.is_cedd else found
        layouts.expect(plain, expected, layout.label, files)
        ends = sorted(split.started + split.seconds for split in report.splits)[-layouts.slots() :]
        deviation = pstdev(split.seconds for split in report.splits)
        return Figures(trial.figures["seconds"], deviation, ends[-1] - ends[0])

    with ExitStack() as stack:
        warehouses = {
            layout: stack.enter_context(layout.opened(urls, kept))
            for layout in dict.fromkeys(contender.layout for contender in contest.contenders)
        }
        for layout, warehouse in warehouses.items():
            layouts.fill(warehouse, files.folder)
            run(layout)  # it warms the workers and the servers, and teaches ETB the rates
        table: Table = {contender.label: {} for contender in contest.contenders}
        for splits in contest.splits:
            rounds = [
                [run(layout, strategy=strategy, splits=splits) for layout, strategy in contest.contenders]
                for _ in range(repeats)
            ]
            for label, runs in zip(table, zip(*rounds, strict=True), strict=True):
                table[label][splits] = Figures(*map(median, zip(*runs, strict=True)))
    return table


def _descriptors(files: FileSet) -> dict[str, object]:
    return files.by_id(files.paths(), (functions.cedd(read(path)) for path in files.paths()))
