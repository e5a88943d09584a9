"""A user's function or class, and how a slot calls it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any, ClassVar, cast

from hybridray.derive.builtin import BuiltIn, BuiltInExpander, expander_makers
from hybridray.engine.options import check_count, check_positive
from hybridray.engine.split_reader import SplitReader
from hybridray.errors import Invalid
from hybridray.errors.messages import brief
from hybridray.model.types import Derivation
from hybridray.planning.selection import Redo
from hybridray.user_code.digests.dependencies import Dependencies
from hybridray.user_code.digests.fingerprint import fingerprint, module_of

Returns = str | type | Mapping[str, str | type]


class Resident(ABC):
    """A function of hybridray's own that keeps state in the warehouse, as a workflow does."""

    modules: Sequence[str]  # the user's, that it has code from
    dependencies: str
    redo: Redo

    @abstractmethod
    def settled(self, reader: SplitReader) -> AbstractContextManager[None]:
        """Surrounds a task's calls."""


@dataclass(frozen=True)
class Extractor:
    expands: ClassVar[bool] = False  # whether it yields children

    function: Callable[..., Any]
    init: Mapping[str, Any] = field(default_factory=dict)
    batch_size: int | None = None
    returns: Returns | None = None
    version: str | int | None = None
    deterministic: bool = True
    prepare: Callable[..., Any] | None = None
    retries: int = 0
    rate: float | None = None
    concurrency: int | None = None

    def check(self, inputs: Sequence[str]) -> None:
        """Refuses now what would otherwise fail on every object."""
        function = self.function
        check_count("batch_size", self.batch_size, 1)
        check_count("retries", self.retries, 0)
        check_count("concurrency", self.concurrency, 1)
        check_positive("rate", self.rate, "calls a second")
        if not callable(function):
            raise Invalid(f"an extractor is a function or a class, not {function!r}")
        is_maker = any(function is each for each in expander_makers)
        if (is_maker or isinstance(function, BuiltInExpander)) and not self.expands:
            raise Invalid("this built-in yields children, so it is for `expand`")
        if is_maker:
            raise Invalid(f"call this built-in to give it its settings: hr.features.{function.__name__}()")
        if self.batch_size and isinstance(function, BuiltIn):
            raise Invalid("a built-in extractor takes one file at a time, so it has no batch_size")
        if (prepare := self.prepare) is not None:
            if not callable(prepare) or isinstance(prepare, type) or is_async(prepare):
                raise Invalid(f"prepare= takes a plain function of one object's inputs, not {brief(prepare)}")
            _check_call(prepare, f"prepare= cannot take the inputs {list(inputs)}", *inputs)
        if not isinstance(function, type):
            if self.init:
                raise Invalid("init= is for a class; give a function its settings with functools.partial")
            if prepare is None:
                _check_call(function, f"the function cannot take the inputs {list(inputs)}", *inputs)
            else:
                _check_call(function, "the function cannot take the one value that prepare= returns", None)
        elif not any("__call__" in vars(base) for base in function.__mro__):
            raise Invalid(f"the class {function.__name__} needs a __call__ method")
        else:
            _check_call(function, f"init= does not suit {function.__name__}", **self.init)

    @property
    def fingerprint(self) -> str:
        if self.version is not None:
            return f"version {self.version}"
        function = self.function
        own = function.version if isinstance(function, BuiltIn) else fingerprint(function, self.init)
        return own if self.prepare is None else f"{own} after {fingerprint(self.prepare, {})}"

    def fingerprint_among(self, stored: Sequence[str]) -> str:
        """Today's, unless a feature has the one that format version 1 gave this function."""
        is_plain = self.version is None and self.prepare is None and not isinstance(self.function, BuiltIn)
        if (today := self.fingerprint) in stored or not (stored and is_plain):
            return today
        former = fingerprint(self.function, self.init, as_in_version_1=True)
        return former if former in stored else today

    @property
    def dependencies(self) -> str:
        """The digest of what the fingerprint misses. A version stands for that too."""
        if isinstance(self.function, Resident):
            return self.function.dependencies
        return self._uses.digest if self._uses else ""

    def is_that_of(self, derivation: Derivation) -> bool:
        """A derivation with no second digest is taken on trust."""
        is_same = derivation.fingerprint == self.fingerprint_among([derivation.fingerprint])
        return is_same and derivation.dependencies in ("", self.dependencies)

    def watch(self) -> None:
        """Before calls outside a job, for `note_run` to compare with."""
        _ = self._uses

    def note_run(self) -> None:
        """After calls in the driver, so that what they did to the function's own state is no change."""
        if uses := vars(self).get("_uses"):
            uses.note_run()

    @property
    def mimes(self) -> tuple[str, ...]:
        """None if there is a `prepare`, which may make a picture of anything."""
        if isinstance(self.function, BuiltIn) and self.prepare is None:
            return tuple(sorted(self.function.mimes))
        return ()

    @property
    def is_async(self) -> bool:
        return is_async(self.function)

    @property
    def modules(self) -> Sequence[str]:
        if isinstance(self.function, Resident):
            return self.function.modules
        return list(dict.fromkeys(filter(None, map(module_of, self._functions))))

    @property
    def redo(self) -> Redo | None:
        return self.function.redo if isinstance(self.function, Resident) else None

    def settled(self, reader: SplitReader) -> AbstractContextManager[None]:
        return self.function.settled(reader) if isinstance(self.function, Resident) else nullcontext()

    @cached_property
    def call(self) -> Callable[..., Any]:
        """A class is built on first use, so once in each worker."""
        if not isinstance(self.function, type):
            return self.function
        if not self.is_async:
            return cast(Callable[..., Any], self.function(**self.init))
        from hybridray.derive import event_loop  # asyncio is slow to import

        return cast(Callable[..., Any], event_loop.call(partial(self.function, **self.init)))

    @property
    def draws_anew(self) -> bool:
        """Whether seeded generators are to differ between workers. A workflow's user had no say."""
        return not self.deterministic and not isinstance(self.function, Resident)

    def of_one(self, *inputs: Any) -> Any:
        """The result for one object, outside any job."""
        arguments = inputs if self.prepare is None else (self.prepare(*inputs),)
        result = self.call(*([[each] for each in arguments] if self.batch_size else arguments))
        if self.is_async:
            from hybridray.derive import event_loop

            result = event_loop.submit(result).result()
        return one_each(result, 1)[0] if self.batch_size else result

    @property
    def _functions(self) -> list[Callable[..., Any]]:
        """Those that the user wrote."""
        every = self.function, self.prepare
        return [each for each in every if each is not None and not isinstance(each, BuiltIn)]

    @cached_property
    def _uses(self) -> Dependencies | None:
        if self.version is not None or not self._functions:
            return None
        uses = Dependencies(*self._functions, **self.init)
        uses.warn_of_unhashable("the function")
        return uses

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


def is_async(function: object) -> bool:
    while isinstance(function, partial):
        function = function.func
    cls = function if isinstance(function, type) else type(function)
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(cls.__call__)


def one_each(returned: Any, count: int) -> list[Any]:
    """A batch function gives a value for each object, or a dict with such a list for each field."""
    if isinstance(returned, Mapping):
        columns = [one_each(column, count) for column in returned.values()]
        return [{key: column[n] for key, column in zip(returned, columns, strict=True)} for n in range(count)]
    # A set has no order, a file would give its lines, and a table the names of its columns.
    if (
        isinstance(returned, str | bytes | Set)
        or hasattr(returned, "read")
        or hasattr(returned, "columns")
        or not hasattr(returned, "__iter__")
    ):
        raise Invalid(
            f"a batch function returns a list of results, or a dict of lists, not {type(returned).__name__}"
        )
    if len(found := list(returned)) != count:
        raise Invalid(f"the batch function returned {len(found)} results for {count} objects")
    return found


def _check_call(function: Callable[..., Any], problem: str, /, *args: object, **keywords: object) -> None:
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (ValueError, TypeError):  # many functions written in C have none
        return
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        raise Invalid(f"{problem}: {error}") from None
