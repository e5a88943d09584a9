import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridray.errors import Invalid
from hybridray.model import ids
from hybridray.model.text import printable, read_back, spelled_out, to_bytes, to_text
from hybridray.model.values import encode, kind_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)
PARTS = {
    "integer": st.integers(-(2**63), 2**63 - 1),
    "double": st.floats(allow_nan=False),
    "boolean": st.booleans(),
    "datetime": st.datetimes(),
    "text": st.text(" !aAé\uffff😀", max_size=3),
}


def id_of(*key):
    return ids.from_key([encode(kind_of(part, "f"), part, "f") for part in key])


@pytest.mark.parametrize("kind", PARTS)
@seeded
@given(data=st.data())
def test_ids_sort_as_their_keys(kind, data):
    keys = data.draw(st.lists(st.tuples(PARTS[kind], st.integers(-2, 2)), min_size=2, max_size=6))
    assert sorted(keys, key=lambda key: id_of(*key)) == sorted(keys)
    assert len({id_of(*key) for key in keys}) == len(set(keys))


def test_ids_are_those_of_format_1():
    assert id_of("a\n/caf\udce9") == b"a\n/caf\xe9"
    assert id_of(42, -1, True) == b"0000000000000000042\x1f-9999999999999999999\x1ftrue"
    assert id_of(0.0) == id_of(-0.0) == b"8000000000000000"
    assert ids.from_key([b"t" + bytes(8)]) == b"1970-01-01T00:00:00.000000Z"
    assert len(id_of("x" * 4096)) == 4096
    assert len({ids.checked(ids.random_id()) for _ in range(100)}) == 100


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ([""], "cannot be empty"),
        (["a\0"], "NUL"),
        (["é" * 2049], "at most 4096 bytes"),
        (["a\x1fb", "c"], "control characters"),
        ([float("nan")], "NaN"),
    ],
)
def test_a_key_that_makes_no_sound_id_is_refused(key, reason):
    with pytest.raises(Invalid, match=reason):
        id_of(*key)


def test_a_prefix_ends_at_the_first_id_without_it():
    prefixes = [b"a/", b"a\xff\xff", b"\xff", b""]
    assert list(map(ids.after_prefix, prefixes)) == [b"a0", b"b", None, None]


@seeded
@given(st.binary().filter(lambda name: b"\\" not in name))  # a backslash of its own is ambiguous
def test_any_name_comes_back_byte_for_byte(name):
    assert to_bytes(read_back(spelled_out(to_text(name)).encode().decode())) == name
    assert printable(to_text(name)).isprintable()
    assert to_bytes(read_back(printable(to_text(name)))) == name


def test_the_escapes_are_as_documented():
    assert spelled_out(to_text(b"caf\xe9.jpg")) == r"caf\udce9.jpg"
    assert printable("é\n\x1b[2J") == r"é\n\x1b[2J"
