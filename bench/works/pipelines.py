"""The steps of four examples that every engine can do, as whole programs, from their start to their exit.

Times are medians, but for the first runs of the two slower peers. Daft and Ray Data can skip the rows
of a checkpoint but do not notice a changed file, so their first run stands for their update. Pixeltable's
server is already running. No engine copies the files. A peer's lines include cutting files as hybridray does.
BENCH_PIPELINES=video,sound chooses among the pipelines.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median
from string import Template
from tempfile import TemporaryDirectory
from typing import Any

from bench.harness import Harness
from bench.pipelines.answers import share_alike, share_by_guessing
from bench.pipelines.catalogue import PIPELINES, Pipeline
from bench.pipelines.programs import Program
from bench.pipelines.timing import Runs
from bench.process import Failed, call
from bench.stores.servers import RealServers
from bench.table import Row, Target
from bench.trial import Disagreement

OURS, ENGINES = "hybridray", ("hybridray", "daft", "ray_data", "pixeltable")
LATEST_KILL = 0.93  # a later one leaves too little to do to be held to the target


def run(harness: Harness) -> Iterator[Row]:
    names = os.environ.get("BENCH_PIPELINES", ",".join(PIPELINES)).split(",")
    if not set(names) <= PIPELINES.keys():
        raise Failed(f"BENCH_PIPELINES takes any of {', '.join(PIPELINES)}")
    os.environ["HF_HUB_CACHE"] = str(harness.options.data / "models")
    with RealServers() as servers:
        engines = list(filter(harness.wants, ENGINES))
        if "pixeltable" in engines and servers.start(["postgresql"], "Pixeltable"):
            url = Template(servers.urls["postgresql"]).substitute(os.environ)
            os.environ["PIXELTABLE_DB_CONNECT_STR"] = url
        elif "pixeltable" in engines:
            engines.remove("pixeltable")
        for name in names if engines else ():
            call("bench.pipelines.timing:prepare", pipeline := PIPELINES[name])
            yield from rows(pipeline, _race(harness, pipeline, engines))


def _race(harness: Harness, pipeline: Pipeline, engines: list[str]) -> dict[str, Runs]:
    """hybridray and the fastest peer repeat their first runs in turns, since the machine's speed drifts."""
    runs: dict[str, Runs] = {each: _timed(harness, "measure", Program(each, pipeline)) for each in engines}
    closest = sorted(runs, key=lambda engine: (engine != OURS, runs[engine].first))[:2]
    for engine in closest * (harness.options.repeat - 1):
        runs[engine].firsts.append(_timed(harness, "first_run", Program(engine, pipeline)))
    for engine, theirs in runs.items():
        title = f"{pipeline.name} on {engine}"
        figures = {name: value for name, value in vars(theirs).items() if not name.endswith("answers")}
        print(f"{title}: {figures}", file=sys.stderr)
        harness.measurements.append({"function": title, "results": len(theirs.answers), **figures})
    return runs


def _timed(harness: Harness, function: str, program: Program) -> Any:
    print(f"{program.pipeline.name} on {program.engine}", file=sys.stderr)
    with TemporaryDirectory(dir=harness.kept) as scratch:
        return call(f"bench.pipelines.timing:{function}", program, harness.options, Path(scratch))


def rows(pipeline: Pipeline, runs: Mapping[str, Runs]) -> Iterator[Row]:
    name, ours = pipeline.name, runs.get(OURS)
    for engine, theirs in runs.items():
        if ours and engine != OURS:
            yield from _compared(pipeline, engine, ours, theirs)
        elif not ours or len(runs) == 1:
            yield Row(f"{name}: {engine}'s first run", theirs.first, "s")
            if theirs.updates:
                yield Row(f"{name}: {engine}'s update", median(theirs.updates), "s")
    if ours and ours.after_kill and ours.idle:
        share, measure = 100 * ours.after_kill / ours.first, f"after a kill at {ours.kept_share:.0%}"
        yield Row(
            f"{name}: time {measure}",
            share,
            "%",
            Target(most=15) if ours.kept_share <= LATEST_KILL else None,
            ours.after_kill,
            ours.first,
            "the first run",
        )
        yield Row(f"{name}: time with nothing changed", ours.idle, "s")
    for engine in runs:
        yield Row(f"{name}: {engine}'s program", Program(engine, pipeline).lines(), "lines")


def _compared(pipeline: Pipeline, engine: str, ours: Runs, theirs: Runs) -> Iterator[Row]:
    name, alike = pipeline.name, share_alike(ours.answers, theirs.answers)
    if alike < max(pipeline.least_alike, (1 + share_by_guessing(ours.answers)) / 2):
        raise Disagreement(f"only {alike:.1%} of {engine}'s results for {name} are the same as ours")
    yield Row(f"{name}: results that are {engine}'s too", 100 * alike, "%")
    yield Row(
        f"{name}: first run over {engine}",
        theirs.first / ours.first,
        "x",
        Target(least=1),
        ours.first,
        theirs.first,
    )
    update, other = median(ours.updates), median(theirs.updates or [theirs.first])
    target, settings = (Target(least=2), "") if theirs.updates else (Target(least=20), "it runs again")
    yield Row(f"{name}: update over {engine}", other / update, "x", target, update, other, settings)
