"""Finding a series' representative among few and among many."""

import time
from pathlib import Path
from statistics import median

import numpy as np

import hybridray as hr
from hybridray.similarity import Haar
from hybridray.similarity.packing import pack
from hybridray.similarity.representatives import COLLECTION, Kept, Representatives
from hybridray.similarity.settings import Summary

HOURS = 28 * 24
LOOKUPS = 500
PASSES = 7
_CYCLES = np.array(
    [wave(2 * np.pi * np.arange(HOURS) / hours) for hours in (168, 24, 12, 8) for wave in (np.sin, np.cos)]
)
_SIZES = np.repeat([3, 6, 2, 1], 2)


def measure(folder: Path, counts: tuple[int, ...]) -> dict[int, dict[str, float]]:
    """A look-up is the search of the index, reading its candidates, their distances, and reading the result.

    Each series is a new sample of a kept one's pattern, and is never asked for twice.
    """
    found, opened = {count: {} for count in counts}, {}
    for count in counts:
        warehouse, writing = hr.open(folder / str(count), create=True), Representatives()
        metastore = warehouse._storage.metastore
        for number in range(count):
            writing.add(b"%09d" % number, _summary(number, 0), Kept(str(number), [], pack(number)))
            if len(writing.unwritten) == 5000 or number == count - 1:
                metastore.write(COLLECTION, writing.cells())
                writing = Representatives()
        began, kept = time.perf_counter(), Representatives()
        kept.load(metastore, b"0", b":")
        kept.nearest(metastore, _summary(0, 0), Haar().distance)
        found[count]["load"] = time.perf_counter() - began
        opened[count] = warehouse, kept

    passes = {count: [] for count in counts}
    for sample in range(1, PASSES + 1):
        for count, (warehouse, kept) in opened.items():
            numbers = np.random.default_rng(sample).integers(count, size=LOOKUPS).tolist()
            summaries = [_summary(number, sample * LOOKUPS + n) for n, number in enumerate(numbers)]
            began = time.perf_counter()
            nearest = [
                kept.nearest(warehouse._storage.metastore, each, Haar().distance) for each in summaries
            ]
            seconds = time.perf_counter() - began
            own = [near.kept.value() == number for near, number in zip(nearest, numbers, strict=True)]
            passes[count].append((seconds / LOOKUPS, np.mean(own)))
    for count, (warehouse, _) in opened.items():
        seconds, recalls = zip(*passes[count], strict=True)
        found[count] |= {"seconds": median(seconds), "recall": float(np.mean(recalls))}
        warehouse.close()
    return found


def _summary(number: int, sample: int) -> Summary:
    """Four weeks of hours: a machine's own level and cycles, and fresh noise."""
    traits, noise = np.random.default_rng([number, 0]), np.random.default_rng([number, 1, sample])
    series = traits.uniform(20, 55) + traits.normal(0, _SIZES) @ _CYCLES + noise.normal(0, 1.5, HOURS)
    return Summary(bytes(8), Haar().sign(series))
