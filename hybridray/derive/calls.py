"""Calling an output's function: gathering batches, and deciding what is tried again."""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from random import Random
from typing import Any, NamedTuple

from hybridray.derive.builtin import BuiltIn
from hybridray.derive.copies import Copy
from hybridray.derive.function import one_each
from hybridray.derive.inputs import Item, afresh
from hybridray.derive.output import Recorder, traceback_of
from hybridray.engine.split_reader import SplitReader
from hybridray.engine.work import Slot
from hybridray.errors import Corrupt
from hybridray.user_code.exceptions import cause_of, raise_if_told_to_stop

FIRST_PAUSE = 0.5  # seconds, before a retry
LONGEST_PAUSE = 30.0
OBJECTS_TO_COLLECT = 100_000  # new ones that start the garbage collector, while a class is built


class Recalled(Exception):
    """The driver wants the rest of the split back."""


class Call(NamedTuple):
    items: list[Item]
    tries: int = 0  # so far

    @property
    def ids(self) -> list[bytes]:
        return [subject[0] for subject, _, _ in self.items]

    @property
    def pause(self) -> float:
        """It is random, so that calls which were refused together do not return together."""
        if not self.tries:
            return 0.0
        return min(LONGEST_PAUSE, FIRST_PAUSE * 2.0 ** min(self.tries - 1, 16)) * Random().uniform(0.5, 1)


class _Unprepared(tuple[BaseException]):
    """In place of the arguments, why `prepare` gave none."""


def unprepared(item: Item, error: BaseException) -> Item:
    return item[0], _Unprepared([error]), item[2]


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """A model's imports leave little garbage, and looking for it is a sixth of the time that torch's take."""
    usual = gc.get_threshold()
    gc.set_threshold(*(raised := (usual[0] and max(usual[0], OBJECTS_TO_COLLECT), *usual[1:])))
    try:
        yield
    finally:
        if gc.get_threshold() == raised:  # or else the class has chosen its own
            gc.set_threshold(*usual)


class Calls:
    """One at a time, in the task's own thread."""

    def __init__(self, recorder: Recorder, slot: Slot, reader: SplitReader, inputs: Sequence[str]) -> None:
        self.recorder = recorder
        self.name = recorder.output.name
        self._extractor = recorder.output.extractor
        self.prepares = self._extractor.prepare is not None
        self._slot = slot
        self._board = slot.board
        self._reader = reader
        self._inputs = inputs
        self._function: Callable[..., Any] = self._extractor.function
        self._batch: list[Item] = []

    def build(self, is_timed: bool) -> None:
        try:
            if is_timed and isinstance(self._extractor.function, BuiltIn):
                self._extractor.function.load()  # or each call would start compiling, and be cut off
            with nullcontext() if self._slot.is_driver else _seldom_collecting():
                self._function = self._extractor.call
        except BaseException as error:
            raise_if_told_to_stop(error)
            self.recorder.end(f"the extractor could not be built: {cause_of(error)}\n{traceback_of(error)}")

    def prepared(self, item: Item) -> Item:
        """In any thread."""
        subject, arguments, page = item
        if (prepare := self._extractor.prepare) is None or not subject[2] or self.recorder.has_ended:
            return item
        try:
            return subject, (prepare(*arguments),), page
        except BaseException as error:
            return unprepared(item, error)

    def take(self, item: Item) -> None:
        if item[0][2] and not self.recorder.has_ended:
            self._batch.append(item)
            if len(self._batch) == (self._extractor.batch_size or 1):
                self.flush()

    def take_copies(self, copies: list[Copy]) -> None:
        for subject, value in copies:
            self.recorder.succeed(subject, value)

    def flush(self) -> None:
        batch, self._batch = self._batch, []
        if batch and not self.recorder.has_ended:
            self._start(batch)

    def wait(self) -> None:
        """For the calls that have not ended, and their retries."""

    def stop(self) -> None:
        """Starts no more calls."""

    def close(self) -> None:
        """Once stopped. Calls that still run get a moment to end."""

    def _ready(self, items: list[Item], tries: int = 0) -> list[Call]:
        """A call on those that were prepared, if any were. The others fail."""
        ready = []
        for item in items:
            if isinstance(item[1], _Unprepared):
                self._raise_unless_to_blame(item[1][0])
                self.recorder.fail(item[0], item[1][0])
            else:
                ready.append(item)
        return [Call(ready, tries)] if ready else []

    def _arguments(self, call: Call) -> Sequence[Any]:
        if not self._extractor.batch_size:
            return call.items[0][1]
        return list(map(list, zip(*(arguments for _, arguments, _ in call.items), strict=True)))

    def _returned(self, call: Call, returned: Any) -> list[Call]:
        """Records the results, and gives the calls that are to follow."""
        try:
            values = one_each(returned, len(call.items)) if self._extractor.batch_size else [returned]
        except Exception as error:
            return self._raised(call, error)
        failed = []
        for item, value in zip(call.items, values, strict=True):
            # A batch may give an exception for one object, as `asyncio.gather` can, and spare the others.
            cause = self._reader.outage if item[0][0] in self._reader.cut_off else value
            if isinstance(cause, BaseException):
                failed.append((Call([item], call.tries), cause))
            else:
                self.recorder.succeed(item[0], value)
        return [again for single, cause in failed for again in self._raised(single, cause)]

    def _raised(self, call: Call, error: BaseException) -> list[Call]:
        self._raise_unless_to_blame(error)
        if len(call.items) > 1:  # it is not known which of them are guilty
            return [Call([item]) for item in call.items]
        if call.tries < (self._extractor.retries or 0) and not isinstance(error, Corrupt):
            return [Call(call.items, call.tries + 1)]
        self.recorder.fail(call.items[0][0], error)
        return []

    def _raise_unless_to_blame(self, error: BaseException) -> None:
        raise_if_told_to_stop(error)
        self._slot.raise_if_exhausted(error)
        if self._reader.outage:
            raise self._reader.outage

    def _anew(self, call: Call) -> list[Item]:
        return [self.prepared(afresh(item, self._inputs)) for item in call.items]

    def _start(self, items: list[Item]) -> None:
        for call in self._ready(items):
            self._try_again(self._make(call))

    def _try_again(self, calls: list[Call]) -> None:
        waiting = deque(calls)
        while waiting and not self.recorder.has_ended:
            time.sleep((call := waiting.popleft()).pause)
            self.begin(call.ids)
            items = self._anew(call)
            self._board.rest()
            for ready in self._ready(items, call.tries):
                waiting += self._make(ready)

    def _make(self, call: Call) -> list[Call]:
        self.begin(call.ids)
        try:
            returned = self._call(self._arguments(call))
        except BaseException as error:  # a panic in a Rust library is no `Exception`
            return self._raised(call, error)
        return self._returned(call, returned)

    def _call(self, arguments: Sequence[Any]) -> Any:
        try:
            return self._function(*arguments)
        finally:
            self._board.rest()

    def begin(self, ids: list[bytes]) -> None:
        """Tells the driver what the task waits for."""
        if not self._board.begin(self.name, ids):
            raise Recalled


class SingleCalls(Calls):
    """The usual case, with no batch, `prepare` or rate, spelled out since it runs for every object."""

    def take(self, item: Item) -> None:
        subject, arguments, _ = item
        if not subject[2] or self.recorder.has_ended:
            return
        if not self._board.begin(self.name, subject[0]):
            raise Recalled
        try:
            value = self._function(*arguments)
            self._board.rest()
        except BaseException as error:
            self._board.rest()
            again = self._raised(Call([item]), error)
        else:
            self.recorder.succeed(subject, value)
            return
        self._try_again(again)
