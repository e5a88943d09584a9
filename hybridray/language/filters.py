"""Parses `where=` into a predicate whose names and types are checked against a data type."""

import reprlib
from collections.abc import Mapping, Sequence, Set, Sized
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from lark import Token, Transformer, v_args
from lark.exceptions import VisitError

from hybridray.errors import Invalid, WrongType
from hybridray.language import predicates
from hybridray.language.predicates import COMPARATORS, Filter, Junction, Not, Predicate
from hybridray.language.syntax import name_of, parse
from hybridray.model import values
from hybridray.model.types import ID, DataType
from hybridray.model.values import Kind

# The kind that constants must suit, for each kind that can be compared.
_COMPARED_AS = {
    Kind.INTEGER: Kind.DOUBLE,
    Kind.DOUBLE: Kind.DOUBLE,
    Kind.BOOLEAN: Kind.BOOLEAN,
    Kind.DATETIME: Kind.DATETIME,
    Kind.STRING: Kind.STRING,
    Kind.URL: Kind.STRING,
    Kind.LINK: Kind.STRING,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def parse_filter(text: str, params: Sequence[object], data_type: DataType) -> Filter:
    if isinstance(params, str | bytes | Mapping | Set) or not isinstance(params, Sized):
        raise Invalid(f"params is a list with a value for each '?', not {reprlib.repr(params)}")
    tree = parse(text, "predicate")
    marks = sorted(mark.start_pos or 0 for mark in tree.scan_values(_is_parameter))
    if len(marks) != len(params):
        raise Invalid(f"the filter has {len(marks)} '?' marks, but {len(params)} parameters were given")
    builder = _Builder(data_type, dict(zip(marks, params, strict=True)))
    try:
        return Filter(builder.transform(tree), tuple(builder.features))
    except VisitError as error:
        raise error.orig_exc from None


def _is_parameter(leaf: object) -> bool:
    return isinstance(leaf, Token) and leaf.type == "PARAMETER"


@dataclass(frozen=True)
class _Name:
    name: str
    kind: Kind | None
    type_name: str

    @property
    def compared_as(self) -> Kind | None:
        """None for a derived feature that has no values yet, which any comparison suits."""
        if self.kind not in _COMPARED_AS and (self.kind or self.type_name != "unknown"):
            raise WrongType(f"feature {self.name!r} is of type {self.type_name}: only IS NULL can test it")
        return self.kind and _COMPARED_AS[self.kind]

    def suited(self, constant: object) -> object:
        if constant is None:
            raise Invalid(f"nothing equals NULL: write {self.name} IS NULL")
        if self.kind is None or (kind := self.compared_as) is None:
            return constant
        try:
            suited = values.decode(values.encode(kind, constant, self.name))
        except WrongType:
            if kind is self.kind:
                raise
            raise values.refusal(self.kind, constant, self.name) from None
        if kind is Kind.DOUBLE and isinstance(constant, Integral):
            return int(constant)  # a double would round a large one
        return suited


@v_args(inline=True)
class _Builder(Transformer[Token, Predicate]):
    def __init__(self, data_type: DataType, parameters: dict[int, object]) -> None:
        super().__init__(visit_tokens=False)
        self._data_type = data_type
        self._parameters = parameters
        self.features: dict[str, None] = {}

    def predicate(self, *parts: Predicate) -> Predicate:
        return Junction(True, parts)

    def conjunction(self, *parts: Predicate) -> Predicate:
        return Junction(False, parts)

    def negate(self, part: Predicate) -> Predicate:
        return Not(part)

    def compare(self, left: object, comparator: str, right: object) -> Predicate:
        if not isinstance(left, _Name):
            left, comparator, right = right, _MIRRORED.get(comparator, comparator), left
        feature = _feature(left)
        kind = feature.compared_as
        if not isinstance(right, _Name):
            return predicates.Compare(feature.name, COMPARATORS[comparator], feature.suited(right))
        if kind and right.compared_as not in (kind, None):
            raise WrongType(
                f"{feature.name} ({feature.kind}) cannot be compared with {right.name} ({right.kind})"
            )
        return predicates.CompareFeatures(feature.name, COMPARATORS[comparator], right.name)

    def among(self, operand: object, negated: Token | None, *constants: object) -> Predicate:
        feature = _feature(operand)
        return _unless(negated, predicates.Among(feature.name, frozenset(map(feature.suited, constants))))

    def between(self, operand: object, negated: Token | None, low: object, high: object) -> Predicate:
        bounds = self.compare(operand, ">=", low), self.compare(operand, "<=", high)
        return _unless(negated, Junction(False, bounds))

    def like(self, operand: object, negated: Token | None, word: Token, pattern: object) -> Predicate:
        feature = _feature(operand)
        if feature.compared_as not in (Kind.STRING, None) or not isinstance(pattern, str):
            raise WrongType(
                f"LIKE compares text with text, not {feature.name} ({feature.kind}) with {pattern!r}"
            )
        return _unless(negated, predicates.Like(feature.name, pattern, word.type == "ILIKE"))

    def is_null(self, operand: object, negated: Token | None) -> Predicate:
        return _unless(negated, predicates.IsNull(_feature(operand).name))

    def is_true(self, feature: _Name) -> Predicate:
        return self.compare(feature, "=", True)

    def name(self, token: Token) -> _Name:
        if (name := name_of(token)) == ID:
            return _Name(name, Kind.STRING, Kind.STRING)
        feature = self._data_type.feature(name)
        self.features[name] = None
        return _Name(name, feature.type.kind if feature.type else None, feature.type_name)

    def string(self, token: Token) -> str:
        return token[1:-1].replace(token[0] * 2, token[0])

    def number(self, token: Token) -> int | float:
        return int(token) if token.lstrip("+-").isdigit() and len(token) < 100 else float(token)

    def true(self) -> bool:
        return True

    def false(self) -> bool:
        return False

    def null(self) -> None:
        return None

    def parameter(self, mark: Token) -> Any:
        return self._parameters[mark.start_pos or 0]


def _feature(operand: object) -> _Name:
    if not isinstance(operand, _Name):
        raise Invalid(f"a condition needs a feature, and {operand!r} is a value: leave a name unquoted")
    return operand


def _unless(negated: Token | None, predicate: Predicate) -> Predicate:
    return Not(predicate) if negated else predicate
