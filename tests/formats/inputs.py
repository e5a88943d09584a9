"""What `additions.py` stores. An archive holds these values, so add to them and change none."""

import math
from datetime import UTC, datetime

import numpy as np

LIBRARY = {
    "cats/tom.txt": b"The cat sat.\n\nIt was riding a bicycle.",
    "cats/tom.json": b'{"box": [0, 9]}',
    "cats/tom.caption": b"a dog",
    "dogs/rex.txt": b"Woof. " * 20,
    "dogs/rex.caption": b"a dog",
    "dogs/blank.txt": b" ",
    "ramp.pgm": b"P5 8 4 255 " + bytes(n * n % 251 for n in range(32)),
}
MEMBERS = {"1.txt": b"Women ride.", "1.caption": b"packed"}  # of `shard.tar`
INGEST = {"sidecars": ["json", "caption"], "folder_as": "label", "unpack": True, "progress": False}

NESTED = {
    "tags": ["cat", None, "caf\udce9"],
    "days": [datetime(1969, 7, 20, 20, 17, 40, 1, tzinfo=UTC)],
    "blanks": [None],
    "meta": {"box": [0, 9.5], "far": math.inf, "name": "caf\u00e9", "none": None},
    "lists": {"a": [1, 2], "b": []},
    "labels": ["x"],
}
CUBE = np.arange(24, dtype=np.int16).reshape(2, 3, 4)

COLOURS = ["red", "green", "blue"]
# The last two are near the first two.
PLACES = [[n, n * n % 7] for n in range(14)] + [[0, 0.25], [1, 1.25]]
POINTS = [
    {
        "id": f"{n:02}",
        "text": f"{COLOURS[n % 3]} {'bicycle' if n < 4 else 'boat'}",
        "colour": COLOURS[n % 3],
        "place": np.array(place, np.float32),
        "data": bytes([n % 15]) * 120,
    }
    for n, place in enumerate(PLACES)
]
SHARES = {"train": 0.75, "val": 0.25, "test": 0}

OFFSET = 10  # a function reads it from here, which only the second digest notices
