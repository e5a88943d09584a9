"""What a function's code says, without its layout, comments, name or place."""

import ast
import dis
import linecache
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import TypeVar

# Defaults and decorators count by their values, and the rest changes no result.
_IGNORED = {"annotation", "returns", "type_comment", "type_params", "ctx", "kind"}
_IGNORED_AT_TOP = {"name", "decorator_list"}

Found = TypeVar("Found")
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True, eq=False)
class ParsedSource:
    tree: ast.Module
    definitions: list[Definition]
    compiled: list[CodeType]  # the file's own code first


def once_per_code(study: Callable[[CodeType], Found]) -> Callable[[CodeType], Found]:
    """A workflow asks on every run. By identity, since equal code may come from different sources."""
    cached = lru_cache(maxsize=4096)(lambda code, _: study(code))
    return lambda code: cached(code, id(code))


def text_of(code: CodeType) -> str:
    """Its syntax tree. With no source, as at a prompt, or an edited one, its instructions stand in."""
    return text_from(code, _definition(code, source_of(code.co_filename)))


def text_from(code: CodeType, node: ast.AST | None) -> str:
    if node is None:
        return _listing(code)
    return repr(
        [_dump(value) for name, value in ast.iter_fields(node) if name not in _IGNORED | _IGNORED_AT_TOP]
    )


def definition_of(code: CodeType, source: ParsedSource) -> Definition | None:
    """Also where an edit elsewhere in the file has moved it since it was imported."""
    listing = _listing(code)
    moved = (
        each for each in source.compiled if each.co_qualname == code.co_qualname and _listing(each) == listing
    )
    return _definition(code, source) or _definition(next(moved, code), source)


def source_of(file: str) -> ParsedSource:
    linecache.checkcache(file)
    return _parsed("".join(linecache.getlines(file)))


def within(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from within(constant)


def _definition(code: CodeType, source: ParsedSource) -> Definition | None:
    nodes, compiled = source.definitions, source.compiled
    listing = _listing(code)
    if not any(
        other.co_firstlineno == code.co_firstlineno and _listing(other) == listing for other in compiled
    ):
        return None
    starts = [(line, column) for line, _, column, end in code.co_positions() if line and column and end]
    if code.co_name != "<lambda>":
        named = [node for node in nodes if not isinstance(node, ast.Lambda) and node.name == code.co_name]
        return next((node for node in named if _first_line(node) == code.co_firstlineno), None)
    around = [
        node
        for node in nodes
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
        if starts and all(_spans(node.body, start) for start in starts)
    ]
    return max(around, key=lambda node: node.col_offset, default=None)


def _first_line(node: ast.FunctionDef | ast.AsyncFunctionDef) -> int:
    return node.decorator_list[0].lineno if node.decorator_list else node.lineno


def _spans(node: ast.expr, place: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= place < (node.end_lineno or 0, node.end_col_offset or 0)


@lru_cache(maxsize=128)
def _parsed(source: str) -> ParsedSource:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            compiled = compile(tree, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return ParsedSource(ast.Module([], []), [], [])
    nodes = [node for node in ast.walk(tree) if isinstance(node, Definition)]
    return ParsedSource(tree, nodes, list(within(compiled)))


def _dump(node: object) -> object:
    """Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, list):
        return [_dump(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = [(name, value) for name, value in ast.iter_fields(node) if name not in _IGNORED]
        return type(node).__name__, [
            (name, _dump(value)) for name, value in fields if value not in (None, [])
        ]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _listing(code: CodeType) -> str:
    def shown(argument: object) -> str:
        if isinstance(argument, frozenset):
            return repr(sorted(map(repr, argument)))
        return _listing(argument) if isinstance(argument, CodeType) else repr(argument)

    return " ".join(f"{step.opname}:{shown(step.argval)}" for step in dis.get_instructions(code))
