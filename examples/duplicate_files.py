"""Files that have the same bytes. It reads no blob, since the warehouse knows each one's digest.

hybridray run archive photos examples/duplicate_files.py
"""

from hybridray.mapreduce import count

INPUTS = ["data"]


def mapper(file):
    if blob := file["data"]:
        yield (blob.size, blob.digest), file.id


def reducer(content, ids):
    size, _ = content
    first, *copies = sorted(ids)
    if copies:
        count("bytes in copies", size * len(copies))
        yield first, copies
