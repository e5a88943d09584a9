"""Functions that misbehave, and calls that are mistaken."""

import signal
import sys
from collections import UserDict
from functools import partial

import pyarrow as pa
import pytest

from tests.derive.numbered import column, number


@pytest.fixture
def numbers(stored):
    files = stored({f"{n:02}": b"%d" % n for n in range(10)})
    files.extract = partial(files.extract, in_process=True)
    return files


def test_a_failed_batch_leaves_no_mark_on_the_inputs_of_its_retries(numbers):
    def shifted(vectors):
        for vector in vectors:
            vector += 100
        assert [103] not in vectors
        return vectors

    numbers.extract("vector", lambda blob: [number(blob)])
    numbers.extract("shifted", shifted, inputs="vector", batch_size=4, splits=1)
    found = [None if each is None else each[0] for each in column(numbers, "shifted")]
    assert found == [100, 101, 102, None, *range(104, 110)]


def test_a_batch_result_must_be_in_the_order_of_its_objects(numbers):
    numbers.extract("a", lambda sizes: UserDict(size=sizes), inputs="size", batch_size=4)
    assert column(numbers, "a.size") == [1] * 10
    for name, batch in {"b": set, "c": lambda paths: pa.table({"path": paths})}.items():
        report = numbers.extract(name, lambda paths, batch=batch: batch(paths), inputs="path", batch_size=4)
        assert (report.computed, "a list of results" in report.errors["00"]) == (0, True)


@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("kind", [SystemExit, MemoryError, BaseException])
def test_whatever_a_function_raises_fails_only_its_object(numbers, kind, batch_size):
    def raising(given):
        if "03" in given:
            raise kind("no")
        return given

    report = numbers.extract("n", raising, inputs="path", batch_size=batch_size)
    assert (report.computed, report.errors) == (9, {"03": f"{kind.__name__}: no"})


@pytest.mark.parametrize("batch_size", [None, 4])
def test_an_order_to_terminate_counts_against_no_object(numbers, batch_size):
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(number))  # as Ray's handlers do
    try:
        with pytest.raises(SystemExit):
            numbers.extract("n", lambda _: signal.raise_signal(signal.SIGTERM), batch_size=batch_size)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert numbers.errors("n") == {}


def test_a_wrong_declared_type_can_be_taken_back(numbers):
    assert numbers.extract("n", number, returns="String").failed == 10
    assert numbers.extract("n", number).computed == 10


def test_a_rerun_says_how_to_try_failures_again(numbers, capsys):
    for earlier in (False, True):
        numbers.extract("n", lambda blob: 1 / number(blob))
        assert ("1 object failed in an earlier run" in capsys.readouterr().err) == earlier


def test_a_printed_report_shows_its_failures(numbers):
    printed = str(numbers.extract("n", lambda blob: 1 / 0, progress=False))
    assert "failed=10, errors={'00': 'ZeroDivisionError: division by zero', '01': " in printed
    assert printed.endswith(", ...})")
    assert str(numbers.extract("n", number)).endswith("failed=0)")
    skipping = numbers.map_reduce(lambda each: [(1 / int(each.id), 1)], skip_errors=True, in_process=True)
    assert "failed=1, errors={'00': 'ZeroDivisionError" in str(skipping.report)


def test_a_job_gives_the_command_that_lists_its_failures(numbers, warehouse, capsys):
    numbers.extract("n", lambda path: 1 / int(path), inputs="path", progress=True)
    command = f"hybridray errors {warehouse.path} {numbers.name} n"
    assert f"1 object failed; to see why, run: {command}\n" in capsys.readouterr().err
