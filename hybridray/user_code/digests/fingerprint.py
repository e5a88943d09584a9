"""A function's fingerprint: its syntax tree, its closure, and what it uses of its own module.

Warehouses hold these digests, so they must never change. `dependencies.py` sees what they miss.
"""

import dis
import inspect
import os
import re
from argparse import Namespace
from array import array
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, time, timedelta, timezone
from enum import Enum
from functools import cached_property, partial
from numbers import Number
from operator import attrgetter, itemgetter, methodcaller
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
from xxhash import xxh3_128_hexdigest

from hybridray.user_code.class_members import declared_members
from hybridray.user_code.digests.syntax_trees import once_per_code, text_from, text_of, within

_PLAIN = (
    *(Number, str, bytes, type(None), range, slice, PurePath, Enum, UUID, np.generic, np.dtype),
    *(date, time, timedelta, timezone, ZoneInfo, attrgetter, itemgetter, methodcaller),
)
MUTATORS = {
    *("append", "appendleft", "extend", "insert", "add", "update", "setdefault"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear"),
}


def fingerprint(function: object, init: Mapping[str, object], as_in_version_1: bool = False) -> str:
    return Describer(module_of(function), as_in_version_1).digest((function, init))


def module_of(function: Any) -> str | None:
    """The name of the module that the user wrote it in."""
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__module__", None)


def closure_of(function: FunctionType) -> dict[str, Any]:
    captured = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            captured[name] = cell.cell_contents
    return captured


class Describer:
    """Code from other modules counts by name. Counters and caches that the code changes do not count."""

    def __init__(self, module: str | None, as_in_version_1: bool = False) -> None:
        """Format version 1 took in async code's instructions, and what the standard library adds to a
        class. Both differ in each Python."""
        self._module, self._as_in_version_1 = module, as_in_version_1
        self.seen: dict[int, object] = {}
        self._changed: set[str] = set()  # variables, and attributes after a dot

    def digest(self, value: object) -> str:
        text = self.describe(value)
        if self._changed:  # which only the whole of the first pass could tell
            self.seen.clear()
            text = self.describe(value)
        return xxh3_128_hexdigest(text.encode("utf-8", "backslashreplace"))

    def follows(self, module: str | None) -> bool:
        return module == self._module

    def foreign(self, value: Any) -> str:
        """An instance of a class whose code is not followed."""
        # Compiled functions, such as `str.upper`, are instances of one type.
        name = getattr(value, "__qualname__", "") if inspect.isroutine(value) else ""
        return name_of(type(value)) + name

    def describe(self, value: Any) -> str:
        if type(value) is int:
            return hex(value)  # `repr` refuses a huge one
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, re.Pattern):
            return repr((value.pattern, value.flags))
        if isinstance(value, np.ndarray):
            content = (
                self.describe(value.tolist())
                if value.dtype.hasobject
                else xxh3_128_hexdigest(value.tobytes())
            )
            return f"{value.dtype}{value.shape}{content}"
        if isinstance(value, tuple):
            return f"({','.join(map(self.describe, value))})"
        if isinstance(value, set | frozenset):
            return f"{{{','.join(sorted(map(self.describe, value)))}}}"
        if id(value) in self.seen:
            return f"again {getattr(value, '__name__', '')}"
        self.seen[id(value)] = value
        return self._compound(value)

    def _compound(self, value: Any) -> str:
        if isinstance(value, list | bytearray | deque | array):
            return self.describe(tuple(value))
        if isinstance(value, Mapping) and value is not os.environ:
            return self.describe(tuple(value.items()))
        if isinstance(value, partial):
            return self.describe((value.func, value.args, tuple(sorted(value.keywords.items()))))
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__))
        if isinstance(value, property | cached_property):
            return self.describe(value.fget if isinstance(value, property) else value.func)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):
            return self.describe(value.__func__ if isinstance(value, staticmethod | classmethod) else wrapped)
        if (
            self.follows(type(value).__module__)
            or is_dataclass(value)
            or isinstance(value, SimpleNamespace | Namespace)
        ):
            state = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
            return self.describe(type(value)) + self._members(state | getattr(value, "__dict__", {}), ".")
        if inspect.isbuiltin(value) or isinstance(value, np.ufunc):
            return f"{value.__name__} {self.describe(getattr(value, '__self__', None))}"
        return self.foreign(value)

    def _function(self, function: FunctionType) -> str:
        code = function.__code__
        captured = closure_of(function)
        if not self.follows(function.__globals__.get("__name__")):
            return name_of(function) + self._members(
                captured, ""
            )  # a decorator's closure holds the user's code
        text, loaded, changed = studied(code)
        if self._as_in_version_1 and code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            text = text_from(code, None)
        self._changed |= changed
        captured |= {name: function.__globals__[name] for name in loaded if name in function.__globals__}
        defaults = (function.__defaults__, function.__kwdefaults__)
        return text + self.describe(defaults) + self._members(captured, "")

    def _class(self, cls: type) -> str:
        if not self.follows(cls.__module__):
            return name_of(cls)
        members = vars(cls) if self._as_in_version_1 else declared_members(cls)
        return self.describe(cls.__bases__) + self._members(members, ".")

    def _members(self, members: Mapping[str, object], dot: str) -> str:
        return ",".join(
            f"{name}={self.describe(value)}"
            for name, value in sorted(members.items())
            if dot + name not in self._changed or isinstance(value, type | FunctionType)
            if not name.startswith(("__", "_abc_")) or is_written(value) or not name.endswith(("__", "impl"))
        )


@once_per_code
def studied(code: CodeType) -> tuple[str, set[str], set[str]]:
    """Its text, the globals that it loads and what it changes."""
    loaded: set[str] = set()
    changed: set[str] = set()
    for inner in within(code):
        steps = list(dis.get_instructions(inner))
        loaded.update(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
        changed.update(_changes(inner, steps, code.co_freevars))
    return text_of(code), loaded, changed


def _changes(code: CodeType, steps: list[dis.Instruction], captured: tuple[str, ...]) -> Iterator[str]:
    # In `seen[key] = 1` or `self.calls.append(1)`, what is changed starts where the change does.
    starts = {
        step.positions[::2]
        for step in steps
        if step.positions and code.co_name not in ("__init__", "__post_init__")
        if step.opname in ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_ATTR")
        or (step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in MUTATORS)
    }
    for step in steps:
        if step.opname == "STORE_GLOBAL" or (step.opname == "STORE_DEREF" and step.argval in captured):
            yield step.argval
        elif step.positions and step.positions[::2] in starts:
            if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                yield step.argval
            elif step.opname in ("LOAD_ATTR", "STORE_ATTR"):
                yield "." + step.argval


def name_of(value: Any) -> str:
    """It stays the same when a library moves a class between its modules."""
    return f"{value.__module__.partition('.')[0]}.{value.__qualname__}"


def is_written(member: object) -> bool:
    """Whether a special member is a method from the user's hand, unlike `__doc__` or a dataclass's own."""
    if not isinstance(member, FunctionType):
        return False
    return member.__code__.co_qualname == member.__qualname__ and member.__name__ != "__annotate__"
