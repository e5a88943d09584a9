"""The user's modules in a worker: imported afresh for each job, then given the driver's code and values."""

import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from hybridray.errors import JobFailed
from hybridray.user_code.digests.fingerprint import closure_of
from hybridray.user_code.exceptions import cause_of
from hybridray.user_code.members import attributes_of
from hybridray.user_code.modules import file_of, is_users_file
from hybridray.user_code.shipping.module_texts import ModuleText, TextFinder

_ABSENT = object()

_installed = {"__main__"}  # the names of modules that stay in place, so that a task need not look at them
_imported: dict[tuple[str, str], tuple[float, ModuleType]] = {}  # by name and file, with the file's time


class Outline(NamedTuple):
    """A module of the driver's."""

    attributes: Mapping[str, Any]  # such as `__file__`
    runs: bool  # whether a worker imports it, for what that does to libraries and what cannot be pickled
    names: frozenset[str]  # of its variables


class ImportedValue(NamedTuple):
    """Where an import leaves a value that cannot be pickled, such as a connection."""

    module: str
    path: tuple[Any, ...]  # of attributes, keys and captured variables
    kind: str

    def __str__(self) -> str:
        return ".".join(map(str, (self.module, *self.path)))

    def find(self) -> Any:
        found: Any = sys.modules[self.module]
        for step in self.path:
            found = holdings(found).get(step, _ABSENT)
        return found


def holdings(value: Any) -> Mapping[Any, Any]:
    """What is directly in a value, by the steps of an origin's path."""
    if type(value) in (dict, list):
        return dict(value if type(value) is dict else enumerate(value))
    if isinstance(value, FunctionType):
        return closure_of(value)
    return vars(value) if isinstance(value, type) else attributes_of(value) | {"__class__": type(value)}


class WorkerModules:
    def __init__(self, outlines: Mapping[str, Outline], texts: Mapping[str, ModuleText]) -> None:
        self._outlines = outlines
        self._finder = TextFinder(texts)
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """For a task. The worker's own copies are set aside, since they may be old and are not the job's."""
        aside = self._taken_out()
        sys.modules.update(self._modules)
        sys.meta_path.append(self._finder)
        try:
            with _no_bytecode_of_users():
                yield
        finally:
            sys.meta_path.remove(self._finder)
            self._modules = self._taken_out()
            sys.modules.update(aside)

    def create(self, needed: list[ImportedValue]) -> None:
        """A module that fails on this node, or as its file is now, has only what it is sent."""
        importlib.invalidate_caches()
        failures = {}
        for name in (name for name, outline in self._outlines.items() if outline.runs):
            try:
                importlib.import_module(name)
            except (Exception, SystemExit) as error:
                failures[name] = cause_of(error)
        for name, outline in sorted(self._outlines.items()):
            key = name, outline.attributes.get("__file__") or ""
            if name in sys.modules:
                _imported[key] = _time_of(key[1]), sys.modules[name]
            else:
                # Some imports work once in a process, such as one that registers a metric.
                time, earlier = _imported.get(key, (0, None)) if name in failures else (0, None)
                is_current = earlier and time == _time_of(key[1])
                sys.modules[name] = (
                    earlier if earlier and is_current else _stand_in(name, outline, self._finder)
                )
                parent, _, child = name.rpartition(".")
                if parent in sys.modules:
                    vars(sys.modules[parent]).setdefault(child, sys.modules[name])
        for origin in needed:
            if type(origin.find()).__name__ != origin.kind:
                outcome = (
                    f"fails: {failures[origin.module]}" if origin.module in failures else "does not make it"
                )
                raise JobFailed(
                    f"{origin} cannot be sent to the slots, and importing {origin.module} there {outcome}. "
                    "Open connections and models in a class's __init__, which runs in each worker"
                )

    def _taken_out(self) -> dict[str, ModuleType]:
        names = sys.modules.keys() - _installed
        _installed.update(name for name in names - self._outlines.keys() if not _is_users(name))
        names = (names - _installed) | (sys.modules.keys() & self._outlines.keys())
        return {name: sys.modules.pop(name) for name in names}


@contextmanager
def _no_bytecode_of_users() -> Iterator[None]:
    """A new bytecode file would hide from the driver that a module was edited after its import.

    Installed packages do get theirs: uv installs none, and compiling PyTorch would add seconds to every job.
    """
    usual = SourceFileLoader.set_data

    def set_data(loader: SourceFileLoader, *arguments: Any, **options: Any) -> None:
        if not is_users_file(loader.name, os.fspath(loader.path)):
            usual(loader, *arguments, **options)

    SourceFileLoader.set_data = set_data  # type: ignore[assignment, method-assign]
    try:
        yield
    finally:
        SourceFileLoader.set_data = usual  # type: ignore[method-assign]


def _is_users(name: str) -> bool:
    module = sys.modules.get(name)
    return isinstance(module, ModuleType) and is_users_file(name, file_of(module))


def _time_of(file: str) -> float:
    return os.path.getmtime(file) if os.path.exists(file) else 0


def _stand_in(name: str, outline: Outline, finder: TextFinder) -> ModuleType:
    """Its file runs only if it is asked for what was not sent, as a saved model asks for its class."""
    module = ModuleType(name)
    vars(module).update(outline.attributes)
    spec = finder.find_spec(name) or spec_from_file_location(name, file_of(module))
    if not spec or not (loader := spec.loader):
        return module

    @cache
    def from_file() -> ModuleType:
        sys.modules[name] = whole = module_from_spec(spec)
        try:
            loader.exec_module(whole)
        finally:
            sys.modules[name] = module
        return whole

    def unsent(variable: str) -> object:
        if variable not in outline.names or outline.runs:
            raise AttributeError(f"module {name!r} has no attribute {variable!r}")
        return getattr(from_file(), variable)

    vars(module).update(__spec__=spec, __loader__=loader, __getattr__=unsent)
    return module


def function_in(module: str, code: CodeType, closure: tuple[CellType, ...] | None) -> FunctionType:
    """Its globals are the module's own, so that it sees what other code assigns there."""
    return FunctionType(code, vars(importlib.import_module(module)), closure=closure)


def cached(function: FunctionType, maxsize: int | None, typed: bool) -> object:
    return lru_cache(maxsize, typed)(function)


def fill(value: Any, state: tuple[str, Mapping[Any, Any], object]) -> None:
    """Gives a value that an import made what it holds in the driver."""
    kind, members, _ = state
    if type(value).__name__ != kind:  # the code makes it on first use
        return
    present = {key: member for key, member in members.items() if member is not _ABSENT}
    if type(value) is dict:
        value.clear()
        value.update(present)
    elif type(value) is list:
        value[:] = present.values()
    else:
        for name, member in present.items():
            (type if isinstance(value, type) else object).__setattr__(value, name, member)
