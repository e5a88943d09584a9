"""The cells of many blobs as one array, with no Python work for each."""

from collections.abc import Sequence

import numpy as np

from hybridray.model.cells import BLOB_DIGEST, INCARNATION

# An absent blob is all zeros, and no store has the number 0. `pack` and `offset` end a pack's locator.
PLACE = np.dtype([("store", "u2"), ("size", "i8"), ("digest", "V16"), ("pack", "u4"), ("offset", "i8")])

_FRONT = np.dtype(
    {"names": ["store", "size", "digest"], "formats": [">u2", ">i8", "V16"], "offsets": [1, 3, BLOB_DIGEST]}
)
_BACK = np.dtype([("pack", ">u4"), ("offset", ">i8")])
_INCARNATION = np.dtype(f"u{INCARNATION}")


def places(values: Sequence[bytes | None], body: int = 0, heads: Sequence[bytes] | None = None) -> np.ndarray:
    """Each value's body starts at `body`. With `heads` they are cells, perhaps of other incarnations."""
    absent = bytes(body + _FRONT.itemsize)
    joined = _Joined(values if all(values) else [value or absent for value in values])  # type: ignore[arg-type]
    found = np.empty(len(values), PLACE)
    for part in (joined.each(joined.starts + body, _FRONT), joined.each(joined.ends - _BACK.itemsize, _BACK)):
        for name in part.dtype.names or ():
            found[name] = part[name]
    if heads is not None:
        current = np.array(heads, f"S{INCARNATION}").view(_INCARNATION)
        found[joined.each(joined.starts, _INCARNATION) != current] = np.zeros((), PLACE)
    return found


class _Joined:
    def __init__(self, values: Sequence[bytes]) -> None:
        lengths = np.fromiter(map(len, values), np.intp, len(values))
        self.ends = lengths.cumsum()
        self.starts = self.ends - lengths
        self._bytes = b"".join(values)

    def each(self, offsets: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The record that starts at each of these bytes."""
        count = max(0, len(self._bytes) - dtype.itemsize + 1)
        everywhere = np.ndarray(count, f"V{dtype.itemsize}", self._bytes, strides=(1,))
        return np.asarray(everywhere[offsets]).view(dtype)
