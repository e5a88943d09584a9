"""How many splits a job gets when the user does not say, and the share of the work in each."""

from math import ceil

import numpy as np

from hybridray.strategies.workload import Floats, Indices

MOST_OBJECTS = 100_000  # bounds a slot's memory, and the work to redo when it dies
_USUAL_OBJECTS = 80_000  # leaves room for splits whose objects are smaller than the average
_FEWEST_ROUNDS = 4
_LAST_ROUND = (0.5, 0.25, 0.25)


def even(objects: int, slots: int) -> Floats:
    """Equal shares, several for each slot."""
    return np.ones(min(_rounds(objects, slots) * slots, objects))


def tapering(objects: int, slots: int) -> Floats:
    """The same with each slot's last share broken up, so that slots which are ahead take the pieces."""
    rounds = [1.0] * (_rounds(objects, slots) - 1) + list(_LAST_ROUND)
    return np.repeat(rounds, min(slots, objects))[:objects]


def uncrowded(splits: list[Indices], slots: int) -> list[Indices]:
    """Cut up the splits that hold too many objects.

    Beside huge blobs, thousands of small ones seem to take no time. If the function turns out
    to be slow for each object, they are the whole job, and every slot must get some.
    """
    most = min(MOST_OBJECTS, ceil(sum(map(len, splits)) / slots / (_FEWEST_ROUNDS - 1)))
    return [piece for split in splits for piece in np.array_split(split, ceil(len(split) / most))]


def _rounds(objects: int, slots: int) -> int:
    return max(_FEWEST_ROUNDS, ceil(objects / slots / _USUAL_OBJECTS))
