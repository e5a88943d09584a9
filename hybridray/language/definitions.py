"""Parses the statements that define types."""

from lark import Token, Transformer

from hybridray.language.statements import CreateDataType, CreateFeatureType, Statement
from hybridray.language.syntax import name_of, parse


def parse_script(text: str) -> list[Statement]:
    return _Statements().transform(parse(text, "script"))


class _Statements(Transformer[Token, list[Statement]]):
    mixins = features = key = list
    feature = tuple

    def script(self, statements: list[Statement | None]) -> list[Statement]:
        return [statement for statement in statements if statement]

    def name(self, tokens: list[Token]) -> str:
        return name_of(tokens[0])

    def create_feature_type(self, parts: tuple[str, str, str | None]) -> CreateFeatureType:
        return CreateFeatureType(*parts)

    def create_data_type(
        self, parts: tuple[str, list[str] | None, list[tuple[str, str]] | None, list[str] | None]
    ) -> CreateDataType:
        name, mixins, features, key = parts
        return CreateDataType(name, mixins or [], features or [], key or [])
