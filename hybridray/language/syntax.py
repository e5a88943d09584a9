"""From text to a tree, or to an error that points at the place."""

import re
import reprlib
from functools import cache
from importlib.resources import files

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from hybridray.errors import Invalid, WrongType
from hybridray.model.text import printable

MAX_LENGTH = 1_000_000
MAX_DEPTH = 100
CONTEXT = 40  # characters shown on each side of a mistake

_WORD = re.compile(r"\w+")
_STRAYS = {
    **dict.fromkeys("'\"`", "this quote is never closed"),
    "-": "unexpected '-'; a name that holds one goes in `backticks`",
}


@cache
def _parser() -> Lark:
    grammar = files("hybridray.language").joinpath("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=["script", "predicate"])


def parse(text: str, start: str) -> Tree[Token]:
    if not isinstance(text, str):
        raise WrongType(f"a statement or filter is text, not {type(text).__name__}")
    if len(text) > MAX_LENGTH:
        raise Invalid(f"a statement or filter holds at most {MAX_LENGTH:,} characters")
    tree = _tree(text, start)
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.children if isinstance(child, Tree)]
    if level:
        raise Invalid(f"conditions nest at most {MAX_DEPTH} deep")
    return tree


def _tree(text: str, start: str) -> Tree[Token]:
    parser = _parser().parse_interactive(text, start)
    try:
        for token in parser.iter_parse():
            # Where only a keyword can stand, the lexer would take the OR from the front of "order".
            if (word := _WORD.match(text, token.start_pos or 0)) and len(word[0]) > len(token):
                raise _error(text, word.start(), f"unexpected {word[0]!r}")
        return parser.feed_eof()  # type: ignore[no-any-return, no-untyped-call]
    except UnexpectedCharacters as error:
        problem = _STRAYS.get(error.char, f"unexpected {error.char!r}")
        raise _error(text, error.pos_in_stream or 0, problem) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise _error(text, len(text.rstrip()), "the text ends too early") from None
        raise _error(text, error.token.start_pos, f"unexpected {reprlib.repr(str(error.token))}") from None


def _error(text: str, position: int, problem: str) -> Invalid:
    *earlier, before = text[:position].split("\n")
    after = text[position : position + CONTEXT].partition("\n")[0].rstrip()
    left, right = (printable(part.replace("\t", " ")) for part in (before[-CONTEXT:], after))
    return Invalid(
        f"line {len(earlier) + 1}, column {len(before) + 1}: {problem}\n{left}{right}\n{' ' * len(left)}^"
    )


def name_of(token: Token) -> str:
    return token.strip("`")
