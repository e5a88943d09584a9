"""Several features in one pass, and `prepare=`."""

import gc
import io
import threading
from functools import partial

import numpy as np
import pytest
from PIL import Image

import hybridray as hr
from hybridray.derive.function import Extractor
from hybridray.derive.inputs import SharedBlob
from hybridray.stores.packs import PackStore
from tests.derive.numbered import column, counts, number


def png(shade):
    Image.effect_noise((96, 96), 20 + shade).convert("RGB").save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def test_each_feature_keeps_its_own_standing(numbered):
    files = numbered(10)
    files.extract("n", number, limit=4)
    functions = {"n": number, "inverse": lambda blob: 1 / number(blob), "phash": hr.features.phash}
    reports = files.extract_all(functions)
    assert [counts(each) for each in reports.values()] == [(6, 4, 0, 0), (9, 0, 0, 1), (0, 0, 10, 0)]
    assert (column(files, "n"), list(files.errors("inverse"))) == (list(range(10)), ["000"])
    files.put({"path": "001", "data": b"4"})
    reports = files.extract_all(functions)
    assert [counts(each) for each in reports.values()] == [(1, 9, 0, 0), (1, 8, 0, 1), (0, 0, 10, 0)]
    assert files.extract("inverse", functions["inverse"]).up_to_date == 9


@pytest.mark.slow
def test_an_object_is_read_once_and_then_let_go(stored, monkeypatch):
    files, reads, alive = stored({f"{n}.png": png(n) for n in range(10)}), [], []
    real = PackStore.read
    monkeypatch.setattr(PackStore, "read", lambda *given: reads.append(1) or real(*given))

    def counting(blob):
        alive.append(sum(type(each) is SharedBlob and each._bytes is not None for each in gc.get_objects()))
        return len(blob.read())

    gc.collect()  # the blobs of earlier tests
    functions = {"phash": hr.features.phash, "cedd": hr.features.cedd, "bytes": counting}
    files.extract_all(functions, splits=1, in_process=True)
    assert (len(reads), max(alive) < 5) == (10, True)
    files.extract("apart", hr.features.phash, in_process=True)
    assert np.array_equal(column(files, "phash"), column(files, "apart"))


def test_one_function_cannot_change_the_input_of_another(numbered):
    def spoiling(vector):
        vector += 100
        return vector

    files = numbered(3)
    files.extract("vector", lambda blob: [number(blob)])
    files.extract_all({"spoilt": spoiling, "first": lambda vector: int(vector[0])}, inputs="vector")
    assert column(files, "first") == [0, 1, 2]


def test_identical_inputs_are_shared_by_the_functions_that_allow_it(stored):
    files, calls = stored({f"{n:02}": b"%d" % (n % 3) for n in range(30)}), []

    def noting(name, blob):
        calls.append(name)
        return number(blob)

    functions = {"once": partial(noting, "once"), "each": (partial(noting, "each"), {"deterministic": False})}
    reports = files.extract_all(functions, in_process=True)
    assert (calls.count("once"), calls.count("each")) == (3, 30)
    assert [each.computed for each in reports.values()] == [30, 30]
    assert column(files, "once") == column(files, "each")


class Unbuildable:
    def __init__(self):
        raise OSError("no model")

    def __call__(self, blob):
        return 1


@pytest.mark.parametrize("splits", [1, 50])
def test_a_hopeless_function_costs_the_others_nothing(numbered, splits):
    files, calls = numbered(1000), []
    functions = {"bad": lambda blob: calls.append(1) / 0, "model": Unbuildable, "n": number}
    with pytest.raises(hr.JobFailed, match=r"(?s)bad.*TypeError.*model.*no model.*finished n"):
        files.extract_all(functions, splits=splits)
    assert (column(files, "n"), len(calls) < 100) == (list(range(1000)), True)
    assert not {"bad", "model"} & set(files.features)


def test_a_run_of_bad_files_for_one_function_is_counted_once(stored):
    files = stored({f"{n:03}": b"%d" % n if n >= 300 else b"bad %d" % n for n in range(400)})
    functions = {"n": number, "length": lambda blob: blob.size}
    reports = files.extract_all(functions, splits=4, strategy="kr", in_process=True)
    assert [counts(each) for each in reports.values()] == [(100, 0, 0, 300), (400, 0, 0, 0)]


def test_options_pass_over_the_built_ins(stored):
    files = stored({f"{n}.png": png(n) for n in range(5)})
    functions = {"phash": hr.features.phash, "batch": lambda sizes: [len(sizes)] * len(sizes)}
    files.extract_all(functions, batch_size=5, prepare=lambda blob: blob.size, splits=1, in_process=True)
    assert column(files, "batch") == [5] * 5
    assert files.extract("phash", hr.features.phash, in_process=True).up_to_date == 5


def test_one_refusal_leaves_every_feature_as_it_was(numbered):
    files = numbered(3)
    files.extract("n", number)
    with pytest.raises(hr.Invalid, match="stored feature"):
        files.extract_all({"n": lambda blob: -1, "size": number}, if_changed="keep")
    assert files.extract("n", number).up_to_date == 3


@pytest.mark.parametrize(
    ("functions", "options", "message"),
    [
        ({}, {}, "dict of functions"),
        ([number], {}, "dict of functions"),
        ({"n": (number, {"limit": 2})}, {}, "option of a single function"),
        ({"n": number}, {"prepair": 2}, "did you mean 'prepare'"),
        ({"n": number}, {"retries": -1}, "at least 0"),
        ({"n": number}, {"rate": 0}, "above zero"),
        ({"n": number}, {"rate": "fast"}, "above zero"),
        ({"n": number}, {"concurrency": 4}, "for an async function"),
        ({"n": number}, {"prepare": "resize"}, "plain function"),
        ({"n": number}, {"prepare": lambda: 0}, "cannot take the inputs"),
        ({"n": lambda a, b: 0}, {"prepare": number}, "the one value"),
    ],
)
def test_a_wrong_call_is_explained(numbered, functions, options, message):
    with pytest.raises((hr.Invalid, TypeError), match=message):
        numbered(1).extract_all(functions, **options)


def test_the_next_batch_is_prepared_during_a_call_and_no_more(numbered):
    files, prepared, ahead = numbered(200), threading.Semaphore(0), []

    def prepare(blob):
        prepared.release()
        return np.array([number(blob)])

    class Model:
        calls = 0

        def __call__(self, arrays):
            self.calls += 1
            if self.calls == 1:
                ahead.append(sum(prepared.acquire() for _ in range(20)))
                ahead.append(sum(prepared.acquire(timeout=0.01) for _ in range(20)))
            return np.concatenate(arrays) * 2

    files.extract("twice", Model, prepare=prepare, batch_size=10, splits=1, num_cpus=4, version=1)
    assert (ahead[0], ahead[1] <= 10) == (20, True)
    assert column(files, "twice") == list(range(0, 400, 2))


def test_a_failure_in_prepare_or_in_a_batch_is_one_objects_alone(numbered):
    def prepare(blob, path):
        return np.array([12 // (number(blob) - 2), int(path)])

    def shifted(arrays):
        for array in arrays:
            array += 100
        assert 105 not in [array[1] for array in arrays]
        return [int(array[1]) for array in arrays]

    files = numbered(8)
    report = files.extract("n", shifted, prepare=prepare, inputs=["data", "path"], batch_size=4, splits=1)
    assert [cause.partition(":")[0] for cause in report.errors.values()] == [
        "ZeroDivisionError",
        "AssertionError",
    ]
    assert column(files, "n") == [100, 101, None, 103, 104, None, 106, 107]


def test_a_hung_prepare_costs_no_other_functions_result(numbered, call_clock):
    def stuck(blob):
        return release.wait() if number(blob) == 3 else number(blob)

    files, release = numbered(20), threading.Event()
    call_clock.leap_at("stuck", "003")
    functions = {"before": abs, "stuck": (abs, {"prepare": stuck}), "after": abs}
    reports = files.extract_all(functions, prepare=number, timeout=0.5, version=1)
    release.set()
    assert [list(each.errors) for each in reports.values()] == [[], ["003"], []]
    assert column(files, "before") == column(files, "after") == list(range(20))


def test_prepare_is_part_of_the_function(numbered):
    files, table = numbered(3), np.arange(3)
    files.extract("n", repr, prepare=lambda blob: table[number(blob)])
    assert files.extract("n", repr, prepare=lambda blob: table[number(blob)]).up_to_date == 3
    for other in (number, None):
        with pytest.raises(hr.FunctionChanged):
            files.extract("n", repr, prepare=other)


def test_one_result_outside_a_job():
    async def doubled(numbers):
        return {"twice": [2 * each for each in numbers]}

    assert Extractor(doubled, batch_size=8, prepare=int).of_one("21") == {"twice": 42}
