"""`to_arrow` builds the usual columns without decoding each value, and must agree with `scan`."""

from datetime import UTC, datetime

import pytest

JOB = {"inputs": "n", "in_process": True, "progress": False}


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("Integer", [0, None, -(2**63), 2**63 - 1]),
        ("Double", [0.0, None, -1.5, float("inf"), 5e-324]),
        ("DateTime", [datetime(1, 1, 1, tzinfo=UTC), None, datetime(2013, 9, 12, 1, 2, 3, 4, UTC)]),
        ("String", ["", None, "é\0"]),
    ],
)
def test_a_column_has_the_values_that_were_put(kind, given, warehouse):
    warehouse.execute(f"CREATE DataType A (n Integer, x {kind}) KEY (n)")
    for n, value in enumerate(given):
        warehouse["A"].put({"n": n, "x": value})
    warehouse["A"].extract("y", lambda n: given[n], returns=kind, **JOB)
    assert warehouse["A"].to_arrow(["x", "y"]).to_pydict() == {"x": given, "y": given}


def test_a_double_that_was_an_integer_and_text_that_is_not_utf8(warehouse):
    warehouse.execute("CREATE DataType A (n Integer, s String) KEY (n)")
    for n, text in enumerate(["caf\udce9", "é"]):
        warehouse["A"].put({"n": n, "s": text})
        warehouse["A"].extract("x", lambda n: 0.5 if n else 3, **JOB)
    assert warehouse["A"].to_arrow(["s", "x"]).to_pydict() == {"s": ["caf\\udce9", "é"], "x": [3.0, 0.5]}


def test_a_number_of_a_deleted_object_does_not_come_back(warehouse):
    warehouse.execute("CREATE DataType A (n Integer, x Integer) KEY (n)")
    warehouse.execute("INSERT INTO A (n, x) VALUES (1, 5), (2, 6); DELETE FROM A WHERE n = 1")
    warehouse["A"].put({"n": 1})
    assert warehouse["A"].to_arrow("x").to_pydict() == {"x": [None, 6]}
