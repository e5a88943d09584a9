"""The functions that `additions.py` gives to jobs. An archive holds their digests, so change none."""

import os
import re
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from tests.formats import inputs

UNIT = "cm"
WORD = re.compile(r"\w+")


class Case(Enum):
    UPPER = 1
    LOWER = 2


class Span(NamedTuple):
    start: int = 0
    stop: int = 3


@dataclass(frozen=True)
class Style:
    case: Case = Case.UPPER
    span: Span = Span()  # noqa: RUF009


STYLE = Style()


def words(blob):
    if not (found := WORD.findall(blob.read().decode())):
        raise ValueError("no words")
    for word in dict.fromkeys(found[:2]):
        yield {"name": word.lower(), "data": word.encode(), "letters": len(word)}


def shifted(place):
    return int(place[0]) + inputs.OFFSET


def doubled(number):
    return number * 2


def tripled(number):
    return number * 3


def inverse(number):
    if number == 20:
        raise ValueError("no inverse")
    return 1 / (number - 20)


def broken(number):
    raise ValueError("not yet")


def scaled(number, factor):
    return number * factor


def shapes(text):
    return {"words": text.split(), "tree": {"text": [text]}, "cube": np.full((1, 2, 1), len(text), np.uint8)}


async def shouted(text):
    start = text[STYLE.span.start : STYLE.span.stop]
    return os.environ.get("HYBRIDRAY_SAMPLE_PREFIX", "") + (
        start.upper() if STYLE.case is Case.UPPER else start
    )


def to_floats(place):
    return place.astype(float)


class Model:
    def __init__(self, weights, unit):
        self.weights, self.unit = np.array(weights), unit

    def __call__(self, places):
        return [f"{place @ self.weights:g} {self.unit}" for place in places]


def by_colour(point):
    yield point["colour"], 1


def total(colour, counts):
    yield colour, sum(counts)
