import io
import math
import subprocess
import sys
from collections import Counter
from datetime import UTC, date, datetime

import numpy as np
import pytest
from PIL import Image

import hybridray as hr
from bench.photos import photo
from hybridray.similarity import Correlation, Cosine, Haar, MinHash, PerceptualHash
from hybridray.similarity.bounds import Evidence, largest_error
from hybridray.similarity.index import Index, key_for
from hybridray.similarity.packing import pack, unpack

RANDOM = np.random.default_rng(0)


def apart(signature, one, other):
    return signature.distance(signature.sign(one), signature.sign(other))


def test_haar_keeps_each_blocks_mean_and_spread():
    assert Haar(blocks=2).sign([1, 3, 10, 10]).tolist() == [2, 10, 1, 0]
    assert Haar(blocks=3).sign([9, 1, 3, 10, 10]).tolist() == [5, 2, 10, 4, 1, 0]
    assert Haar(blocks=1).sign([2, 2, 2]).tolist() == [2, 0]
    assert Haar().sign([1, 3]).tolist() == [1, 3]


def test_haar_looks_past_noise_and_sees_a_brief_change_or_a_fast_one():
    calm, brief = np.zeros(8192), np.r_[np.zeros(8176), np.full(16, 10)]
    assert apart(Haar(), calm + RANDOM.normal(size=8192), calm + RANDOM.normal(size=8192)) < 1.5
    assert apart(Haar(), calm, brief) == 10
    assert apart(Haar(), calm, np.resize([10, -10], 8192)) == 10


def test_haar_keeps_columns_apart():
    assert Haar(blocks=1).sign([[1, 10], [3, 10]]).tolist() == [2, 10, 1, 0]


def test_cosine_and_correlation_agree_with_their_formulas():
    one, other = RANDOM.normal(3, size=(2, 50))
    cosine = one @ other / np.linalg.norm(one) / np.linalg.norm(other)
    assert apart(Cosine(), one, 1e200 * other) == pytest.approx(1 - cosine)
    assert apart(Correlation(), one, 5 + 2 * other) == pytest.approx(1 - np.corrcoef(one, other)[0, 1])
    assert apart(Cosine(), one, one) == 0


def test_minhash_estimates_the_share_of_different_shingles():
    words = [f"w{n}" for n in range(6000)]
    assert apart(MinHash(words=1, hashes=1024), words[:5000], words[1000:]) == pytest.approx(1 / 3, abs=0.05)
    assert apart(MinHash(), words[:100], words[100:200]) == 1
    assert apart(MinHash(), "天地玄黄宇宙洪荒日月盈昃辰宿列张", "天地玄黄宇宙洪荒日月盈昃辰宿列寒") < 0.3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_minhash_reads_text_in_utf_8_however_it_was_saved(encoding):
    assert apart(MinHash(), "Un café\r\nau  lait".encode(encoding), "un cafe\u0301 au lait") == 0


@pytest.mark.slow
def test_a_picture_is_near_its_copies_in_any_form():
    picture = Image.open(io.BytesIO(photo(0)))
    for copy in picture.resize((200, 150)), np.asarray(picture.convert("L")):
        assert apart(PerceptualHash(), photo(0), copy) <= 4
    assert apart(PerceptualHash(), photo(0), picture.rotate(180)) > 16


@pytest.mark.parametrize(
    ("signature", "value", "cause"),
    [
        (Haar(), [1.0, math.nan], "gaps"),
        (Haar(), [1.0, math.inf], "gaps"),
        (Haar(), np.ma.masked_equal([1, 2], 2), "gaps"),
        (Haar(), [1.0, None], "not an array"),
        (Haar(), [], "not an array"),
        (Haar(), "12", "not an array"),
        (Cosine(), [0, 0], "zeros"),
        (Correlation(), [0.1] * 7, "constant"),
        (MinHash(), " \n", "no words"),
        (MinHash(), iter(["a"]), "neither"),
        (PerceptualHash(), Image.new("RGB", (40, 40), "red"), "too plain"),
        (PerceptualHash(), np.zeros((9, 9)), "not a picture"),
    ],
)
def test_what_could_match_by_accident_is_refused(signature, value, cause):
    with pytest.raises(hr.Invalid, match=cause):
        signature.sign(value)


def test_a_missing_row_puts_a_pandas_series_in_another_family():
    pandas = pytest.importorskip("pandas")
    hours = pandas.Series(1.0, pandas.date_range("2024-01-01", periods=10, freq="h", tz="UTC"))
    assert Haar().family(hours[:9]) == Haar().family(hours[1:]) != Haar().family(hours.drop(hours.index[4]))
    assert Haar().family(hours.to_frame("cpu")) != Haar().family(hours.to_frame("disk"))
    assert Haar().family(pandas.Series({"a": 1})) != Haar().family(pandas.Series({"b": 1}))


def test_the_index_finds_near_signatures_while_its_members_are_replaced():
    index, signatures = Index(), RANDOM.normal(size=(1500, 300))
    found = 0
    for number, signature in enumerate(signatures):
        index.add(b"%d" % number, key_for(b"a family", signature))
        if number >= 400:
            index.remove(b"%d" % (number - 400))
            proposed = index.candidates(
                key_for(b"a family", signatures[number - 200] + RANDOM.normal(0, 0.1, 300))
            )
            assert min(map(int, proposed)) > number - 400
            found += b"%d" % (number - 200) in proposed
    assert found >= 0.99 * 1100
    assert index.candidates(key_for(b"another!", signatures[-1])) == []


def test_the_index_does_not_crash_libraries_that_are_loaded_after_it():
    program = """
import numpy as np
from hybridray.similarity.index import Index, key_for
index, key = Index(), key_for(b"a family", np.ones(3))
for number in range(20):
    index.add(b"%d" % number, key)
assert index.candidates(key)
import pyarrow
print(pyarrow.scalar(0, pyarrow.timestamp("s", "+01:00")).as_py())
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"1970-01-01 01:00:00+01:00\n"


def test_a_result_comes_back_with_its_types():
    result = {
        "plain": [None, True, -(2**63), 1.5, "caf\udce9", b"\0", (1, [2])],
        (1, 2): [
            np.float32(1.5),
            np.bool_(True),
            np.arange(8, dtype="u1").reshape(2, 2, 2).T,
            np.empty((0, 3)),
        ],
        3: [date(2024, 1, 2), datetime(2024, 1, 2, 3), datetime(2024, 1, 2, tzinfo=UTC)],
    }
    assert repr(unpack(pack(result))) == repr(result)


def test_pandas_tables_are_kept_and_compared():
    pandas = pytest.importorskip("pandas")
    days = pandas.date_range("2024-01-01", periods=2, tz="UTC", name="day")
    frame = pandas.DataFrame({"cpu": np.float32([1, math.nan]), "state": ["up", None]}, days)
    for table in frame, frame["cpu"], pandas.Series([1, 2]), pandas.DataFrame(np.eye(2)):
        kept = unpack(pack(table))
        assert kept.equals(table) and largest_error(kept, table) == 0
        assert getattr(kept, "name", None) == getattr(table, "name", None)
        kept.iloc[0] = kept.iloc[1]
    assert largest_error(frame, frame.assign(cpu=frame["cpu"] + 2)) == 2
    for other in frame.shift(freq="D"), frame.assign(state="down"), frame["cpu"], 1.0, None:
        assert largest_error(frame, other) == largest_error(other, frame) == math.inf
    with pytest.raises(hr.WrongType, match="Arrow"):
        pack(pandas.Series([1, "a"]))


@pytest.mark.parametrize(
    "result", [object(), {1}, Counter(), 2**64, np.array(["a"]), np.ma.masked_equal([1], 1)]
)
def test_other_results_are_refused(result):
    with pytest.raises(hr.WrongType, match="A workflow keeps"):
        pack([result])


@pytest.mark.parametrize(
    ("reused", "exact", "error"),
    [
        (1, 3.5, 2.5),
        (2**60, 2**60 + 1, 1),
        (np.uint8([1, 9]), np.uint8([4, 9]), 3),
        ({"a": [1, (2, "x")]}, {"a": [2, (4, "x")]}, 2),
        (np.array([math.nan, math.inf, 1]), np.array([math.nan, math.inf, 2]), 1),
        (math.nan, 1, math.inf),
        (np.zeros(1), np.zeros(2), math.inf),
        ([1], [1, 1], math.inf),
        ({"a": 1}, {"b": 1}, math.inf),
        ("cat", "dog", math.inf),
        (None, np.zeros(2), math.inf),
        (None, None, 0),
    ],
)
def test_the_largest_error(reused, exact, error):
    assert largest_error(reused, exact) == error


def evidence_of(*pairs):
    evidence = Evidence()
    for pair in pairs:
        evidence.note(*pair)
    return evidence


def test_a_threshold_is_learned_from_enough_pairs_and_not_from_lucky_ones():
    assert evidence_of(*[(1, 0.1)] * 4).threshold(None, 1) is None
    assert evidence_of(*[(1, 0.1)] * 5).threshold(None, 1) == 1.25
    assert evidence_of(*[(1, 0.1)] * 5, (50, 0), (60, 0)).threshold(None, 1) == 1.25
    assert evidence_of(*[(1, 1)] * 5).threshold(None, 1) == 0.9


def test_a_breach_caps_any_threshold():
    evidence = evidence_of(*[(4, 0.1)] * 9, (2, 3))
    assert evidence.threshold(None, 1) is None
    assert [evidence.threshold(10, 1), evidence.threshold(10, 3), evidence.threshold(10, None)] == [
        1.8,
        10,
        10,
    ]
    assert evidence_of((0, 3)).threshold(10, 1) is None
