"""`extract` and `extract_all`, from start to reports."""

import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from math import ceil

from hybridray.derive import definitions
from hybridray.derive.extract_options import ExtractOptions
from hybridray.derive.output import Output
from hybridray.derive.preparing import threads_wanted
from hybridray.derive.refreshing.recording import recipes_of
from hybridray.derive.refreshing.remembered import remember
from hybridray.derive.stage import ExtractStage
from hybridray.derive.standing import Standing
from hybridray.derive.task import Extraction
from hybridray.engine import history, outages
from hybridray.engine.driver import Driver
from hybridray.engine.reports import ExtractReport
from hybridray.engine.signals import sigterm_as_ctrl_c
from hybridray.engine.slots import SLOTS_TO_COME, Slots
from hybridray.engine.split_feed import SplitFeed
from hybridray.errors import HybridRayError, JobFailed, Unavailable
from hybridray.model import cells, derived
from hybridray.model.types import DataType
from hybridray.objects.storage import Storage
from hybridray.objects.write.collection_writers import lease_for_slots
from hybridray.planning import costs
from hybridray.planning.last_run import Ending, LastRun
from hybridray.planning.planner import Request, window_if_idle
from hybridray.planning.roster import RosterBlock
from hybridray.planning.selection import Census, Selection, add_up
from hybridray.planning.stale_inputs import StaleInputs, derived_among
from hybridray.progress import Progress, counted


@dataclass(frozen=True)
class Extract:
    storage: Storage
    selection: Selection
    options: ExtractOptions

    @sigterm_as_ctrl_c()
    def run(self, open_slots: Callable[[Progress], Slots], ready: bool) -> dict[str, ExtractReport]:
        """Unless the slots are `ready`, they are opened only once there is work for them."""
        began, started, by_name = time.monotonic(), cells.now(), self.options.extractors
        for extractor in by_name.values():
            extractor.check(self.selection.inputs)
        data_type = self._defined()
        with self.options.limits() as limits:
            outputs = {
                name: Output(
                    name, derived.derivation_of(data_type, name).stamps[0], extractor, limits.get(name)
                )
                for name, extractor in by_name.items()
            }
            run = self._run_of(data_type, outputs, started)
            try:
                with closing(run.last):
                    if ready or not run.is_idle():
                        run.on_slots(open_slots)
            except JobFailed:
                run.tell_of_unchanged()
                raise
        return run.reports(time.monotonic() - began)

    def _defined(self) -> DataType:
        selection, options = self.selection, self.options
        data_type = definitions.define(
            self.storage,
            selection.data_type.name,
            options.extractors,
            selection.inputs,
            options.if_changed,
            recipes_of(options, selection.data_type, selection.filter),
        )
        loaded = options.rerun.loaded if options.rerun else ()
        given = {name: each for name, each in options.extractors.items() if name not in loaded}
        remember(self.storage.known_catalogue(), data_type, given)
        return data_type

    def _run_of(self, data_type: DataType, outputs: dict[str, Output], started: int) -> "JobRun":
        return JobRun(self, data_type, outputs, started)


class JobRun:
    verb = "extract"

    def __init__(
        self,
        extract: Extract,
        data_type: DataType,
        outputs: dict[str, Output],
        started: int,
        work: Callable[..., Extraction] = Extraction,
    ) -> None:
        self._storage, self._options, self._collection = extract.storage, extract.options.job, data_type.name
        fingerprints = [derived.derivation_of(data_type, name).fingerprint for name in outputs]
        self._job = work(
            data_type.name,
            extract.selection.inputs,
            extract.selection.filter,
            outputs,
            costs.function_key(" and ".join(sorted(fingerprints))),
            b"",
            started,
            extract.options.retry_errors,
            extract.options.force,
            extract.options.job.timeout,
            threads_wanted(extract.options.job),
            outages.OUTAGE_SECONDS,
        )
        goals = tuple(map(self._job.goal, outputs))
        stale_inputs = StaleInputs.of(data_type, extract.selection.inputs)
        selection = replace(extract.selection, data_type=data_type, goals=goals, stale_inputs=stale_inputs)
        self.last = LastRun(extract.storage, selection)
        self._rerun = extract.options.rerun
        self._standings = {name: Standing() for name in outputs}
        self._progress = Progress(", ".join(outputs), "objects", extract.options.job.progress)

    def is_idle(self) -> bool:
        if window := window_if_idle(self._storage, self.last.selection):
            add_up(window.censuses, self.last.censuses)
            self._count(window.censuses)
            self._leave_record(window.roster)
        return bool(window)

    def on_slots(self, open_slots: Callable[[Progress], Slots]) -> None:
        with (
            lease_for_slots(self._storage.metastore, self.last.selection.data_type.stored_name) as lease,
            self._progress,
            closing(open_slots(self._progress)) as slots,
        ):
            self._work(slots, replace(self._job, lease=lease, is_recorded=self.last.is_recording))

    def _work(self, slots: Slots, job: Extraction) -> None:
        options, (nodes, count) = self._options, slots.size()
        count = count or SLOTS_TO_COME
        request = Request(self.last.selection, options.strategy, count, options.splits, job.cost_key, nodes)
        feed = SplitFeed(slots, request, self._progress, ExtractStage.aftermath)
        add_up(feed.censuses, self.last.censuses)
        for standing, census in zip(self._standings.values(), feed.censuses, strict=True):
            standing.report.nodes = nodes
            # Objects that are tried again are likely to fail again, and say nothing of the function.
            standing.proven = job.retry_errors and census.up_to_date > 0
        if not feed.objects:
            self._count(feed.censuses)
            self._leave_record(feed.roster)
            return
        feed.announce()
        least = 0 if options.splits else min(job.least_objects, ceil(feed.objects / count))
        stage = ExtractStage(self._storage, slots, job, feed, self._standings, least, self.last)
        with self._recording(stage):
            try:
                stage.run(Driver(slots, self._progress))
            finally:
                self._count(feed.censuses)
            self._conclude()
        self._leave_record(feed.roster, job.lease, stage.commits)

    def _finish(self) -> bool:
        """What is left to do once the slots are done. Returns whether all of that was done."""
        return True

    def _leave_record(self, roster: list[RosterBlock] | None, lease: bytes = b"", commits: int = 0) -> None:
        if not self._finish():
            return
        reports = [standing.report for standing in self._standings.values()]
        if any(report.stale_input for report in reports):  # a record would take those for not applicable
            return
        accounted = [report.computed + report.up_to_date + report.failed for report in reports]
        failed = [id for each in self._standings.values() for id in each.failed | each.report.errors]
        self.last.record(Ending(roster, accounted, failed, lease, commits))

    @contextmanager
    def _recording(self, stage: ExtractStage) -> Iterator[None]:
        job, reports = self._job, {name: each.report for name, each in self._standings.items()}
        title = f"{self.verb} {', '.join(reports)}"
        summary = history.RunSummary(self._collection, title, self._options.strategy, job.started)
        with history.recording(self._storage.metastore, summary, detail := history.RunDetail(stage.runs)):
            try:
                yield
            finally:
                for report in reports.values():
                    report.splits = list(stage.runs)
                    report.nodes = max(report.nodes, len({split.node for split in stage.runs}))
                detail.errors = {
                    id: self._of(name, cause)
                    for name, each in self._standings.items()
                    for id, cause in (each.failed | each.report.errors).items()
                }
                summary.counts = _counts(list(reports.values()))
                with suppress(Unavailable):
                    costs.update(self._storage, stage.timings)

    def _conclude(self) -> None:
        for name, standing in self._standings.items():
            if standing.fatal:
                continue
            report = standing.report
            if standing.traceback and (self._options.in_process or not report.computed + report.up_to_date):
                self._progress.say(self._of(name, standing.traceback))
            if standing.failed:
                failed = counted(len(standing.failed), "object")
                self._progress.say(self._of(name, f"{failed} failed; {self._how_to_list_errors(name)}"))
        if self._rerun:
            for name, standing in self._standings.items():
                if standing.fatal:
                    self._rerun.give_up(name, standing.fatal)
        elif causes := [self._of(name, each.fatal) for name, each in self._standings.items() if each.fatal]:
            if done := [name for name, each in self._standings.items() if not each.fatal]:
                causes.append(f"The job finished {', '.join(done)}.")
            raise JobFailed("\n".join(causes))

    def reports(self, seconds: float) -> dict[str, ExtractReport]:
        for name, standing in self._standings.items():
            report = standing.report
            if not (
                report.failed or report.computed or standing.fatal
            ):  # a function that has met no object is not at fault
                definitions.adopt_if_free(
                    self._storage, self._collection, name, self._job.outputs[name].stamp
                )
            report.errors, report.seconds = dict(sorted(report.errors.items())), seconds
        self.tell_of_unchanged()
        return {name: standing.report for name, standing in self._standings.items()}

    def tell_of_unchanged(self) -> None:
        for name in (name for name, standing in self._standings.items() if not standing.report.computed):
            with suppress(HybridRayError):
                data_type = self._storage.data_type(self._collection)
                if name in data_type.candidates and name in data_type.features:
                    message = "nothing was computed, so the earlier function's results stay"
                    self._progress.say(self._of(name, message))

    def _count(self, censuses: Sequence[Census]) -> None:
        """The objects that no slot is given."""
        for (name, standing), census in zip(self._standings.items(), censuses, strict=True):
            standing.count(census)
            if census.stale_input and not self._rerun:
                self._progress.say(self._of(name, self._of_stale_inputs(census.stale_input)))
            if census.errors and not self._rerun:
                earlier = f"{counted(len(census.errors), 'object')} failed in an earlier run"
                remedy = "to try again, give retry_errors=True or --retry-errors"
                self._progress.say(self._of(name, f"{earlier}; {remedy}"))

    def _how_to_list_errors(self, name: str) -> str:
        command = ["hybridray", "errors", str(self._storage.location.folder), self._collection, name]
        return f"to see why, run: {shlex.join(command)}"

    def _of_stale_inputs(self, count: int) -> str:
        inputs = " and ".join(derived_among(self.last.selection.data_type, self._job.inputs))
        stale = f"{counted(count, 'object')} {'has' if count == 1 else 'have'} a stale input"
        return f"{stale}; to compute {inputs} first, run `refresh`"

    def _of(self, name: str, message: str) -> str:
        return f"{name}: {message}" if len(self._standings) > 1 else message


def _counts(reports: Sequence[ExtractReport]) -> dict[str, int]:
    return {
        label: sum(getattr(report, label.replace(" ", "_")) for report in reports)
        for label in ("computed", "up to date", "not applicable", "stale input", "failed")
    }
