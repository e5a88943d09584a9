"""Children go with their parents, and nothing that is taken from them leaves a parent that counts as done."""

import pytest

import hybridray as hr
from hybridray.model import cells
from tests.derive.expansion.lines import contents, counts, lines, named, words
from tests.kills import killed_at

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.mark.parametrize("by_statement", [False, True])
def test_deleting_a_parent_deletes_its_descendants(family, warehouse, by_statement):
    files, parts, found = family
    assert (
        warehouse.execute("DELETE FROM files WHERE id = 'a'").changed == 1
        if by_statement
        else files.delete("a")
    )
    assert (list(contents(parts)), list(contents(found))) == (["b/x"], ["b/x/00000000.bin"])


@pytest.mark.slow
def test_a_killed_delete_leaves_no_orphan_and_no_parent_that_passes_for_done(family, warehouse):
    files, parts, found = family
    whole, step = (contents(parts), contents(found)), 0

    def delete():
        with hr.open(warehouse.path) as own:
            own["files"].delete("a")

    while killed_at(step := step + 1, delete) and "a" in files:
        assert all(each["parent"].removeprefix("parts/") in parts for each in found)
        files.expand("parts", named)
        parts.expand("words", words)
        assert (contents(parts), contents(found)) == whole
    assert (step > 4, list(contents(parts)), len(found)) == (True, ["b/x"], 1)


@pytest.mark.parametrize(
    "statement",
    [
        "TRUNCATE files",
        "DROP DataType files",
        "TRUNCATE parts",
        "DROP DataType parts",
        "ALTER DataType files RENAME parts TO count",
        "ALTER DataType parts DROP parent",
        "ALTER DataType parts RENAME parent TO source_file",
        "ALTER DataType parts SET parent TTL 1 DAY",
    ],
)
def test_what_would_cut_children_off_is_refused(family, warehouse, statement):
    with pytest.raises(hr.Invalid, match=r"holds the children|children it counts|ties each child"):
        warehouse.execute(statement)
    assert list(map(len, family)) == [2, 3, 4]


def test_a_map_reduce_does_not_replace_parents_that_have_children(stored, warehouse):
    def replace():
        files.map_reduce(lambda each: [(each.id, 1)], into="rows", mode="replace", in_process=True)

    files = stored({"a": b""})
    replace()
    warehouse["rows"].expand("kids", lambda id: [b""], inputs="id", version=1)
    with pytest.raises(hr.Invalid, match="kids holds the children of rows"):
        replace()
    warehouse.execute("TRUNCATE kids")
    replace()
    assert warehouse["rows"].expand("kids", lambda id: [b""], inputs="id", version=1).added == 1


@pytest.mark.parametrize(
    ("script", "added"),
    [
        ("TRUNCATE kids", 1),
        ("DROP DataType kids", 1),
        ("DELETE FROM kids", 1),
        ("ALTER DataType kids DROP n", 0),
        ("ALTER DataType kids RENAME n TO m", 0),
        ("ALTER DataType files DROP kids", 0),
        ("TRUNCATE kids; TRUNCATE files; INSERT INTO files (path) VALUES ('a')", 1),
    ],
)
def test_the_next_run_makes_again_what_was_taken_away(stored, warehouse, script, added):
    def expand():
        return files.expand("kids", lambda id: [{"n": 7}], inputs="id")

    files = stored({"a": b""})
    assert (expand().computed, expand().computed) == (1, 0)
    warehouse.execute(script)
    assert counts(expand()) == (1, 0, 0, added, 0)
    assert [each["n"] for each in warehouse["kids"]] == [7]


def test_children_follow_a_parent_whose_count_was_dropped(family, warehouse):
    files, parts, _ = family
    warehouse.execute("ALTER DataType files DROP parts")
    files.delete("a")
    assert list(contents(parts)) == ["b/x"]


def test_an_object_that_was_put_is_a_child_only_with_the_link(family):
    files, parts, _ = family
    parts.put({"path": "a/mine", "data": b"mine"})
    parts.put({"path": "a/linked", "parent": "files/a"})
    assert files.expand("parts", named, force=True).removed == 1
    files.put({"data": b"x=new\nmine=theirs"}, "a")
    assert (
        "'a/mine' that is not a child"
        in files.expand("parts", named).errors["a"]
        == files.errors("parts")["a"]
    )
    assert parts["a/x"]["data"].read() == b"one two"
    files.delete("a")
    assert contents(parts) == {"a/mine": b"mine", "b/x": b"four"}


@pytest.mark.parametrize("others", [0, 40])  # so many that the record of the last run narrows the next
def test_a_parent_without_its_input_loses_its_children(stored, warehouse, others):
    files = stored({"a": b"1\n2", "b": b"3"} | {f"z{n}": b"" for n in range(others)})
    files.expand("lines", lines)
    files.put({"data": None}, "a")
    assert (
        files.expand("lines", lines, limit=5).removed == files.expand("lines", lines, prefix="b").removed == 0
    )
    assert counts(files.expand("lines", lines)) == (0, 1 + others, 0, 0, 2)
    assert list(contents(warehouse["lines"])) == ["b/00000000.bin"]
    files.put({"data": b"1\n2"}, "a")
    assert counts(files.expand("lines", lines)) == (1, 1 + others, 0, 2, 0)


def test_an_input_that_expires_takes_the_children_with_it(family, warehouse, monkeypatch):
    files, parts, found = family
    warehouse.execute("ALTER DataType files SET data TTL 1 DAY")
    later = cells.now() + 2 * 86400 * 10**6
    monkeypatch.setattr(cells, "now", lambda: later)
    assert (files.expand("parts", named).removed, len(parts), len(found)) == (3, 0, 0)


def test_an_input_that_is_stale_or_has_failed_costs_no_child(stored, warehouse):
    def text(blob):
        return {"words": blob.read().decode() or None}

    def expand():
        return files.expand("kids", lambda text: [{"text": text}], inputs="text.words").removed

    files = stored(dict.fromkeys(["absent", "cleared", "failed", "stale"], b"x"))
    files.extract("text", text)
    expand()
    for id, data in {"absent": b"", "cleared": None, "failed": b"\xff"}.items():
        files.put({"data": data}, id)
    files.extract("text", text)
    files.put({"data": b"y"}, "stale")
    assert (expand(), list(contents(warehouse["kids"]))) == (2, ["failed/00000000", "stale/00000000"])
