"""The catalogue: a warehouse's identity, types and stores, as one JSON document."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from hybridray.errors import Corrupt, Invalid, no_such
from hybridray.model.types import (
    BUILT_IN_TYPES,
    FILE,
    DataType,
    Derivation,
    Feature,
    FeatureType,
    checked_name,
    compose,
)
from hybridray.model.values import Kind

FORMAT = 1


@dataclass(frozen=True)
class StoreEntry:
    """A store that holds, or held, blobs. Cells know it by number, so its name can pass to another."""

    number: int
    name: str
    url: str
    generation: int  # 0 until its root is marked


@dataclass(frozen=True)
class Catalogue:
    id: str
    feature_types: Mapping[str, FeatureType] = field(default_factory=dict)
    data_types: Mapping[str, DataType] = field(default_factory=dict)
    stores: Mapping[int, StoreEntry] = field(default_factory=dict)

    def feature_type(self, name: str) -> FeatureType:
        known = {**BUILT_IN_TYPES, **self.feature_types}
        for candidate in known.values():
            if candidate.name.lower() == name.lower():
                return candidate
        raise no_such("feature type", name, known)

    def data_type(self, name: str) -> DataType:
        if name not in self.data_types:
            raise no_such("collection", name, self.data_types)
        return self.data_types[name]

    def create_feature_type(self, name: str, base: str, store: str | None) -> "Catalogue":
        checked_name("feature type", name)
        if name.lower() in map(str.lower, [*BUILT_IN_TYPES, *self.feature_types]):
            raise Invalid(f"there is already a feature type named {name!r}")
        parent = self.feature_type(base)
        if store and parent.kind is not Kind.BLOB:
            raise Invalid(f"only a Blob type can name a store, and {name} would be {parent.kind}")
        created = FeatureType(name, parent.kind, store or parent.store)
        return replace(self, feature_types={**self.feature_types, name: created})

    def create_data_type(
        self, name: str, features: Sequence[tuple[str, str]], key: Sequence[str], mixins: Sequence[str]
    ) -> "Catalogue":
        if name in self.data_types or name == FILE.name:
            raise Invalid(f"there is already a data type named {name!r}")
        own = [Feature(feature, self.feature_type(type_name)) for feature, type_name in features]
        parents = [FILE if mixin == FILE.name else self.data_type(mixin) for mixin in mixins]
        return self.with_data_type(compose(name, own, key, parents))

    def with_data_type(self, data_type: DataType) -> "Catalogue":
        return replace(self, data_types={**self.data_types, data_type.name: data_type})

    def with_store(self, entry: StoreEntry) -> "Catalogue":
        return replace(self, stores={**self.stores, entry.number: entry})

    def to_json(self) -> bytes:
        document = {
            "format": FORMAT,
            "id": self.id,
            "feature_types": [asdict(feature_type) for feature_type in self.feature_types.values()],
            "data_types": [_write_data_type(data_type) for data_type in self.data_types.values()],
            "stores": [asdict(entry) for entry in self.stores.values()],
        }
        return json.dumps(document, separators=(",", ":")).encode()

    @classmethod
    def from_json(cls, raw: bytes) -> "Catalogue":
        try:
            document = json.loads(raw)
            if document["format"] <= FORMAT:
                return cls._from_document(document)
        except (ValueError, KeyError, TypeError) as error:
            raise Corrupt(f"the warehouse's catalogue is damaged: {error!r}") from error
        raise Invalid(
            f"the warehouse has format version {document['format']}, and this hybridray reads "
            f"up to version {FORMAT}: upgrade hybridray"
        )

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> "Catalogue":
        feature_types = {
            entry["name"]: FeatureType(entry["name"], Kind(entry["kind"]), entry["store"])
            for entry in document["feature_types"]
        }
        known = {**BUILT_IN_TYPES, **feature_types}
        return cls(
            document["id"],
            feature_types,
            {entry["name"]: _read_data_type(entry, known) for entry in document["data_types"]},
            {entry["number"]: StoreEntry(**entry) for entry in document["stores"]},
        )


def _write_data_type(data_type: DataType) -> dict[str, Any]:
    features = []
    for feature in data_type.features.values():
        entry: dict[str, Any] = {"name": feature.name, "type": feature.type and feature.type.name}
        if feature.derivation and "." not in feature.name:  # fields share their parent's
            entry |= {"derivation": asdict(feature.derivation), "has_fields": feature.has_fields}
        features.append(entry)
    return {"name": data_type.name, "key": data_type.key, "mixins": data_type.mixins, "features": features}


def _read_data_type(document: dict[str, Any], types: Mapping[str, FeatureType]) -> DataType:
    derivations = {
        entry["name"]: Derivation(
            **{key: tuple(value) if isinstance(value, list) else value for key, value in derivation.items()}  # type: ignore[arg-type]
        )
        for entry in document["features"]
        if (derivation := entry.get("derivation"))
    }
    features = {
        entry["name"]: Feature(
            entry["name"],
            entry["type"] and types[entry["type"]],
            derivations.get(entry["name"].partition(".")[0]),
            entry.get("has_fields", False),
        )
        for entry in document["features"]
    }
    return DataType(document["name"], features, tuple(document["key"]), tuple(document["mixins"]))
