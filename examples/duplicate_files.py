"""Files that have the same bytes. It reads no stored blob, since the warehouse knows each one's digest.

hybridray run archive photos examples/duplicate_files.py
"""

import hashlib

from blake3 import blake3

from hybridray.mapreduce import count

INPUTS = ["data"]


def mapper(file):
    if blob := file["data"]:
        yield (blob.size, digest_of(blob)), file.id


def digest_of(blob):
    """A file that is referenced in place has not been hashed."""
    if not blob.digest.startswith("reference:"):
        return blob.digest
    with blob.open() as content:
        return "blake3:" + hashlib.file_digest(content, blake3).hexdigest()


def reducer(content, ids):
    size, _ = content
    first, *copies = sorted(ids)
    if copies:
        count("bytes in copies", size * len(copies))
        yield first, copies
