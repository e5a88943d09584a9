"""Children that are named by their position, when an edit of the parent changes that."""

from itertools import count

import pytest

import hybridray as hr
from tests.derive.expansion.lines import contents, counts, lines, named, words
from tests.derive.expansion.test_upkeep import packs
from tests.kills import killed_at


@pytest.fixture
def labelled(stored, warehouse, in_process):
    """Expands a file. Each line, and each word of it, gets its content as a label."""

    def make(content, function=lines):
        (files := stored({"a": content})).expand("parts", function)
        warehouse["parts"].expand("words", words)
        for name in "parts", "words":
            warehouse.execute(f"ALTER DataType {name} ADD label String")
            for id, data in contents(warehouse[name]).items():
                warehouse[name].put({"label": data.decode()[:9]}, id)
        return files, warehouse["parts"], warehouse["words"]

    return make


def labels(collection):
    return [each["label"] for each in collection]


@pytest.mark.parametrize(
    ("edited", "expected", "added", "removed"),
    [
        ("new a b c", [None, "a", "b", "c"], 1, 0),
        ("b c", ["b", "c"], 0, 1),
        ("c a b", ["c", "a", "b"], 0, 0),
        ("a mended c", ["a", "b", "c"], 0, 0),
        ("b new c", ["b", None, "c"], 1, 1),
        ("b b a", [None, "b", "a"], 1, 1),
    ],
)
def test_labels_follow_the_content(labelled, monkeypatch, edited, expected, added, removed):
    monkeypatch.setattr("hybridray.derive.expansion.matching.AT_ONCE", 2)
    files, parts, found = labelled(b"a\nb\nc")
    files.put({"data": edited.replace(" ", "\n").encode()}, "a")
    assert counts(files.expand("parts", lines)) == (1, 0, 0, added, removed)
    assert contents(parts) == {f"a/{n:08}.bin": each.encode() for n, each in enumerate(edited.split())}
    assert all(each["path"] == each.id for each in parts)
    parts.expand("words", words)
    assert labels(parts) == labels(found) == expected


def test_a_passage_keeps_its_results_though_its_offsets_change(stored, warehouse, in_process):
    files, passages = stored({"a.txt": b"Buy milk.\n\nCall Anna."}), hr.features.passages(size=12)
    files.expand("passages", passages)
    warehouse["passages"].extract("loud", str.upper, inputs=["text"])
    files.put({"data": b"Wake early.\n\nBuy milk.\n\nCall Anna."}, "a.txt")
    files.expand("passages", passages)
    rows = [(each["start"], each["loud"]) for each in warehouse["passages"]]
    assert rows == [(0, None), (13, "BUY MILK."), (24, "CALL ANNA.")]


def test_a_name_that_is_no_position_keeps_its_labels(labelled):
    files, parts, _ = labelled(b"20240101=a\n20240102=b", named)
    files.put({"data": b"20240101=b\n20240102=a"}, "a")
    files.expand("parts", named)
    assert labels(parts) == ["a", "b"]


def test_a_child_that_cannot_be_moved_fails_its_parent(labelled, warehouse):
    files, parts, _ = labelled(b"a\n" + b"big" * 9000)
    for pack, content in packs(warehouse).items():
        pack.write_bytes(content.replace(b"big" * 9000, b"BIG" * 9000))
    files.put({"data": b"new\na\n" + b"big" * 9000}, "a")
    assert "'a/00000001.bin' cannot be moved" in files.expand("parts", lines).errors["a"]
    assert labels(parts) == ["a", "bigbigbig"]


@pytest.mark.slow
def test_a_kill_at_any_step_costs_no_label(labelled, warehouse):
    def expand():
        with hr.open(warehouse.path) as own:
            own["files"].expand("parts", lines)

    files, parts, found = labelled(b"a\nb\nc")
    for step in count(1):
        files.put({"data": b"b\nc\na"}, "a")
        was_killed = killed_at(step, expand)
        for order in ("b c a", "c b a")[step % 2], "a b c":
            files.put({"data": order.replace(" ", "\n").encode()}, "a")
            files.expand("parts", lines)
            assert labels(parts) == labels(found) == order.split()
        if not was_killed:
            break
    assert step > 15
