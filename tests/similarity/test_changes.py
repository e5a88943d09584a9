"""A changed stage, or another parameter, never gets an old result, wherever the parameter lives."""

import importlib
import itertools
import logging
import os
import subprocess
import sys
import threading
import urllib.request
from functools import partial

import numpy as np
import pytest

import hybridray as hr
from hybridray.similarity import Haar
from hybridray.similarity.fingerprints import fingerprint


@pytest.fixture
def make(warehouse):
    return lambda *stages: warehouse.workflow("flow", stages, signature=Haar(), stage="input", threshold=1)


def ran(flow):
    outcome = flow.run([2.0])
    return outcome.value, outcome.reused


def through(model, series):
    return float(model(series[0]))


@pytest.mark.parametrize(
    "stage_of",
    [
        lambda model: lambda series: through(model, series),
        lambda model: partial(through, model),
        lambda model: model,
        lambda model: model.__call__,
    ],
)
def test_a_librarys_object_counts_by_what_it_holds(make, stage_of):
    flows = [make(stage_of(np.poly1d([slope, 0])), np.sum) for slope in (1, 3, 1)]
    assert list(map(ran, flows)) == [(2, False), (6, False), (2, True)]


def test_a_table_that_is_edited_between_runs_is_noticed(make, caplog):
    prices = pytest.importorskip("pandas").Series({"cpu": 1.0})
    flow = make(lambda series: series[0] * prices["cpu"])
    assert [ran(flow), ran(flow)] == [(2, False), (2, True)]
    prices["cpu"] = 5.0
    assert [ran(flow), ran(flow)] == [(10, False), (10, True)]
    assert caplog.text.count("has changed") == 1


def test_what_a_stage_does_to_its_own_objects_is_no_change(make, caplog):
    calls, chance = itertools.count(), np.random.default_rng(0)
    flow = make(lambda series: [next(calls), chance.random()][0])
    assert [ran(flow), ran(flow), flow.run([9]).value, ran(flow)] == [(0, False), (0, True), 1, (0, True)]
    assert not caplog.text


def test_an_object_that_holds_a_connection_counts_by_its_plain_attributes():
    def client(name):
        thread = threading.Thread(name=name)
        return fingerprint(lambda: thread)

    assert client("one") == client("one") != client("other")


def test_helpers_and_settings_in_the_users_other_modules_count(make, tmp_path, monkeypatch):
    (tmp_path / "site_settings.py").write_text(
        "import site_settings\nSCALE = 1\nUNUSED = 0\n"
        "def scaled(number):\n    return number * site_settings.SCALE\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "site_settings", raising=False)
    settings = importlib.import_module("site_settings")
    flow = make(lambda series: settings.scaled(series[0]))
    assert ran(flow) == (2, False)
    settings.UNUSED = 1
    assert ran(flow) == (2, True)
    settings.SCALE = 3
    assert ran(flow) == (6, False)
    settings.scaled = abs
    assert ran(flow) == (2, False)


def test_a_setting_with_a_setter_counts(make):
    class Scale:
        def __init__(self, factor):
            self.set(factor)

        def set(self, factor):
            self.factor = factor

        def __call__(self, series):
            return series[0] * self.factor

    assert [ran(make(Scale(factor))) for factor in (1, 3, 1, 3)] == [
        (2, False),
        (6, False),
        (2, True),
        (6, True),
    ]


def test_a_module_that_a_stage_imports_counts_in_every_process(project, warehouse, stored):
    files, job = stored({"a": b"1"}), "def f(series):\n    import helper\n    return helper.SCALE"

    def flow(opened, scale):
        stage = project(job, helper=f"SCALE = {scale}")
        return opened.workflow("flow", [stage], signature=Haar(), stage="input", threshold=1)

    for scale, reused in ((1, False), (3, False), (1, True), (3, True)):
        with hr.open(warehouse.path) as opened:
            assert ran(flow(opened, scale)) == (scale, reused)
    flow(warehouse, 1).apply(files, inputs="size", in_process=True)
    with pytest.raises(hr.FunctionChanged):
        flow(warehouse, 3).apply(files, inputs="size", in_process=True)


def test_an_object_that_cannot_be_hashed_is_named_and_its_plain_attributes_count(make):
    client = urllib.request.Request("file:///")
    client.lock, client.scale = threading.Lock(), 1
    with pytest.warns(UserWarning, match=r"client \(urllib.Request\).*version=") as warned:
        flow = make(lambda series: client.scale)
    assert (warned[0].filename, ran(flow), ran(flow)) == (__file__, (1, False), (1, True))
    client.scale = 3
    assert ran(flow) == (3, False)


def test_a_loggers_level_is_no_parameter():
    log = logging.getLogger("tests.similarity")
    before = fingerprint(lambda: log)
    log.setLevel(logging.DEBUG)
    assert fingerprint(lambda: log) == before


@pytest.mark.slow
def test_every_process_takes_the_same_fingerprint():
    program = """
import numpy as np, urllib.request
from hybridray.similarity.fingerprints import fingerprint
request = urllib.request.Request("file:///")
request.kinds, request.model = set("abcdefgh"), np.poly1d([1, 2])
print(fingerprint(lambda: request))
"""
    printed = [
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    ]
    assert printed[0] == printed[1]
