"""The forecasting example on one core: a first run on every machine, then reruns three days apart."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np

import hybridray as hr
from examples.forecast import DAY, EVERY, STAGES, change_of, clean, fit, roll_up, utilisation

TOLERANCE = 2.0
SETTINGS = {
    **{f"threshold {threshold}": {"threshold": threshold} for threshold in (3, 4, 6)},
    "learned threshold": {"tolerance": TOLERANCE},
}
COLD_THRESHOLD = 4
RERUNS = (1, 2)
BLOCK = 20  # machines between changes of side, so that both sides meet the same load on the machine


@dataclass
class Reruns:
    """One setting's figures, over all reruns. The lists have an entry for each machine and rerun."""

    unchanged_seconds: float = 0.0
    seconds: float = 0.0
    thresholds: tuple[float | None, ...] = ()  # for any machine's representative, and for a machine's own
    reused: list[bool] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)  # the largest, from the exact forecast
    misses: list[float] = field(default_factory=list)  # the mean, from what the next three days brought


@dataclass
class Found:
    plain_seconds: float = 0.0  # of the first run, without the workflow
    compared_seconds: float = 0.0
    stages_seconds: float = 0.0  # the part of that which its lineage gives to the stages
    first_reused: int = 0
    cold_errors: list[float] = field(default_factory=list)  # of those reused in a first run at a threshold
    exact: Reruns = field(default_factory=Reruns)
    injected: list[bool] = field(default_factory=list)  # whether the pattern changed since the last run
    settings: dict[str, Reruns] = field(default_factory=lambda: {name: Reruns() for name in SETTINGS})


def measure(folder: Path, machines: int) -> Found:
    """Every setting starts from a copy of the one first run, which is given only the tolerance."""
    found = Found()
    found.cold_errors = _cold_run(folder / "cold", _first_run(folder / "first", machines, found))
    for name in SETTINGS:
        shutil.copytree(folder / "first", folder / name)
    for run in RERUNS:
        order = sorted(range(machines), key=lambda machine: change_of(machine) <= run)
        unchanged = sum(change_of(machine) > run for machine in order)
        series = [(machine, utilisation(machine, run)) for machine in order]
        future = [roll_up(clean(utilisation(machine, run + 1)[-EVERY * DAY :])) for machine in order]
        found.injected += [change_of(machine) == run for machine in order]

        exact = _timed(found.exact, _plain, series, unchanged, time.perf_counter())
        found.exact.misses += map(_miss, exact, future)
        for name, reruns in found.settings.items():
            began = time.perf_counter()
            with hr.open(folder / name) as warehouse:
                flow = _flow(warehouse, **SETTINGS[name])
                outcomes = _timed(reruns, partial(_through, flow), series, unchanged, began, flow.report)
                reruns.thresholds = flow.report().threshold, flow.report().own_threshold
            for outcome, right, actual in zip(outcomes, exact, future, strict=True):
                reruns.reused.append(outcome.reused)
                reruns.errors.append(float(np.abs(outcome.value - right).max()))
                reruns.misses.append(_miss(outcome.value, actual))
    return found


def _first_run(folder: Path, machines: int, found: Found) -> list[np.ndarray]:
    """No two machines are alike, so every run is signed, looked up, computed, checked and kept."""
    outcomes, exact = [], []
    with hr.open(folder, create=True) as warehouse:
        flow = _flow(warehouse, tolerance=TOLERANCE)
        for number, start in enumerate(range(0, machines, BLOCK)):
            series = [(each, utilisation(each, 0)) for each in range(start, min(start + BLOCK, machines))]
            for is_plain in (True, False) if number % 2 else (False, True):
                began = time.perf_counter()
                if is_plain:
                    exact += starmap(_plain, series)
                    found.plain_seconds += time.perf_counter() - began
                else:
                    outcomes += starmap(partial(_through, flow), series)
                    flow.recall(outcomes[-1].run.id)  # which writes the runs to the metastore
                    found.compared_seconds += time.perf_counter() - began
    found.stages_seconds = sum(stage.seconds for outcome in outcomes for stage in outcome.run.stages)
    found.first_reused = sum(outcome.reused for outcome in outcomes)
    return exact


def _cold_run(folder: Path, exact: list[np.ndarray]) -> list[float]:
    """A threshold that suits reruns, given to a first run, where only other machines can match."""
    with hr.open(folder, create=True) as warehouse:
        flow = _flow(warehouse, threshold=COLD_THRESHOLD)
        outcomes = [_through(flow, machine, utilisation(machine, 0)) for machine in range(len(exact))]
    pairs = zip(outcomes, exact, strict=True)
    return [float(np.abs(outcome.value - right).max()) for outcome, right in pairs if outcome.reused]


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
        results += starmap(call, part)
        if flush and part:
            flush()
        ends.append(time.perf_counter())
    reruns.unchanged_seconds += ends[0] - began
    reruns.seconds += ends[1] - began
    return results


def _flow(warehouse: hr.Warehouse, **setting: float):
    return warehouse.workflow("forecast", STAGES, signature=hr.similarity.Haar(), stage=roll_up, **setting)


def _through(flow, machine: int, samples: np.ndarray):
    return flow.run(samples, label=str(machine))


def _plain(machine: int, samples: np.ndarray) -> np.ndarray:
    return fit(roll_up(clean(samples)))


def _miss(forecast: np.ndarray, actual: np.ndarray) -> float:
    return float(np.abs(forecast[: len(actual)] - actual).mean())
