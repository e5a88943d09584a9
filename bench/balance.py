"""How near ETB's longest split comes to the least that any plan could have."""

import numpy as np
from numpy.typing import NDArray

from bench.sizes import KB, MB, TABLE1, table1
from hybridray.strategies import DEFAULT_FUNCTION_RATE, CostModel, Rate, Workload, plan

SPLITS = range(8, 61)
INLINE, PACKS, FILES = 1, 2, 3
PACK_BYTES = 256 * MB
COSTS = CostModel(
    stores={INLINE: Rate(5e-6, 2e-9), PACKS: Rate(2e-6, 5e-10), FILES: Rate(1e-4, 1e-9)},
    function=DEFAULT_FUNCTION_RATE,
)


def measure() -> dict[str, float]:
    """For each set of sizes, the worst ratio of the longest split to the bound."""
    return {name: worst_ratio(placed(table1(name)), COSTS) for name in TABLE1}


def worst_ratio(workload: Workload, costs: CostModel) -> float:
    """No plan can beat the average split, nor the longest object."""
    seconds = costs.seconds(workload)
    total, longest = float(seconds.sum()), float(seconds.max())
    return max(
        plan(workload, costs, "etb", slots=splits, splits=splits)[0].seconds / max(total / splits, longest)
        for splits in SPLITS
    )


def placed(sizes: NDArray[np.int64]) -> Workload:
    """The workload that one writer leaves under the default placement."""
    stores = np.select([sizes < 5 * KB, sizes < 10 * MB], [INLINE, PACKS], FILES).astype(np.uint16)
    packed = stores == PACKS
    written = np.where(packed, sizes, 0)
    numbers, offsets = np.divmod(written.cumsum() - written, PACK_BYTES)
    hashes = (numbers + 1) * 2_654_435_761 % 2**32
    return Workload(
        sizes, stores, (hashes * packed).astype(np.uint32), offsets * packed, np.zeros(1, np.int64)
    )
