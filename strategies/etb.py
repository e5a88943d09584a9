"""Execution time balanced: splits of equal predicted time, whichever stores they draw on."""

import numpy as np

from hybridray.strategies.balancing import balance
from hybridray.strategies.workload import Floats, Indices, Workload, reading_order


def time_balanced(workload: Workload, seconds: Floats, shares: Floats) -> list[Indices]:
    """One split for each share. When nothing is predicted to take any time, balance the counts."""
    weights = seconds if seconds.any() else np.ones(len(workload))
    return balance(workload, reading_order(workload), weights, shares)
