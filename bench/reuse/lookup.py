"""Finding a series' representative among few and among many."""

import time
from contextlib import ExitStack
from pathlib import Path
from statistics import mean, median

import numpy as np

import hybridray as hr
from hybridray.similarity.packing import pack
from hybridray.similarity.records import id_of
from hybridray.similarity.representatives import Kept

HOURS = 28 * 24
THRESHOLD = 7  # just above what noise alone gives
LOOKUPS = 500
PASSES = 7
_CYCLES = np.array(
    [wave(2 * np.pi * np.arange(HOURS) / hours) for hours in (168, 24, 12, 8) for wave in (np.sin, np.cos)]
)
_SIZES = np.repeat([3, 6, 2, 1], 2)


def measure(folder: Path, counts: tuple[int, ...]) -> dict[int, dict[str, float]]:
    """A look-up is what the report counts as comparing: signing, searching, and reading what was found.

    Each series is a new sample of a kept one's pattern, and is never asked for twice.
    """
    found, flows, passes = {}, {}, {count: [] for count in counts}
    with ExitStack() as stack:
        for count in counts:
            _fill(folder / str(count), count)
            began = time.perf_counter()
            flows[count] = _flow(stack.enter_context(hr.open(folder / str(count))), count)
            flows[count].run(_series(0, 0))
            found[count] = {"load": time.perf_counter() - began}
        for sample in range(1, PASSES + 1):
            for count, flow in flows.items():
                passes[count].append(_pass(flow, count, sample))
    for count, some in passes.items():
        for name, average in {
            "a whole hit": median,
            "its look-up": median,
            "reused": mean,
            "own": mean,
        }.items():
            found[count][name] = average(each[name] for each in some)
    return found


def _pass(flow, count: int, sample: int) -> dict[str, float]:
    numbers = np.random.default_rng(sample).integers(count, size=min(LOOKUPS, count)).tolist()
    series = [_series(number, sample * LOOKUPS + n) for n, number in enumerate(numbers)]
    before, began = flow.report().comparing_seconds, time.perf_counter()
    outcomes = list(map(flow.run, series))
    flow.recall(outcomes[-1].run.id)  # which writes the lineage
    seconds = time.perf_counter() - began
    return {
        "a whole hit": seconds / len(series),
        "its look-up": (flow.report().comparing_seconds - before) / len(series),
        "reused": mean(outcome.reused for outcome in outcomes),
        "own": mean(each.source == str(number) for each, number in zip(outcomes, numbers, strict=True)),
    }


def _fill(folder: Path, count: int) -> None:
    """Directly, since running the workflow would search the index for each."""
    with hr.open(folder, create=True) as warehouse:
        flow = _flow(warehouse, count)
        ledger = flow._ledger()
        for number in range(count):
            summary = flow._settings.summary(0, _series(number, 0))
            id = id_of(flow.name, ledger.edition, f"{number:09}")
            ledger.representatives.add(id, summary, Kept(str(number), [0.0], pack(0.0)))
            if number % 5000 == 4999:
                ledger.flush()


def _flow(warehouse: hr.Warehouse, count: int):
    options = {"signature": hr.similarity.Haar(), "stage": "input", "threshold": THRESHOLD, "audit": 0}
    return warehouse.workflow("lookup", [_peak], capacity=count + PASSES * LOOKUPS, **options)


def _peak(series: np.ndarray) -> float:
    return float(series.max())


def _series(number: int, sample: int) -> np.ndarray:
    """Four weeks of hours: a machine's own level and cycles, and fresh noise."""
    traits, noise = np.random.default_rng([number, 0]), np.random.default_rng([number, 1, sample])
    return traits.uniform(20, 55) + traits.normal(0, _SIZES) @ _CYCLES + noise.normal(0, 1.5, HOURS)
