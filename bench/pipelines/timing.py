"""An engine's runs of one pipeline, in a process of the benchmark's own."""

import os
import shutil
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from random import Random
from statistics import median

from bench.harness import Options
from bench.pipelines.answers import Answers, is_updated, share_alike, stored
from bench.pipelines.catalogue import Pipeline
from bench.pipelines.programs import Program
from bench.trial import Disagreement

UPDATING = ("hybridray", "pixeltable")  # the others' programs do everything again
WARM_UP_FILES, KILLED_AT = 1, 0.9
REPLACEMENTS = 1_000_000  # their first seed


@dataclass
class Runs:
    firsts: list[float]
    answers: Answers
    updates: list[float] = field(default_factory=list)
    idle: float | None = None  # a run with nothing to do
    after_kill: float | None = None
    kept_share: float | None = None  # of the results, at the kill

    @property
    def first(self) -> float:
        return median(self.firsts)


def prepare(pipeline: Pipeline) -> None:
    """Downloads what is missing, so that no timed run asks the hub anything."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for repository, names in pipeline.models.items():
        for name in names:
            if not try_to_load_from_cache(repository, name):
                hf_hub_download(repository, name)


def measure(program: Program, options: Options, scratch: Path) -> Runs:
    pipeline, engine, count = program.pipeline, program.engine, _count(program.pipeline, options)
    source, store = _folder(pipeline, options, scratch / "source", count), _store(program, scratch, "first")
    few = _folder(pipeline, options, scratch / "few", WARM_UP_FILES)
    _as_in_a_shell(options.data, scratch)
    program.run(few, _store(program, scratch, "warm_up"))
    runs = Runs([program.run(source, store)], stored(engine, pipeline, store))
    if engine == "hybridray":
        killed = _store(program, scratch, "killed")
        kept = program.kill_at(ceil(KILLED_AT * len(runs.answers)), source, killed)
        runs.kept_share, runs.after_kill = kept / len(runs.answers), program.run(source, killed)
        if share_alike(runs.answers, stored(engine, pipeline, killed)) < 0.99:
            raise Disagreement(f"the results of {pipeline.name} differ after a kill")
    if engine in UPDATING:
        random, seeds = Random(0), iter(range(REPLACEMENTS, 2 * REPLACEMENTS))
        (replaced := scratch / "replaced").mkdir()
        for _ in range(options.repeat):
            for number in random.sample(range(count), ceil(count / 100)):
                pipeline.copy(next(seeds), options.data, file := source / f"{number}{pipeline.suffix}")
                shutil.copy(file, replaced)
            runs.updates.append(program.run(source, store))
        runs.idle = program.run(source, store)
        program.run(replaced, fresh := _store(program, scratch, "fresh"))
        if not is_updated(runs.answers, stored(engine, pipeline, store), stored(engine, pipeline, fresh)):
            raise Disagreement(f"{engine}'s updated results for {pipeline.name} are not those of a fresh run")
    return runs


def first_run(program: Program, options: Options, scratch: Path) -> float:
    """One more, into a new store."""
    _as_in_a_shell(options.data, scratch)
    source = _folder(program.pipeline, options, scratch / "source", _count(program.pipeline, options))
    return program.run(source, _store(program, scratch, "again"))


def _count(pipeline: Pipeline, options: Options) -> int:
    return max(1, round(pipeline.count * options.scale))


def _folder(pipeline: Pipeline, options: Options, path: Path, count: int) -> Path:
    path.mkdir()
    for seed in range(count):
        pipeline.copy(seed, options.data, path / f"{seed}{pipeline.suffix}")
    return path


def _store(program: Program, scratch: Path, name: str) -> str:
    return f"{scratch.name}_{name}" if program.engine == "pixeltable" else str(scratch / f"{name}.store")


def _as_in_a_shell(data: Path, scratch: Path) -> None:
    """With no Ray named, and with the bytecode that an installed package has: the warm-up writes it."""
    del os.environ["RAY_ADDRESS"]
    os.environ.update(
        HF_HUB_OFFLINE="1",
        PYTHONDONTWRITEBYTECODE="",
        PYTHONPYCACHEPREFIX=str(data / "pipelines" / "bytecode"),
        PIXELTABLE_HOME=str(scratch.parent / "pixeltable"),
    )
