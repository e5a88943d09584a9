"""Keeping text from running as a spreadsheet's formula, in a way that `load` can undo."""

import re

# Text that already starts with apostrophes gets one more, so that exactly one can always be taken off.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


def guarded(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text
