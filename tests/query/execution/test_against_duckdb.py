"""Seeded random queries, which must give the rows that DuckDB gives."""

import math
import random
from contextlib import closing
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pytest

import hybridray as hr
from hybridray.query.evaluation import grouping, ordering
from hybridray.query.execution import sources

# Doubles are quarters, so that a sum does not depend on its order.
POOLS = {
    "n": [-7, -1, 0, 1, 2, 3, 100],
    "m": list(range(-20, 40)),
    "big": [2**62, 2**63 - 1, -(2**63), 5],
    "x": [-1.5, -0.0, 0.0, 0.25, 1.0, 2.0, 100.75],
    "odd": [math.nan, -math.nan, math.inf, -math.inf, -0.0, 0.0, 1.5],
    "s": ["", "a", "A", "ab", "aXb", "a\nb", "é", "É", "%", "日本"],
    "label": ["cat", "dog", "Cat"],
    "b": [True, False],
    "seen": [datetime(year, 1, 1, tzinfo=UTC) for year in (1969, 2013, 2020)],
    "tags": [[], ["cat"], ["dog", "cat", "a"], ["é", None]],
}
DEFINITION = """CREATE DataType t (n Integer, m Integer, big Integer, x Double, odd Double, s String,
    label String, b Boolean, seen DateTime, tags List<String>)"""


class Writer:
    """Writes text that means the same in both. NaN is not compared, and nothing overflows."""

    def __init__(self, rng):
        self.rng = rng

    def one(self, *forms):
        """Each field of the form names the method that fills it."""
        return self.rng.choice(forms).format_map(self)

    def __getitem__(self, name):
        self.depth = getattr(self, "depth", 0) + 1
        text = getattr(self, name)()
        self.depth -= 1
        return text

    def leaf_or(self, leaves, forms):
        return self.one(*(leaves if self.rng.random() < 0.2 * getattr(self, "depth", 0) else leaves + forms))

    def integer(self):
        forms = ["{integer} + {integer}", "{integer}-{small}", "{integer} * {small}", "({integer})", "- n"]
        forms += ["{integer} % 3", "abs({integer})", "length({text})", "length(tags)"]
        return self.leaf_or(["n", "m"], forms)

    def small(self):
        return self.one("n", "2", "(-3)", "0")

    def number(self):
        forms = ["{integer}", "{number} + {number}", "({number}) * 5e-1", "({integer}) / 4", "floor(x)"]
        return self.leaf_or(["x", "n"], [*forms, "x % 2", "1 - {number}", "abs({number})"])

    def text(self):
        return self.leaf_or(["s", "label"], ["lower({text})", "upper({text})"])

    def sign(self):
        return self.one("=", "!=", "<>", "<", "<=", ">", ">=")

    def no(self):
        return self.one("", "NOT")

    def word(self):
        return "'" + self.rng.choice(POOLS["s"] + POOLS["label"]) + "'"

    def pattern(self):
        return (
            "'"
            + "".join(self.rng.choices(["%", "%", "_", "a", "A", "b", "é", "."], k=self.rng.randrange(4)))
            + "'"
        )

    def condition(self):
        tests = ["b", "{number} {sign} {number}", "{number} {sign} {small}", "25e-2 {sign} {number}"]
        tests += ["{text} {sign} {word}", "{text} {sign} {text}", "{number} {no} IN (0, 2, 25e-2)"]
        tests += ["{text} {no} IN ({word}, {word})", "{number} {no} BETWEEN -1 AND {integer}"]
        tests += ["{text} {no} LIKE {pattern}", "{text} ILIKE {pattern}", "{any} IS {no} NULL"]
        tests += ["{word} {no} IN tags", "label IN tags", "seen {sign} '2013-01-01'", "n {no} IN (m, 1)"]
        forms = ["{condition} AND {condition}", "{condition} OR {condition}", "NOT ({condition})"]
        forms += ["({condition}) IS {no} TRUE", "({condition}) IS {no} FALSE", "({condition})"]
        return self.leaf_or(tests, forms * 2)

    def any(self):
        return self.one(*["{single}"] * 9, "tags")

    def single(self):
        return self.one("{integer}", "{number}", "{text}", "({condition})", *list(POOLS)[:-1])

    def total(self):
        forms = ["COUNT(*)", "COUNT({any})", "COUNT(DISTINCT {any})", "SUM({number})", "AVG({number})"]
        return self.one(*forms, "SUM(DISTINCT {number})", "AVG(DISTINCT n)", "MAX(m) - MIN({number})")

    def aggregate(self):
        return self.one(
            "{total}", "{total}", "MIN({single})", "MAX({single})", "SUM(big)", "SUM(odd)", "SUM(b)"
        )

    def some(self, name, most, least=1):
        return [self[name] for _ in range(self.rng.randint(least, most))]

    def query(self):
        """Ours, and DuckDB's, in which ties are settled as we settle them."""
        shape = self.one("rows", "groups", "groups", "distinct")
        shown, clauses = self.some("any", 3, shape != "groups"), self.one("", "WHERE {condition}")
        ties, unshown = [str(n + 1) for n in range(len(shown))], []
        if shape == "rows":
            shown, ties, unshown = [*shown, self.one("id", "tags", "n")], ["id"], self.some("any", 2)
        if shape == "groups":
            keys = [self.rng.choice([each, f"c{n}", str(n + 1)]) for n, each in enumerate(shown)]
            clauses += f" GROUP BY {', '.join(keys)}" * bool(keys)
            clauses += self.one("", "", " HAVING {total} {sign} 2")
            shown, unshown = shown + self.some("aggregate", 3), [self["aggregate"]]
        known = [key for n, each in enumerate(shown) for key in (each, f"c{n}", str(n + 1))]
        order = [
            self.rng.choice(known + unshown)
            + self.one("", " ASC", " DESC")
            + self.one("", " NULLS FIRST", " NULLS LAST")
            for _ in range(self.rng.randint(0, 2))
        ]
        columns = ", ".join(f"{each} AS c{n}" for n, each in enumerate(shown))
        start = f"SELECT {'DISTINCT' * (shape == 'distinct')} {columns} FROM t {clauses}"
        limit = self.one("", "LIMIT 1", "LIMIT 7", "LIMIT 50 OFFSET 3")
        return [
            f"{start} {'ORDER BY ' * bool(keys)}{', '.join(keys)} {limit}" for keys in (order, order + ties)
        ]


def comparable(value):
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else float(f"{value:.12g}")
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    rng = random.Random(0)
    rows = [
        {name: None if rng.random() < 0.2 else rng.choice(pool) for name, pool in POOLS.items()}
        for _ in range(300)
    ]
    with hr.open(tmp_path_factory.mktemp("t") / "warehouse", create=True) as warehouse:
        warehouse.execute(DEFINITION)
        for n, row in enumerate(rows):
            row["id"] = f"{n:03}"
        marks = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))
        values = [value for row in rows for value in row.values()]
        warehouse.execute(f"INSERT INTO t ({', '.join(rows[0])}) VALUES {marks}", values)
        with closing(duckdb.connect(config={"threads": 1})) as db:
            db.register(
                "given", pa.Table.from_pylist([row | {"seen": comparable(row["seen"])} for row in rows])
            )
            db.execute("CREATE TABLE t AS FROM given")
            yield warehouse, db


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_random_queries_agree_with_duckdb(both, monkeypatch, seed):
    warehouse, db = both
    writer, whole = Writer(random.Random(seed)), sources.pieced_batches

    def in_pieces(*arguments):
        """Of any size, with some text as a dictionary, and some as a patch leaves them."""
        for batch in whole(*arguments):
            for start in range(0, len(batch), size := writer.rng.choice([40, 100, 300])):
                piece = batch[start : start + size]
                for n, column in enumerate(piece.columns):
                    if pa.types.is_large_string(column.type) and writer.rng.random() < 0.5:
                        piece = piece.set_column(n, piece.schema.names[n], column.dictionary_encode())
                cut = writer.rng.choice([0, 7])
                yield pa.concat_tables([piece[:cut], piece[cut:]]) if cut else piece

    monkeypatch.setattr(sources, "pieced_batches", in_pieces)
    monkeypatch.setattr("hybridray.query.evaluation.rows.PIECE_ROWS", 30)
    monkeypatch.setattr(grouping, "SLACK_ROWS", 20)
    monkeypatch.setattr(ordering, "SLACK_ROWS", 20)
    for _ in range(200):
        ours, theirs = writer.query()
        found, expected = warehouse.execute(ours), db.execute(theirs).fetchall()
        assert [list(map(comparable, row)) for row in found] == [
            list(map(comparable, row)) for row in expected
        ], ours
