"""A quick digest of the user's code and small settings, for a function that has a `version=`."""

from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from hybridray.user_code.digests.fingerprint import Describer
from hybridray.user_code.modules import is_users, mentions

MOST_ITEMS = 4096  # a larger table, with those inside it, counts by its length
FEW_ITEMS = 8  # as in a function's arguments, which always count


def outline(*values: object) -> str:
    return _Outliner().digest(values)


def code_in(*values: object) -> list[CodeType]:
    """That of the user's functions which the outline reaches."""
    (outliner := _Outliner()).describe(values)
    functions = (each for each in outliner.seen.values() if isinstance(each, FunctionType))
    return [each.__code__ for each in functions if is_users(each.__globals__.get("__name__"))]


class _Outliner(Describer):
    def __init__(self) -> None:
        super().__init__(None)
        self._room = MOST_ITEMS

    def follows(self, module: str | None) -> bool:
        return is_users(module)

    def describe(self, value: Any) -> str:
        if isinstance(value, np.ndarray):
            return f"{value.dtype}{value.shape}"
        if isinstance(value, list | tuple | dict | set | frozenset | bytes) and len(value) > self._room:
            return f"{len(value)} items"
        room = self._room
        if isinstance(value, tuple | set | frozenset) and len(value) > FEW_ITEMS:  # lists come back as tuples
            self._room = max(FEW_ITEMS, room // len(value))
        text, self._room = super().describe(value), room
        return text

    def _function(self, function: FunctionType) -> str:
        """With what it reads of the user's other modules."""
        reached = {}
        for first, *names in mentions(function.__code__).chains:
            value = function.__globals__.get(first)
            for name in names:
                if isinstance(value, ModuleType) and is_users(value.__name__):
                    reached[name, first, *names] = value = vars(value).get(name)
        members = {".".join(key): value for key, value in reached.items() if key[0] not in self._changed}
        return super()._function(function) + self._members(members, "")
