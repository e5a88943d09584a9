"""Which store takes a blob."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from hybridray.errors import no_such
from hybridray.model.types import FeatureType

LAST_RESORT = "large"


@dataclass(frozen=True)
class StoreSetting:
    name: str
    url: str
    below: int | None = None  # it takes smaller blobs that no store with a lower limit takes


@dataclass(frozen=True)
class Settings:
    """A warehouse's configuration. The defaults are the embedded stores."""

    metastore: str = "sqlite"
    digest: str = "blake3"
    stores: tuple[StoreSetting, ...] = (
        StoreSetting("tiny", "inline", 5 << 10),
        StoreSetting("small", "packs", 10 << 20),
        StoreSetting(LAST_RESORT, "files"),
    )


class Placement:
    """A store named by the feature type wins; otherwise size decides."""

    def __init__(self, stores: Sequence[StoreSetting]) -> None:
        self._known = [store.name for store in stores]
        ladder = sorted((store.below, store.name) for store in stores if store.below is not None)
        self._limits = [below for below, _ in ladder]
        self._names = [name for _, name in ladder] + [LAST_RESORT]

    def store_for(self, feature_type: FeatureType, size: int) -> str:
        if feature_type.store:
            return self.checked(feature_type.store)
        return self._names[bisect_right(self._limits, size)]

    def checked(self, name: str) -> str:
        if name not in self._known:
            raise no_such("store in hybridray.toml", name, self._known)
        return name
