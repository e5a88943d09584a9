"""The one escape between text and bytes, so that any file name comes back as it was.

A byte that is not UTF-8 is the lone surrogate U+DC80 to U+DCFF, as in `os.fsdecode`. Where only
valid text will do (Arrow, JSON, a terminal), that surrogate is spelled out: `caf\\udce9.jpg`.
"""

import re


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def to_text(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def spelled_out(text: str) -> str:
    """`text` as valid Unicode."""
    return text.encode("utf-8", "backslashreplace").decode()


def read_back(spelling: str) -> str:
    """Undoes `spelled_out`."""
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), spelling)


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
