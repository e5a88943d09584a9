"""Feature types, features and data types."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hybridray.errors import Invalid, no_such
from hybridray.model.ids import KEY_KINDS
from hybridray.model.values import Kind

MAX_FEATURES = 1000
ID = "id"  # reads like a feature in filters and tables, so no feature may have the name


@dataclass(frozen=True)
class FeatureType:
    """A kind of value under a name. A Blob type may name the store that takes all its blobs."""

    name: str
    kind: Kind
    store: str | None = None


BUILT_IN_TYPES = {kind.value: FeatureType(kind.value, kind) for kind in Kind}


@dataclass(frozen=True)
class Derivation:
    """How a derived feature is computed."""

    inputs: tuple[str, ...]
    fingerprint: str
    stamps: tuple[str, ...]  # the current function's, then those of earlier ones whose results were kept
    mimes: tuple[str, ...] = ()  # if any, files of other media types are passed over
    declared: bool = False  # whether the type was given, and so may not be widened


@dataclass(frozen=True)
class Feature:
    """A function's dict results make one feature that `has_fields`, and one named `name.field` per field."""

    name: str
    type: FeatureType | None  # None if it has fields, or if no result has shown the type yet
    derivation: Derivation | None = None
    has_fields: bool = False

    @property
    def is_blob(self) -> bool:
        return self.type is not None and self.type.kind is Kind.BLOB

    @property
    def type_name(self) -> str:
        return "fields" if self.has_fields else self.type.name if self.type else "unknown"


@dataclass(frozen=True)
class DataType:
    """The features of a collection's objects, those of its mixins included."""

    name: str
    features: Mapping[str, Feature]
    key: tuple[str, ...] = ()
    mixins: tuple[str, ...] = ()  # theirs too

    def feature(self, name: str) -> Feature:
        if name not in self.features:
            raise no_such(f"feature of {self.name}", name, self.features)
        return self.features[name]

    @cached_property
    def holds_files(self) -> bool:
        return FILE.name in self.mixins

    def fields(self, name: str) -> list[str]:
        """The full names of the features that hold the fields of `name`."""
        if not self.features[name].has_fields:
            return []
        return [other for other in self.features if other.startswith(name + ".")]

    def needed_for(self, names: Iterable[str]) -> list[str]:
        """The features that must be read to give `names`: fields, and the inputs that prove them current."""
        needed: dict[str, None] = {}
        waiting = list(names)
        while waiting:
            if (name := waiting.pop(0)) not in needed and name != ID:
                needed[name] = None
                derivation = self.feature(name).derivation
                waiting += [*self.fields(name), *(derivation.inputs if derivation else ())]
        return list(needed)

    def default_blob(self) -> str:
        """The blob that jobs and exports take unless told otherwise."""
        if self.holds_files:
            return "data"
        blobs = [
            name for name, feature in self.features.items() if feature.is_blob and not feature.derivation
        ]
        if len(blobs) != 1:
            raise Invalid(f"{self.name} has {len(blobs)} Blob features, so name the feature to use")
        return blobs[0]

    def with_features(self, features: Iterable[Feature]) -> "DataType":
        merged = {**self.features, **{feature.name: feature for feature in features}}
        if len(merged) > MAX_FEATURES:
            raise Invalid(f"a collection has at most {MAX_FEATURES} features, counting the fields of results")
        return replace(self, features=merged)


def checked_name(what: str, name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[^\W_][\w-]{0,127}", _without_marks(name)):
        raise Invalid(
            f"{name!r} cannot name a {what}: use up to 128 letters, digits, '_' and '-', "
            "starting with a letter or digit"
        )
    if what == "feature" and name == ID:
        raise Invalid("'id' cannot name a feature: it is the object's own id")
    return name


def _without_marks(name: str) -> str:
    """Many scripts write vowels and accents as combining marks, which `\\w` does not match."""
    return "".join("_" if unicodedata.category(char).startswith("M") else char for char in name)


def compose(
    name: str, features: Sequence[Feature], key: Sequence[str], mixins: Sequence[DataType]
) -> DataType:
    """A new data type with the stored features of `mixins`, and their key unless it has its own."""
    for names in [feature.name for feature in features], key:
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise Invalid(f"feature {twice[0]!r} is named twice")
    merged: dict[str, Feature] = {}
    inherited = [feature for mixin in mixins for feature in mixin.features.values() if not feature.derivation]
    for feature in [*inherited, *features]:
        if (other := merged.setdefault(checked_name("feature", feature.name), feature)) != feature:
            raise Invalid(
                f"feature {feature.name!r} cannot be both {other.type_name} and {feature.type_name}"
            )
    keys = {tuple(key)} if key else {mixin.key for mixin in mixins if mixin.key}
    if len(keys) > 1:
        raise Invalid(f"the mixins of {name} have different keys, so give it a KEY")
    ancestors = dict.fromkeys(ancestor for mixin in mixins for ancestor in (mixin.name, *mixin.mixins))
    data_type = DataType(checked_name("collection", name), {}, keys.pop() if keys else (), tuple(ancestors))
    data_type = data_type.with_features(merged.values())
    for part in map(data_type.feature, data_type.key):
        if part.type is None or part.type.kind not in KEY_KINDS:
            raise Invalid(f"feature {part.name!r} is of type {part.type_name}, which cannot be part of a key")
    return data_type


FILE = compose(
    "File",
    [
        Feature("path", BUILT_IN_TYPES[Kind.STRING]),
        Feature("data", BUILT_IN_TYPES[Kind.BLOB]),
        Feature("size", BUILT_IN_TYPES[Kind.INTEGER]),
        Feature("modified", BUILT_IN_TYPES[Kind.DATETIME]),
        Feature("mime", BUILT_IN_TYPES[Kind.STRING]),
        Feature("source", BUILT_IN_TYPES[Kind.STRING]),
    ],
    key=["path"],
    mixins=[],
)
