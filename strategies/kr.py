"""Key range: every split takes one range of each key region, blind to size and store."""

from itertools import pairwise

import numpy as np

from hybridray.strategies.workload import Indices, Workload, reading_order


def key_ranges(workload: Workload, count: int) -> list[Indices]:
    """`count` splits whose numbers of objects differ by one at most."""
    owners = np.empty(len(workload), np.min_scalar_type(count))
    turn = 0
    for start, end in pairwise([0, *workload.regions.tolist(), len(workload)]):
        length, longer = divmod(end - start, count)
        ranges = np.arange(min(end - start, count))
        takers = ((turn + ranges) % count).astype(owners.dtype)
        owners[start:end] = takers.repeat(length + (ranges < longer))
        turn += longer  # the splits take turns at the longer ranges

    order = reading_order(workload)
    ends = np.bincount(owners).cumsum()
    return np.split(order[np.argsort(owners[order], kind="stable")], ends[:-1])
