"""Workload balanced: each store earns splits by its bytes, and its bytes are evened out among them."""

import numpy as np

from hybridray.strategies.balancing import balance, deal
from hybridray.strategies.workload import Floats, Indices, Workload, by_store


def byte_balanced(workload: Workload, shares: Floats) -> list[Indices]:
    """One split for each share. A store too small to earn a split joins the one with most room."""
    weights = np.maximum(workload.sizes, 1.0)  # so that empty blobs spread out too
    stores = by_store(workload)
    volumes = np.array([weights[objects].sum() for objects in stores])
    targets = shares * (volumes.sum() / shares.sum())

    splits: list[Indices] = []
    room: list[float] = []
    lodgers: list[int] = []
    for store, earned in enumerate(_apportion(targets, volumes, [len(objects) for objects in stores])):
        if earned:
            own = balance(workload, stores[store], weights, np.array(earned))
            splits += own
            room += [target - weights[split].sum() for target, split in zip(earned, own, strict=True)]
        else:
            lodgers.append(store)

    hands, _ = deal(volumes[lodgers], np.array(room))
    for place, hand in enumerate(hands):
        splits[place] = np.concatenate([splits[place], *(stores[lodgers[lodger]] for lodger in hand)])
    return splits


def _apportion(targets: Floats, volumes: Floats, counts: list[int]) -> list[list[float]]:
    """Each target in turn goes to the store with most bytes left over, while it has objects to spare."""
    earned: list[list[float]] = [[] for _ in counts]
    left = volumes.copy()
    for target in targets:
        store = left.argmax()
        earned[store].append(target)
        left[store] = left[store] - target if len(earned[store]) < counts[store] else -np.inf
    return earned
