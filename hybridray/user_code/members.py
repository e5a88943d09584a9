"""The variables that a function, a class or an instance holds, without Python's own machinery."""

import inspect
from collections.abc import Iterator, Mapping
from functools import cached_property
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from hybridray.user_code.class_members import declared_members
from hybridray.user_code.digests.fingerprint import closure_of, is_written
from hybridray.user_code.modules import is_users, mentions

DESCRIPTORS = (property, cached_property, staticmethod, classmethod)


def globals_of(function: FunctionType) -> dict[str, Any]:
    """Those that it may read. If it looks them up by name, that is all code, and the names that it spells."""
    used, namespace = mentions(function.__code__), function.__globals__
    found = {name: namespace[name] for name in used.variables if name in namespace}
    if "globals" in used.variables or "eval" in used.variables:
        found |= {name: each for name, each in namespace.items() if is_code(each) or name in used.constants}
    return found


class MemberAccess(NamedTuple):
    """A variable that code asks a module of the user's for."""

    module: ModuleType
    name: str
    is_last: bool  # or else it holds a module, which is asked in turn


def asked_of_modules(function: FunctionType) -> dict[str, list[MemberAccess]]:
    """By each global that it uses only as in `helper.score`, so that the rest of that module is no matter."""
    used, namespace = mentions(function.__code__), function.__globals__
    asked: dict[str, list[MemberAccess]] = {}
    in_hand = set(used.variables) if "eval" in used.variables or "globals" in used.variables else set()
    for variable, *names in sorted(used.chains):
        if steps := list(_steps(namespace.get(variable), names)):
            asked.setdefault(variable, []).extend(steps)
        else:
            in_hand.add(variable)
    return {variable: steps for variable, steps in asked.items() if variable not in in_hand}


def _steps(value: object, names: list[str]) -> Iterator[MemberAccess]:
    if names and isinstance(value, ModuleType) and is_users(value.__name__) and not is_special(names[0]):
        further = list(_steps(vars(value).get(names[0]), names[1:]))
        yield from (MemberAccess(value, names[0], not further), *further)


def variables_of(function: FunctionType) -> dict[str, Any]:
    variables = globals_of(function) | closure_of(function)
    variables.pop("__name__", None)  # a script's differs when it is imported
    return variables


def defaults_of(function: FunctionType) -> dict[str, Any]:
    code, given = function.__code__, function.__defaults__ or ()
    last_first = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(given), strict=False)
    return dict(last_first) | (function.__kwdefaults__ or {})


def members_of(cls: type) -> dict[str, Any]:
    """A library's metaclass adds machinery of its own, under names that start with `_`."""
    is_plain = is_users(type(cls).__module__) or type(cls).__module__ in ("builtins", "abc")
    members = {
        name: value
        for name, value in declared_members(cls).items()
        if is_written(value) or name in ("__call__", "__match_args__") or not is_special(name)
        if is_code(value) or not name.startswith("_" if not is_plain else "_abc_")
        if not inspect.ismemberdescriptor(value)
    }
    fields = vars(cls).get("__dataclass_fields__") or vars(cls).get("__pydantic_fields__") or {}
    return (
        members
        | {
            f"{name} factory": field.default_factory if callable(field.default_factory) else None
            for name, field in fields.items()
        }
        | {f"{name} default": field.default for name, field in fields.items() if name not in members}
    )


def attributes_of(value: Any) -> dict[str, Any]:
    """Those in its slots too, but not what a `cached_property` has computed."""
    state = object.__getstate__(value) if has_only_attributes(type(value)) else None
    slots = state[1] if isinstance(state, tuple) else {}
    return {
        name: each
        for name, each in {**getattr(value, "__dict__", {}), **slots}.items()
        if not isinstance(inspect.getattr_static(type(value), name, None), cached_property)
    }


def has_only_attributes(kind: type) -> bool:
    """Unlike a class that extends a container or a compiled class."""
    bases = set(kind.__mro__) - {object, SimpleNamespace}
    return not any(inspect.isbuiltin(vars(base).get("__new__")) for base in bases)


def ordinary(variables: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in variables.items() if not is_special(name)}


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_code(value: object) -> bool:
    is_wrapper = inspect.getattr_static(value, "__wrapped__", None) is not None
    return is_wrapper or isinstance(value, (FunctionType, type, *DESCRIPTORS))
