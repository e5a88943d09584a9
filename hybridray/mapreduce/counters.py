"""Counters that a job's functions add to. Only those of accepted attempts reach the report."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import index

from hybridray.errors import WrongType

_current: ContextVar[Counter[str] | None] = ContextVar("counters", default=None)


def count(name: str, amount: int = 1) -> None:
    """Adds to `result.report.counters[name]`. Outside a job it does nothing."""
    if not isinstance(name, str):
        raise WrongType(f"a counter's name is a string, not {name!r}")
    if (counters := _current.get()) is not None:
        counters[str(name)] += index(amount)


@contextmanager
def counting() -> Iterator[Counter[str]]:
    token = _current.set(counters := Counter[str]())
    try:
        yield counters
    finally:
        _current.reset(token)
