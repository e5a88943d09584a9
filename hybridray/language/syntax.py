"""From text to a tree, or to an error that points at the place."""

from functools import cache
from importlib.resources import files

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from hybridray.errors import Invalid

MAX_LENGTH = 1_000_000
MAX_DEPTH = 100


@cache
def _parser() -> Lark:
    grammar = files("hybridray.language").joinpath("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=["script", "predicate"])


def parse(text: str, start: str) -> Tree[Token]:
    if len(text) > MAX_LENGTH:
        raise Invalid(f"a statement or filter holds at most {MAX_LENGTH:,} characters")
    try:
        tree = _parser().parse(text, start)
    except (UnexpectedToken, UnexpectedCharacters) as error:
        raise Invalid(_explain(text, error)) from None
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.children if isinstance(child, Tree)]
    if level:
        raise Invalid(f"conditions nest at most {MAX_DEPTH} deep")
    return tree


def _explain(text: str, error: UnexpectedToken | UnexpectedCharacters) -> str:
    if isinstance(error, UnexpectedCharacters):
        problem = "this quote is never closed" if error.char in "'\"`" else f"unexpected {error.char!r}"
    elif error.token.type == "$END":
        return f"{text[-200:].strip()!r} ends too early"
    else:
        problem = f"unexpected {str(error.token)!r}"
    return f"line {error.line}, column {error.column}: {problem}\n{error.get_context(text).rstrip()}"


def name_of(token: Token) -> str:
    return token.strip("`")
