"""Names that reach into a feature: `views[2012-01-01]` is a Map's column, `author->name` follows a link."""

from hybridray.errors import Invalid, WrongType
from hybridray.model.text import to_bytes

ARROW = "->"
MAX_COLUMN_BYTES = 1024
MAX_LINKS = 10


def feature_of(path: str) -> str:
    return path.partition("[")[0].partition(ARROW)[0]


def past_link(path: str) -> str | None:
    """What is read from the object that the path's feature links to."""
    return path.partition(ARROW)[2] if ARROW in path.partition("[")[0] else None


def column_of(path: str) -> str | None:
    """The column of the path's own feature."""
    return path.partition("[")[2][:-1] if "[" in path and past_link(path) is None else None


def with_column(path: str, column: str) -> str:
    return f"{path}[{column}]"


def checked_column(column: object, feature: str) -> bytes:
    if not isinstance(column, str):
        raise WrongType(f"a column of {feature!r} is named by a string, not by {type(column).__name__}")
    try:
        raw = to_bytes(column)
    except UnicodeEncodeError:
        raise Invalid(f"{column!r} is not valid text, so it cannot name a column") from None
    if not 0 < len(raw) <= MAX_COLUMN_BYTES or b"\0" in raw:
        raise Invalid(
            f"a column of {feature!r} is named by 1 to {MAX_COLUMN_BYTES:,} bytes, none of them NUL"
        )
    return raw
