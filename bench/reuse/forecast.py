"""The forecasting example on one core: a first run on every machine, then reruns three days apart."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import hybridray as hr
from examples.forecast import DAY, EVERY, STAGES, change_of, clean, fit, roll_up, utilisation

TOLERANCE = 2.0
SETTINGS = {
    **{f"threshold {threshold}": {"threshold": threshold} for threshold in (4, 5, 8)},
    "learned threshold": {"tolerance": TOLERANCE},
}
RERUNS = (1, 2)
BLOCK = 20  # machines between changes of side, so that both sides meet the same load on the machine
PAIRED = 3  # one block in so many is also run without the workflow


@dataclass
class Reruns:
    """One setting's figures, over all reruns. The lists have an entry for each machine and rerun."""

    unchanged_seconds: float = 0.0
    seconds: float = 0.0
    threshold: float | None = None
    reused: list[bool] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)  # the largest, from the exact forecast
    misses: list[float] = field(default_factory=list)  # the mean, from what the next three days brought


@dataclass
class Found:
    plain_seconds: float  # of the first run's paired blocks
    compared_seconds: float
    exact: Reruns = field(default_factory=Reruns)
    injected: list[bool] = field(default_factory=list)  # whether the pattern changed since the last run
    settings: dict[str, Reruns] = field(default_factory=lambda: {name: Reruns() for name in SETTINGS})


def measure(folder: Path, machines: int) -> Found:
    """Every setting starts from a copy of the one first run, in which nothing was reused."""
    found = Found(*_first_run(folder / "first", machines))
    for name in SETTINGS:
        shutil.copytree(folder / "first", folder / name)
    for run in RERUNS:
        order = sorted(range(machines), key=lambda machine: change_of(machine) <= run)
        unchanged = sum(change_of(machine) > run for machine in order)
        series = [utilisation(machine, run) for machine in order]
        future = [roll_up(clean(utilisation(machine, run + 1)[-EVERY * DAY :])) for machine in order]
        found.injected += [change_of(machine) == run for machine in order]

        exact = _timed(found.exact, _plain, series, unchanged, time.perf_counter())
        found.exact.misses += map(_miss, exact, future)
        for name, reruns in found.settings.items():
            began = time.perf_counter()
            with hr.open(folder / name) as warehouse:
                flow = _flow(warehouse, **SETTINGS[name])
                outcomes = _timed(reruns, flow.run, series, unchanged, began, flow.report)
                reruns.threshold = flow.report().threshold
            for outcome, right, actual in zip(outcomes, exact, future, strict=True):
                reruns.reused.append(outcome.reused)
                reruns.errors.append(float(np.abs(outcome.value - right).max()))
                reruns.misses.append(_miss(outcome.value, actual))
    return found


def _first_run(folder: Path, machines: int) -> tuple[float, float]:
    """At a threshold of zero every run is signed, looked up, computed, checked and kept."""
    plain = compared = 0.0
    with hr.open(folder, create=True) as warehouse:
        flow = _flow(warehouse, threshold=0)
        for number, start in enumerate(range(0, machines, BLOCK)):
            series = [utilisation(machine, 0) for machine in range(start, min(start + BLOCK, machines))]
            with_flow, without = Reruns(), Reruns()
            sides = [(with_flow, flow.run, flow.report), (without, _plain, None)]
            is_paired = number % PAIRED == min(PAIRED, -(-machines // BLOCK)) - 1
            for side, call, finish in sides[:: 1 if number % 2 else -1] if is_paired else sides[:1]:
                _timed(side, call, series, len(series), time.perf_counter(), finish)
            if is_paired:
                plain, compared = plain + without.seconds, compared + with_flow.seconds
    return plain, compared


def _timed(
    reruns: Reruns,
    call: Callable,
    series: Sequence,
    unchanged: int,
    began: float,
    flush: Callable | None = None,
) -> list:
    """The unchanged come first. Each part's time includes writing its runs to the metastore."""
    results, ends = [], []
    for part in series[:unchanged], series[unchanged:]:
        results += map(call, part)
        if flush and part:
            flush()
        ends.append(time.perf_counter())
    reruns.unchanged_seconds += ends[0] - began
    reruns.seconds += ends[1] - began
    return results


def _flow(warehouse: hr.Warehouse, **setting: float):
    return warehouse.workflow("forecast", STAGES, signature=hr.similarity.Haar(), stage=roll_up, **setting)


def _plain(samples: np.ndarray) -> np.ndarray:
    return fit(roll_up(clean(samples)))


def _miss(forecast: np.ndarray, actual: np.ndarray) -> float:
    return float(np.abs(forecast[: len(actual)] - actual).mean())
