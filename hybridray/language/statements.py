"""What a statement asks for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CreateFeatureType:
    name: str
    base: str
    store: str | None


@dataclass(frozen=True)
class CreateDataType:
    name: str
    mixins: list[str]
    features: list[tuple[str, str]]
    key: list[str]


Statement = CreateFeatureType | CreateDataType
