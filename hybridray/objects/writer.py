"""Writing under a lease: blobs first, durably, and then the cells that name them."""

import io
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from hybridray.errors import HybridRayError, Invalid
from hybridray.model import values
from hybridray.model.cells import BLOB, BLOB_REF
from hybridray.model.types import FeatureType
from hybridray.objects import lease as leases
from hybridray.objects.blob import Blob
from hybridray.objects.storage import Storage
from hybridray.stores.incoming import ALGORITHM_TAGS, CHUNK, STREAM_ABOVE, NewBlob
from hybridray.stores.metastore import Cells


class Writer:
    def __init__(self, storage: Storage, lease: bytes) -> None:
        self.storage = storage
        self.algorithm = ALGORITHM_TAGS[storage.location.settings.digest]
        self._lease = lease

    def store(self, feature_type: FeatureType, blobs: Sequence[NewBlob]) -> list[bytes]:
        """Puts each blob in the store that suits it, and returns the bodies of their cells."""
        by_store: defaultdict[str, list[int]] = defaultdict(list)
        for n, blob in enumerate(blobs):
            by_store[self.storage.placement.store_for(feature_type, blob.size)].append(n)
        bodies = [b""] * len(blobs)
        for name, chosen in by_store.items():
            number = self.storage.number_of(name)
            locators = self.storage.store(number).put(self._lease, [blobs[n] for n in chosen])
            for n, locator in zip(chosen, locators, strict=True):
                blob = blobs[n]
                bodies[n] = (
                    BLOB_REF.pack(BLOB, number, blob.size, blob.checksum, blob.algorithm, blob.digest)
                    + locator
                )
        return bodies

    def commit(
        self, collection: str, cells: Cells, heads: Mapping[bytes, bytes | None] | None = None
    ) -> set[bytes]:
        """Writes cells, and returns the ids whose head is no longer the one in `heads`."""
        leases.confirm(self.storage.metastore, self._lease)
        return self.storage.metastore.write(collection, cells, heads)


def label(collection: str, feature: str, id: bytes) -> bytes:
    return f"{collection}/{feature}/".encode() + id


@contextmanager
def blob_content(value: Any, feature: str) -> Iterator[tuple[bytes | IO[bytes], int]]:
    """What a user gave for a blob, and its size: bytes if it is small, else a file to stream from."""
    with ExitStack() as stack:
        try:
            content = _content(value, feature, stack)
        except HybridRayError:
            raise
        except (OSError, ValueError) as error:
            raise Invalid(
                f"feature {feature!r}: cannot read {value}: {getattr(error, 'strerror', None) or error}"
            ) from error
        yield content


def _content(value: Any, feature: str, stack: ExitStack) -> tuple[bytes | IO[bytes], int]:
    if isinstance(value, bytes | bytearray | memoryview):
        return (data := bytes(value)), len(data)
    if isinstance(value, Blob):
        value = stack.enter_context(value.open())
    elif isinstance(value, os.PathLike):
        value = stack.enter_context(open(os.path.expanduser(value), "rb"))  # noqa: SIM115
    if not hasattr(value, "read") or not isinstance(value.read(0), bytes):
        raise values.refusal(
            values.Kind.BLOB, value, feature, "give bytes, a Path or a file open in binary mode"
        )
    if not (
        isinstance(value, io.IOBase) and value.seekable()
    ):  # a store is chosen by size, so that comes first
        spool = stack.enter_context(tempfile.SpooledTemporaryFile(STREAM_ABOVE))  # noqa: SIM115
        shutil.copyfileobj(value, spool, CHUNK)
        spool.seek(0)
        value = spool
    start = value.tell()
    value.seek(0, os.SEEK_END)
    size = value.tell() - start
    value.seek(start)
    if size > STREAM_ABOVE:
        return value, size
    return (data := value.read()), len(data)
