"""Noticing that a workflow's stages or their parameters have changed.

Stored editions are named by the key that `_Thorough` gives, so it must never change. `Dependencies`
sees what it misses.
"""

import logging
import pickle
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest, xxh3_128

from hybridray.objects.tickets import Ticket
from hybridray.user_code.digests.dependencies import Dependencies
from hybridray.user_code.digests.fingerprint import Describer, module_of
from hybridray.user_code.digests.syntax_trees import within

_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())

log = logging.getLogger("hybridray.similarity")


def fingerprint(value: object) -> str:
    return _Thorough(value).digest(value)


class Fingerprint(NamedTuple):
    key: str
    dependencies: str  # empty with a version


class Watch:
    """The stages' fingerprint, checked for every run, since a variable that they read may have changed."""

    def __init__(self, name: str, stages: Sequence[Callable[..., Any]], version: str | int | None) -> None:
        self._name, self._stages = name, stages
        self._uses = Dependencies(*stages) if version is None else None
        self._last_key = self._key() if self._uses else f"version {version}"
        self._current = Fingerprint(self._last_key, self._uses.digest if self._uses else "")
        if self._uses:
            self._uses.warn_of_unhashable(f"the workflow {name}")

    def current(self) -> Fingerprint:
        # The key still sees the plain attributes of an object that cannot be hashed.
        if self._uses and (
            not self._uses.hold() or (self._uses.unhashable and self._key() != self._last_key)
        ):
            log.warning("workflow %r: a value that its stages use has changed", self._name)
            self._uses, self._last_key = Dependencies(*self._stages), self._key()
            self._current = Fingerprint(self._last_key, self._uses.digest)
        return self._current

    @contextmanager
    def running(self) -> Iterator[None]:
        """What stages do to their own objects, as by fitting a model in place, is no change of parameter."""
        try:
            yield
        finally:
            if self._uses:
                self._uses.note_run()
                self._last_key = self._key() if self._uses.unhashable else self._last_key

    def _key(self) -> str:
        return xxh3_64_hexdigest(" ".join(map(fingerprint, self._stages)).encode())


class _Thorough(Describer):
    """Also follows every module that is not an installed package's, and looks into libraries' objects."""

    def __init__(self, value: object) -> None:
        super().__init__(module_of(value), as_in_version_1=True)
        self._attributes: tuple[str, ...] = ()  # that the function being described may read of a module

    def follows(self, module: str | None) -> bool:
        if not module or module.partition(".")[0] == "hybridray":
            return False
        return super().follows(module) or _is_users(getattr(sys.modules.get(module), "__file__", None))

    def describe(self, value: Any) -> str:
        if not isinstance(value, ModuleType):
            return super().describe(value)
        if not self.follows(value.__name__):
            return value.__name__
        read = {name: vars(value)[name] for name in self._attributes if name in vars(value)}
        if (visit := hash((value.__name__, self._attributes))) in self.seen:
            return value.__name__
        self.seen[visit] = value
        return value.__name__ + self._members(read, "")

    def foreign(self, value: Any) -> str:
        """The pickle is only hashed, never kept or read."""
        digest = xxh3_128()
        try:
            _Pickler(digest.update, self.describe).dump(value)
        except Exception:  # it holds a lock, a file or a connection
            members = getattr(value, "__dict__", {}).items()
            plain = {name: each for name, each in members if isinstance(each, str | int | float)}
            return super().foreign(value) + self._members(plain, ".")
        return super().foreign(value) + digest.hexdigest()

    def _function(self, function: FunctionType) -> str:
        outer, self._attributes = self._attributes, _names_in(function.__code__)
        described, self._attributes = super()._function(function), outer
        return described


class _Pickler(pickle.Pickler):
    def __init__(self, write: Callable[[bytes], object], describe: Callable[[object], str]) -> None:
        super().__init__(SimpleNamespace(write=write), protocol=4)
        self._describe = describe

    def persistent_id(self, value: Any) -> str | None:
        """Pickled, a function would be only its name, and a set would be in another order in each process."""
        if isinstance(value, Ticket):
            raise TypeError("it differs with each opening of a warehouse")
        return self._describe(value) if isinstance(value, FunctionType | set | frozenset) else None


@lru_cache(maxsize=1024)
def _is_users(file: str | None) -> bool:
    return file is not None and not file.startswith(_INSTALLED)


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[str, ...]:
    return tuple(sorted({name for inner in within(code) for name in inner.co_names}))
