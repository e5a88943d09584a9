"""Figures beside their targets, as Markdown."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import inf

from bench.trial import Entry, Result

HEADINGS = ("Work", "Measure", "hybridray", "Other", "Result", "Target", "Verdict", "Other's settings")


@dataclass(frozen=True)
class Target:
    least: float = -inf
    most: float = inf


@dataclass(frozen=True)
class Row:
    """`value` is what the target judges. `ours` and `theirs` are the seconds behind it."""

    measure: str
    value: float
    unit: str = "x"
    target: Target | None = None
    ours: float | None = None
    theirs: float | None = None
    settings: str = ""

    @property
    def met(self) -> bool | None:
        return self.target.least <= self.value <= self.target.most if self.target else None


def speedups(results: Mapping[Entry, Result], ours: Entry, targets: Mapping[Entry, Target]) -> Iterator[Row]:
    """Our speed over each other engine's; plain times when there is nothing to compare."""
    if ours not in results or len(results) == 1:
        for entry, result in results.items():
            yield Row(f"{entry.label} ({result.settings})", result.median(), "s")
        return
    seconds = results[ours].median()
    for entry, result in results.items():
        if entry != ours:
            theirs = result.median()
            measure = f"speed over {entry.label}"
            yield Row(measure, theirs / seconds, "x", targets.get(entry), seconds, theirs, result.settings)


def markdown(rows: Mapping[str, Iterable[Row]]) -> str:
    body = [_cells(work, row) for work, some in rows.items() for row in some]
    lines = [HEADINGS, ("---",) * len(HEADINGS), *body]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(work: str, row: Row) -> tuple[str, ...]:
    return (
        work,
        row.measure,
        "" if row.ours is None else _amount(row.ours, "s"),
        "" if row.theirs is None else _amount(row.theirs, "s"),
        _amount(row.value, row.unit),
        _bound(row.target, row.unit) if row.target else "",
        {True: "met", False: "**missed**", None: ""}[row.met],
        row.settings,
    )


def _bound(target: Target, unit: str) -> str:
    if target.most == inf:
        return f"at least {_amount(target.least, unit)}"
    return f"at most {_amount(target.most, unit)}"


def _amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1e-3:
        value, unit = value * 1e6, "us"
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{number}{unit}" if unit in ("x", "%") else f"{number} {unit}"
