"""A slot's part of the reduce phase: merging one share of every run, and calling the reducer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hybridray.errors import JobFailed
from hybridray.jobs.slots import Slot
from hybridray.mapreduce.recipe import FAN_IN
from hybridray.mapreduce.runs import Run, Share
from hybridray.mapreduce.shuffle import READ_BYTES, InputLost
from hybridray.mapreduce.tasks import Attempt, Outcome, Setup


@dataclass(frozen=True, eq=False)
class ReduceTask:
    place: tuple[int, ...]
    share: Share
    runs: list[Run]


@dataclass(frozen=True)
class Reducing:
    setup: Setup

    @property
    def modules(self) -> Sequence[str]:
        return self.setup.recipe.modules

    def __call__(self, slot: Slot, task: ReduceTask) -> Outcome:
        """A reducer that loses its input ends at once, and frees its slot for the maps to run again."""
        attempt = None
        try:
            with Attempt.begun(self.setup, slot) as attempt:
                self._reduce(attempt, task)
        except (InputLost, JobFailed):
            if not attempt or not attempt.reader.lost:
                raise
            return Outcome(traffic=attempt.outcome.traffic, lost=attempt.reader.lost)
        return attempt.outcome

    def _reduce(self, attempt: Attempt, task: ReduceTask) -> None:
        form, runs = attempt.form, task.runs

        def merged(runs: list[Run]) -> Iterator[Any]:
            ahead = min(READ_BYTES, self.setup.recipe.buffer // 2 // max(1, len(runs)))
            return form.merge([(run, attempt.reader.blocks(run, ahead)) for run in runs], task.share)

        while len(runs) > FAN_IN:
            file, longer = attempt.scratch_file(), list[Run]()
            while len(runs) > 1 and (excess := len(longer) + len(runs) - FAN_IN) > 0:
                count = min(FAN_IN, excess + 1)
                longer.append(file.write(form.pack(merged(runs[:count]))))
                runs = runs[count:]
            runs = longer + runs
        sink = attempt.results()
        form.reduce(merged(runs), sink.add)
        if attempt.reader.lost:
            raise attempt.reader.lost
        attempt.outcome.written, attempt.outcome.results = sink.finish(), sink.count
