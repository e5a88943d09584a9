"""A class's members, without those that the standard library adds, which differ in each Python."""

import sys
from collections import namedtuple
from enum import EnumType
from types import FunctionType
from typing import Any

from hybridray.user_code.modules import is_users

_FIELD_GETTER = type(vars(namedtuple("Record", "field"))["field"])
_ANNOTATORS = ("__annotate__", "__annotate_func__")


def declared_members(cls: type) -> dict[str, Any]:
    members = {name: value for name, value in vars(cls).items() if not _is_generated(cls, name, value)}
    return members | dict(cls.__members__) if isinstance(cls, EnumType) else members


def _is_generated(cls: type, name: str, value: Any) -> bool:
    if type(value) is _FIELD_GETTER or name in _ANNOTATORS:
        return True
    if not name.startswith("_"):
        return False
    function = value.__func__ if type(value) in (classmethod, staticmethod) else value
    if type(function) is not FunctionType:
        return isinstance(cls, EnumType) and name.endswith("_")
    module = str(function.__globals__.get("__name__"))
    is_standard = module.partition(".")[0] in sys.stdlib_module_names and not is_users(module)
    # A private helper may be one of the library's functions, or the user's in one of its decorators.
    is_reserved = name.endswith("_") or issubclass(cls, tuple)
    return is_standard and is_reserved and not hasattr(function, "__wrapped__")
