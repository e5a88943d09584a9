import random
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime

import numpy as np
import pytest

from hybridray.errors import Invalid, NotFound, WrongType
from hybridray.model.catalogue import Catalogue
from hybridray.model.types import Feature
from hybridray.query.evaluation.kernels import matches
from hybridray.query.language.filters import parse_filter

KINDS = {"n": "Integer", "x": "Double", "s": "String", "notes": "String", "b": "Boolean"}
TYPE = (
    Catalogue("id")
    .create_feature_type("unknown", "Vector", None)
    .create_data_type("t", [*KINDS.items(), ("at", "DateTime"), ("url", "URL"), ("v", "unknown")], [], [])
    .data_type("t")
    .with_features([Feature("info", None, has_fields=True), Feature("info.new", None)])
)
NUMBERS = [-1, 0, 1, 2, 2**53, 2**53 + 1]
DOUBLES = [-1.5, 0.0, 1.0, 2.0**53, 1e300]
TEXTS = ["", "a", "A", "ab", "aXb", "a\nb", "é", "'", "%", "_", "\\", "[a]", "*", "?", "--"]
PATTERN_PARTS = ["%", "%", "_", "a", "A", "b", "[", "]", "*", "?", "\\%", "\\_", "\\\\", "\\a", "\\[", "'"]


def truths(text, params=(), **columns):
    return matches(parse_filter(text, params, TYPE), len(next(iter(columns.values()))), columns.__getitem__)


def random_filter(rng, params, depth):
    """Text that means the same here and in SQLite. Its parameters are added to `params`."""

    def constant(choices):
        value = rng.choice(choices)
        if rng.random() < 0.3:
            params.append(value)
            return "?"
        return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)

    def part():
        return random_filter(rng, params, depth - 1)

    names, pool = rng.choice(
        [(["n", "x"], NUMBERS + DOUBLES), (["s", "notes"], TEXTS), (["b"], [True, False])]
    )
    name, negated = rng.choice(names), rng.choice(["", "NOT"])
    comparator = rng.choice(["=", "==", "!=", "<>", "<", "<=", ">", ">="])
    pattern = "".join(rng.choices(PATTERN_PARTS, k=rng.randrange(4)))
    tests = [
        lambda: f"{name} {comparator} {constant(pool)}",
        lambda: f"{constant(pool)}{comparator}{name}",
        lambda: f"{name} {comparator} {rng.choice(names)}",
        lambda: f"{name} {negated} IN ({constant(pool)}, {constant(pool)})",
        lambda: f"{name} {negated} BETWEEN {constant(pool)} AND {rng.choice(names)}",
        lambda: f"{name} is {negated} null",
        lambda: f"s {negated} LIKE {constant([pattern])}",
        lambda: "b",
    ]
    junctions = [
        lambda: f"{part()} AND {part()}",
        lambda: f"{part()} or {part()}",
        lambda: f"NOT {part()}",
        lambda: f"({part()})",
    ]
    return rng.choice(junctions if depth else tests)()


@pytest.mark.slow
def test_random_filters_agree_with_sqlite():
    rng = random.Random(0)
    pools = [NUMBERS, DOUBLES, TEXTS, TEXTS, [True, False]]
    rows = [[None if rng.random() < 0.25 else rng.choice(pool) for pool in pools] for _ in range(100)]
    columns = dict(zip(KINDS, zip(*rows, strict=True), strict=True))
    with closing(sqlite3.connect(":memory:")) as db, closing(sqlite3.connect(":memory:")) as plain:
        # SQLite's own LIKE, with the escape that ours has by default.
        plain.execute("PRAGMA case_sensitive_like = ON")
        like = "SELECT ?2 LIKE ?1 ESCAPE '\\'"
        db.create_function("like", 2, lambda *arguments: plain.execute(like, arguments).fetchone()[0])
        db.execute(f"CREATE TABLE t ({', '.join(KINDS)})")
        db.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", rows)
        for n in range(1500):
            params = []
            text = random_filter(rng, params, n % 5)
            expected = [truth for (truth,) in db.execute(f"SELECT {text} FROM t", params)]
            assert truths(text, params, **columns) == expected, (text, params)


def test_dates_compare_as_instants():
    at = [datetime(2019, 1, 1, hour, tzinfo=UTC) for hour in (0, 12)] + [None]
    assert truths("at > '2019/01/01'", at=at) == [False, True, None]
    assert truths("at = ?", [date(2019, 1, 1)], at=at) == [True, False, None]
    assert truths("at IN ('2019-01-01 21:00+09:00')", at=at) == [False, True, None]


def test_a_large_numpy_integer_is_not_rounded():
    assert truths("n = ?", np.array([2**53 + 1]), n=[2**53, 2**53 + 1]) == [False, True]


def test_ilike_ignores_case_in_any_script():
    assert truths('url ILIKE "%É_"', url=["a:éa", "a:ea", None]) == [True, False, None]


def test_many_wildcards_do_not_backtrack_without_bound():
    assert truths("s LIKE ?", ["%a" * 50 + "b"], s=["a" * 1000]) == [False]


def test_a_parameter_is_only_ever_a_value():
    assert truths("s = ? OR s = '?'", ["' OR b --"], s=["' OR b --", "?", ""]) == [True, True, False]


def test_a_filter_names_the_features_that_it_reads():
    text = "id > 'a' AND `n` = 1 AND v IS NULL AND info.new > 2 AND n < 3"
    assert parse_filter(text, [], TYPE).features == ("n", "v", "info.new")


def test_a_long_filter_is_fine():
    assert truths(" OR ".join(f"n = {n}" for n in range(2000)), n=[1999, 2000]) == [True, False]


@pytest.mark.parametrize(
    ("text", "params", "error", "message"),
    [
        ("n > 1\nAND AND", [], NotFound, "no feature of t named 'AND'"),
        ("n > 1 AND\n  s = = 2", [], Invalid, "line 2, column 7: unexpected '='"),
        ("n = 1 andb", [], Invalid, "line 1, column 7: unexpected 'andb'"),
        ("s = 'it''s", [], Invalid, "this quote is never closed"),
        ("", [], Invalid, "line 1, column 1: the text ends too early"),
        ("NOT " * 5000 + "b", [], Invalid, "nest at most 64 deep"),
        (len, [], WrongType, "is text, not builtin"),
        ("note = 'a'", [], NotFound, "did you mean 'notes'"),
        ("n = '1'", [], WrongType, "'n' is of type Integer, and cannot take str"),
        ("n", [], WrongType, "'n' is of type Integer, and cannot take bool"),
        ("at > '1/2/2019'", [], WrongType, "write the year first"),
        ("n = s", [], WrongType, "cannot be compared"),
        ("n LIKE '1%'", [], WrongType, "LIKE compares text with text"),
        ("v = 1", [], WrongType, "only IS NULL can test it"),
        ("info = 1", [], WrongType, "only IS NULL can test it"),
        ("n IN (1, NULL)", [], Invalid, "write n IS NULL"),
        ("'s' = 'a'", [], Invalid, "leave a name unquoted"),
        ("n IN ?", ["12"], WrongType, "takes a list"),
        ("n IN ?", [[1, "2"]], WrongType, "cannot take str"),
        ("n = ?", [1, 2], Invalid, "has 1 '.' marks, but 2 parameters"),
        *[("s = ?", params, Invalid, "params is a list") for params in ("a", 5, {"s": "a"}, {"a"})],
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_filter_is_refused_with_its_cause(text, params, error, message):
    with pytest.raises(error, match=message):
        parse_filter(text, params, TYPE)
