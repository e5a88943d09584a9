import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import hybridray as hr
from hybridray.similarity import Haar, MinHash, running, stages
from hybridray.similarity.records import EDITIONS
from hybridray.similarity.representatives import COLLECTION
from hybridray.similarity.workflow import Workflow


def clean(series):
    return np.asarray(series, float)


def level(series, scale=1):
    return scale * float(np.mean(series))


def flat(value, length=32):
    return np.full(length, float(value))


@pytest.fixture
def make(warehouse):
    def make(functions=(clean, level), on=warehouse, **options):
        defaults = {"signature": Haar(), "stage": "clean", "threshold": 1, "audit": 0}
        return on.workflow("flow", functions, **defaults | options)

    return make


@pytest.fixture
def taking(monkeypatch):
    """Makes a stage that takes so many seconds, by the clock that stages are timed with."""

    class Clock:
        now = 0.0

        def perf_counter(self):
            return self.now

    monkeypatch.setattr(stages, "time", clock := Clock())

    def taking(seconds, function, name):
        def stage(value):
            clock.now += seconds
            return function(value)

        stage.__name__ = name
        return stage

    return taking


def ids_in(warehouse, feature):
    return warehouse._storage.metastore.scan(COLLECTION, [feature], b"", None, 1000)[0]


def test_a_similar_input_gets_the_earlier_result_marked(make):
    flow = make()
    first, near, far = flow.run(flat(10), label="monday"), flow.run(flat(10.5)), flow.run(flat(12))
    assert (first.value, first.reused, first.distance, first.source) == (10, False, None, None)
    assert (near.value, near.reused, near.distance, near.source) == (10, True, 0.5, "monday")
    assert (far.value, far.reused, far.distance, far.source) == (12, False, 2, None)


def test_the_lineage_tells_what_ran_and_where_the_result_is(make):
    flow = make()
    ran = [flow.run(flat(value)).run for value in (10, 10.5)]
    first, second = flow.lineage()
    assert [first, second] == ran
    assert [(stage.name, stage.size) for stage in first.stages] == [("clean", 256), ("level", 8)]
    assert [stage.name for stage in second.stages] == ["clean"]
    assert (second.stage, second.threshold, second.source_run, second.result) == (
        "clean",
        1,
        first.id,
        first.result,
    )
    assert second.signature.startswith("Haar:") and second.signature != first.signature
    assert flow.recall(second.source_run) == first
    with pytest.raises(hr.NotFound):
        flow.recall(first.id[:-1])


def test_without_a_signature_nothing_is_reused_and_any_result_will_do(warehouse):
    flow = warehouse.workflow("plain", [divmod, set])
    outcomes = [flow.run(7, 2) for _ in range(5)]
    assert [(outcome.value, outcome.reused) for outcome in outcomes] == [({3, 1}, False)] * 5
    assert len(list(flow.lineage())) == flow.report().runs == 5


def test_an_exact_run_replaces_a_reused_result(make):
    flow = make()
    flow.run(flat(10))
    exact, again = flow.run(flat(10.5), exact=True), flow.run(flat(10.5))
    assert (exact.value, exact.reused, exact.run.error) == (10.5, False, 0.5)
    assert (again.value, again.distance) == (10.5, 0)
    flow.run(flat(10.5), exact=True)
    assert flow.report().representatives == 2


def test_the_distance_decides_when_the_nearest_in_a_straight_line_is_too_far(make):
    flow, spike = make(), np.r_[1.5, np.zeros(31)]
    flow.run(spike, label="spike"), flow.run(flat(-0.9), label="lower")
    assert flow.run(flat(0)).source == "lower"


def test_slow_drift_does_not_chain(make):
    flow = make()
    values = [flow.run(flat(step / 4)).value for step in range(12)]
    assert values == [0] * 5 + [1.25] * 5 + [2.5] * 2


def test_changing_a_result_or_an_input_afterwards_changes_nothing_kept(make):
    flow, series = make([clean, np.sort]), flat(1)
    flow.run(series).value[:] = 7
    series[:] = 7
    flow.run(flat(1)).value[:] = 7
    again = flow.run(flat(1))
    assert again.reused and again.value.tolist() == [1] * 32


def test_gaps_and_other_lengths_never_match(make):
    flow, gappy = make(threshold=1e9), np.r_[flat(1), np.nan]
    for series in flat(1, 2047), flat(1, 2048), flat(1, 2048).reshape(-1, 1), gappy, gappy:
        assert not (outcome := flow.run(series)).reused
    assert "gaps" in outcome.run.reason


def test_other_stages_or_parameters_never_get_old_results(make):
    assert make().run(flat(1)).value == 1
    assert make([clean, partial(level, scale=2)]).run(flat(1)).value == 2
    assert make([clean, partial(level, scale=3)]).run(flat(1)).value == 3
    assert make([clean, lambda series: -level(series)]).run(flat(1)).value == -1
    assert make(threshold=0.5).run(flat(1)).reused


def test_a_parameter_that_changes_between_runs_is_noticed(make):
    settings = {"scale": 1}
    flow = make([clean, lambda series: level(series, settings["scale"])])
    assert flow.run(flat(1)).value == 1
    settings["scale"] = 2
    assert [flow.run(flat(1)).value, flow.run(flat(1)).reused] == [2, True]


def test_a_version_stands_in_for_the_code(make):
    make(version=1).run(flat(1))
    assert make([clean, np.mean], version=1).run(flat(1)).reused
    assert not make(version=2).run(flat(1)).reused


def test_only_the_latest_editions_are_kept(make, warehouse):
    for version in range(EDITIONS + 3):
        (flow := make(version=version)).run(flat(1))
        flow.report()
    assert len(ids_in(warehouse, "state")) == len(ids_in(warehouse, "result")) == EDITIONS
    assert len(list(flow.lineage())) == EDITIONS + 3


def test_the_least_recently_used_goes_first_even_after_a_restart(make, tmp_path):
    with hr.open(tmp_path / "other", create=True) as opened:
        flow = make(on=opened, capacity=20)
        for value in [*range(0, 200, 10), 0]:
            flow.run(flat(value))
    with hr.open(tmp_path / "other") as opened:
        flow = make(on=opened, capacity=20)
        assert [flow.run(flat(value)).reused for value in (500, 0, 20, 10)] == [False, True, True, False]
        assert flow.report().representatives == len(ids_in(opened, "signature")) == 20


def test_openings_share_representatives_their_use_and_forgetting(make, warehouse):
    with hr.open(warehouse.path) as other:
        ours, theirs = make(capacity=2), make(on=other, capacity=2)

        def run(flow, value):
            ours.report(), theirs.report()  # in place of waiting a second
            flow.report()
            return flow.run(flat(value)).reused

        assert [run(ours, 0), run(theirs, 10), run(ours, 10), run(theirs, 0)] == [False, False, True, True]
        assert [run(ours, 20), run(ours, 0), run(theirs, 10)] == [False, True, False]
        assert (theirs.report().runs, theirs.report().representatives) == (7, 2)
        ours.forget(lineage=True)
        assert not run(theirs, 10)
        assert theirs.report().runs == len(list(ours.lineage())) == 1


@pytest.mark.slow
def test_a_program_that_never_closes_the_warehouse_keeps_its_runs(warehouse):
    program = f"""
import sys, hybridray as hr
assert not {{"usearch", "msgpack", "numba", "ray", "PIL"}} & set(sys.modules)
flow = hr.open({str(warehouse.path)!r}).workflow(
    "flow", [sum], signature=hr.similarity.Haar(), threshold=1, stage="input"
)
flow.run([1, 2])
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    outcome = warehouse.workflow("flow", [sum], signature=Haar(), threshold=1, stage="input").run([1, 3])
    assert (outcome.value, outcome.reused) == (3, True)


def test_two_first_runs_at_once_share_an_edition(make, monkeypatch):
    flow, look = make(), Workflow._dependencies_of

    def overtaken(self, edition):
        found = look(self, edition)
        monkeypatch.setattr(Workflow, "_dependencies_of", look)
        flow.run(flat(10))
        return found

    monkeypatch.setattr(Workflow, "_dependencies_of", overtaken)
    assert flow.run(flat(10)).reused
    assert flow.report().runs == 2


def test_threads_share_a_workflow(make):
    flow, values = make(capacity=15), [10 * (n * n % 23) for n in range(300)]
    with ThreadPoolExecutor(4) as threads:
        assert [outcome.value for outcome in threads.map(flow.run, map(flat, values))] == values
    assert flow.report().runs == len(list(flow.lineage())) == 300


def test_an_outage_costs_neither_the_result_nor_its_record(make, warehouse, monkeypatch):
    def refuse(*arguments):
        raise hr.Unavailable("down")

    flow = make()
    with monkeypatch.context() as patch:
        patch.setattr(warehouse._storage.metastore, "write", refuse)
        assert flow.run(flat(1)).value == 1
        with pytest.raises(hr.Unavailable):
            flow.report()
    assert (flow.report().representatives, len(list(flow.lineage()))) == (1, 1)


def test_a_stages_error_is_the_callers_and_keeps_nothing(make):
    flow = make([clean, lambda series: 1 // 0])
    with pytest.raises(ZeroDivisionError):
        flow.run(flat(1))
    assert flow.report().representatives == 0


@pytest.mark.parametrize(
    ("seconds", "chosen"), [((1, 1, 1), "input"), ((0.01, 1, 1), "a"), ((0.01, 0.01, 1), "b")]
)
def test_the_first_runs_choose_the_stage_that_saves_most(make, taking, warehouse, seconds, chosen):
    flow = make(list(map(taking, seconds, [clean, clean, level], "abc")), stage=None)
    assert [flow.run(flat(1)).reused for _ in range(4)] == [False, False, False, True]
    report = flow.report()
    assert report.stage == chosen
    assert [each.later for each in report.candidates] == pytest.approx([sum(seconds[n:]) for n in range(3)])
    assert f"comparing at {chosen!r}" in str(report)
    assert (len(ids_in(warehouse, "signature")), ids_in(warehouse, "trial")) == (3, [])


def test_a_stage_whose_outputs_are_alike_beats_an_earlier_one(make, taking):
    flow = make([taking(1, np.sort, "sort"), taking(2, level, "fit")], stage=None)
    for seed in range(3):
        flow.run(np.random.default_rng(seed).permutation(99))
    assert flow.report().stage == "sort"


def test_the_first_runs_may_each_be_in_another_opening(make, taking, warehouse):
    for run in range(4):
        with hr.open(warehouse.path) as opened:
            flow = make(
                [taking(9, str.split, "split"), taking(0, clean, "parse"), taking(1, level, "fit")],
                opened,
                stage=None,
            )
            assert flow.run("1 2 3").reused == (run == 3)
            explained = str(flow.report())
    assert "input: not comparable, as this str is not an array" in explained


def test_if_no_stage_pays_it_says_so_and_stops(make, taking, warehouse, caplog):
    flow = make([taking(0, level, "fit")], stage=None)
    assert not any(flow.run(flat(1)).reused for _ in range(6))
    report = flow.report()
    assert (report.stage, report.compared, report.representatives) == (None, 0, 0)
    assert "no stage pays" in report.explanation and caplog.text.count("no stage pays") == 1
    assert ids_in(warehouse, "trial") == []


def test_a_signature_that_suits_no_stage_is_given_up(make):
    flow = make([str.upper], stage=None)
    for _ in range(10):
        flow.run("text")
    assert "no stage's output could be compared" in flow.report().explanation


@pytest.mark.parametrize(("stage", "compared"), [(None, 12), ("input", 27 + 3)])
def test_comparing_stops_when_nothing_is_ever_similar_unless_pinned(
    make, taking, monkeypatch, stage, compared
):
    monkeypatch.setattr(running, "LEAST_RUNS_TO_STOP", 12)
    flow = make([taking(1, level, "fit")], stage=stage, capacity=5)
    for step in range(30):
        flow.run(flat(10 * step))
    assert (flow.report().compared, flow.report().representatives) == (compared, 5 if stage else 0)


def test_a_tolerance_teaches_a_threshold_that_keeps_it(make):
    flow = make([clean, partial(level, scale=10)], threshold=None, tolerance=2, audit=0.05)
    values = np.random.default_rng(0).uniform(0, 10, 600)
    outcomes = [flow.run(flat(value)) for value in values]
    assert not any(outcome.reused for outcome in outcomes[:5])
    assert max(abs(outcome.value - 10 * value) for outcome, value in zip(outcomes, values, strict=True)) <= 2
    report = flow.report()
    assert 0.1 < report.threshold <= 0.2 and report.hit_rate > 0.85
    assert report.audited == pytest.approx(0.05 * (report.reused + report.audited), abs=2)
    assert 0 < report.mean_error < report.worst_error <= 2


def test_a_threshold_that_is_too_wide_breaks_no_tolerance(make):
    flow = make([clean, partial(level, scale=10)], threshold=5, tolerance=2)
    values = np.random.default_rng(0).uniform(0, 10, 300)
    assert max(abs(flow.run(flat(value)).value - 10 * value) for value in values) <= 2
    assert flow.report().reused > 200


def test_a_threshold_is_trusted_as_far_as_audits_have_borne_it_out(make):
    flow = make(threshold=1, tolerance=2)
    assert [flow.run(flat(0.125 * step)).reused for step in range(7)] == [False] * 6 + [True]
    assert flow.report().audited == 5
    farther = flow.run(flat(-0.75))
    assert (farther.reused, farther.run.error) == (False, 0.75)


def test_an_audit_that_finds_a_breach_tightens_the_threshold_for_all(make, warehouse):
    flow = make(threshold=10, tolerance=2, audit=1)
    flow.run(flat(0))
    audited = flow.run(flat(5))
    assert (audited.value, audited.reused, audited.run.error) == (5, False, 5)
    with hr.open(warehouse.path) as other:
        report = make(on=other, threshold=10, tolerance=2).report()
    assert (report.threshold, report.audited, report.breaches, report.worst_error) == (4.5, 1, 1, 5)
    assert "1 outside the tolerance" in str(report)


def test_ones_own_signature_and_error(make):
    class Length(hr.similarity.Signature):
        def sign(self, text):
            return [len(text)]

        def distance(self, one, other):
            return abs(one[0] - other[0])

    flow = make([str.upper], signature=Length(), stage="input", tolerance=0, error=lambda a, b: a[0] != b[0])
    assert not any(flow.run("a" * length).reused for length in range(10, 16))
    assert [flow.run(text).value for text in ("ab", "abc", "abcde")] == ["AB", "AB", "ABCDE"]
    assert flow.run("xy", exact=True).run.error == 1
    assert not flow.run("ab").reused


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"functions": []}, "list of functions"),
        ({"functions": level}, "list of functions"),
        ({"functions": [clean, "level"]}, "stage 2"),
        ({"signature": Haar}, "an instance"),
        ({"signature": None}, "needs a signature"),
        ({"threshold": None}, "threshold= on the distance"),
        ({"threshold": float("nan")}, "threshold must"),
        ({"tolerance": "2"}, "tolerance must"),
        ({"audit": 5}, "from 0 to 1"),
        ({"capacity": None}, "capacity must"),
        ({"stage": "claen"}, "did you mean 'clean'"),
        ({"stage": level}, "last stage"),
        ({"error": 2}, "error= is a function"),
    ],
)
def test_bad_settings_are_refused(make, options, message):
    with pytest.raises(hr.Invalid, match=message):
        make(**options)


def test_a_misspelt_option_is_refused(make):
    with pytest.raises(TypeError, match="did you mean 'tolerance'"):
        make(tolerence=2)


@pytest.mark.parametrize("stage", ["clean", None])
@pytest.mark.parametrize(("result", "cause"), [(bytes(5 << 20), "over 4 MiB"), ({1}, "class set")], ids="ab")
def test_a_result_that_cannot_be_kept_is_still_the_callers(make, caplog, stage, result, cause):
    flow = make([clean, lambda series: result], stage=stage, version=1)
    outcomes = [flow.run(flat(1)) for _ in range(11)]
    assert [(each.value, each.reused, each.run.result) for each in outcomes] == [(result, False, None)] * 11
    assert cause in str(flow.report()) and caplog.text.count(cause) == 1


@pytest.mark.parametrize("stage", ["input", None])
def test_a_runs_result_is_found_while_it_is_kept(make, taking, stage):
    flow = make([taking(1, level, "fit")], stage=stage, capacity=3)
    first = flow.run(flat(0)).run.id
    assert flow.result(first) == 0
    *_, last = [flow.run(flat(value)) for value in (10, 20, 30, 30.5)]
    assert last.reused and flow.result(last.run.id) == 30
    with pytest.raises(hr.NotFound, match="does not hold"):
        flow.result(first)


def test_inputs_that_only_say_where_the_data_is_are_not_chosen(warehouse, taking, tmp_path):
    path = tmp_path / "notes.txt"
    stages = [taking(9, lambda name: path.read_text(), "read"), taking(1, len, "count")]
    flow = warehouse.workflow("text", stages, signature=MinHash(), threshold=0.1)
    for text in ["one two three"] * 4 + ["four"]:
        path.write_text(text)
        assert flow.run(str(path)).value == len(text)
    assert flow.report().stage == "read"

    stages = [lambda machine, day: machine, taking(1, str, "name")]
    flow = warehouse.workflow("numbers", stages, signature=Haar(), threshold=1)
    assert [flow.run(machine, 3).value for machine in range(5)] == list("01234")


def test_a_read_only_opening_refuses_before_any_stage_runs(make, stored, tmp_path):
    stored({"a": b"1"})
    stages = (clean, lambda series: pytest.fail("a stage ran"))
    with hr.open(tmp_path / "warehouse", read_only=True) as opened:
        flow = make(stages, on=opened)
        for change in (partial(flow.run, flat(1)), partial(flow.apply, opened["files"]), flow.forget):
            with pytest.raises(hr.HybridRayError, match="read-only"):
                change()
        assert flow.report().runs == 0
