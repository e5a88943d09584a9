"""Workflows on collections, the examples and the manual."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import hybridray as hr
from examples import forecast, picture_copies
from hybridray.cli.samples import write_samples
from hybridray.similarity import Haar, MinHash
from hybridray.similarity.bounds import ENOUGH
from hybridray.similarity.representatives import Representatives

CHECKOUT = Path(__file__).parents[2]
HERE = {"in_process": True, "progress": False}


def level(series, scale=1):
    return scale * float(np.mean(series))


@pytest.fixture
def machines(warehouse):
    warehouse.execute("CREATE DataType machines (name String, cpu Vector) KEY (name)")
    for name, value in {"a": 10, "b": 10.5, "c": 20}.items():
        warehouse["machines"].put({"name": name, "cpu": [float(value)] * 8})
    return warehouse["machines"]


@pytest.fixture
def apply(warehouse, machines):
    def apply(function=level, threshold=1, pinned="input", **options):
        flow = warehouse.workflow(
            "level", [function], signature=Haar(), stage=pinned, threshold=threshold, audit=0
        )
        report = flow.apply(machines, inputs="cpu", **HERE | {"splits": 1} | options)
        return report.computed, report.reused, report.up_to_date, report.failed

    return apply


def marks(machine):
    return [machine[f"level.{field}"] for field in ("value", "reused", "source", "distance")]


def test_reused_results_are_marked_and_an_exact_run_replaces_them(apply, machines):
    assert apply() == (2, 1, 0, 0)
    assert list(map(marks, machines)) == [
        [10, False, None, None],
        [10, True, "a", 0.5],
        [20, False, None, None],
    ]
    assert apply() == (0, 0, 3, 0)
    assert apply(exact=True) == (1, 0, 2, 0)
    assert marks(machines["b"]) == [10.5, False, None, None]


def test_an_objects_mark_leads_to_its_lineage(apply, machines, warehouse):
    apply()
    flow = warehouse.workflow("level", [level])
    run = flow.recall(machines["b"]["level.run"])
    assert (run.label, run.result, flow.recall(run.source_run).label) == ("b", "machines/level/b", "a")


def test_new_data_is_compared_with_what_the_object_held_before(apply, machines):
    apply()
    machines.put({"name": "c", "cpu": [20.25] * 8})
    assert machines["c"]["level"] is None
    assert apply() == (0, 1, 2, 0)
    assert marks(machines["c"]) == [20, True, "c", 0.25]


def test_a_tighter_threshold_redoes_what_it_would_not_have_reused(apply, machines):
    apply()
    assert apply(threshold=0.5) == (0, 0, 3, 0)
    assert apply(threshold=0.4) == (1, 0, 2, 0)
    assert marks(machines["b"]) == [10.5, False, None, None]


def test_an_objects_own_past_is_trusted_further_than_another_object(warehouse, machines):
    """The signature is blind to the last number, which differs between machines and decides the result."""
    for name in "abc":
        machines.delete(name)

    class AllButLast(Haar):
        def sign(self, value):
            return super().sign(value[:-1])

    flow = warehouse.workflow(
        "last", [lambda cpu: float(cpu[-1])], signature=AllButLast(), stage="input", tolerance=0.5, audit=0
    )

    def apply(shift):
        for n in range(12):
            machines.put({"name": f"m{n:02}", "cpu": [n + 0.0, shift, n]})
        return flow.apply(machines, inputs="cpu", splits=1, **HERE)

    assert apply(0).reused == 0
    assert apply(0.95).reused == 7
    assert flow.report().threshold == 0.9 < 0.95 <= flow.report().own_threshold
    assert "own earlier data" in str(flow.report())
    assert [machine["last.value"] for machine in machines] == list(range(12))
    assert flow.apply(machines, inputs="cpu", **HERE).up_to_date == 12
    assert not flow.run([-0.95, 0, 99], label="new").reused


def test_a_changed_stage_stops_the_job_or_starts_afresh(apply, machines):
    apply()
    with pytest.raises(hr.FunctionChanged):
        apply(partial(level, scale=2))
    assert apply(partial(level, scale=2), if_changed="recompute") == (2, 1, 0, 0)
    assert [machine["level.value"] for machine in machines] == [20, 20, 40]


def test_a_replaced_result_leaves_no_field_behind(apply, machines):
    def fields(series):
        return {"whole": series[0]} if series[0] % 1 == 0 else {"part": series[0]}

    apply(fields)
    assert machines["b"]["level.whole"] == 10
    apply(fields, exact=True)
    assert (machines["b"]["level.whole"], machines["b"]["level.part"]) == (None, 10.5)


def test_a_failure_is_the_objects_own(apply, machines):
    assert apply(lambda series: {"source": 1} if series[0] == 20 else {"level": 1}) == (1, 1, 0, 1)
    assert "rename yours" in machines.errors("level")["c"]


def test_an_outage_in_a_lookup_fails_no_object(apply, monkeypatch):
    nearest, outages = Representatives.nearest, [hr.Unavailable("down"), None, None]

    def flaky(*arguments):
        if outages and (outage := outages.pop()):
            raise outage
        return nearest(*arguments)

    monkeypatch.setattr(Representatives, "nearest", flaky)
    assert apply() == (2, 1, 0, 0)


def test_files_are_compared_as_text(warehouse, stored):
    text = " ".join(f"word{n}" for n in range(200)).encode()
    files = stored({"a.txt": text, "b.txt": text + b" postscript", "c.txt": text[::-1], "d.txt": b""})
    flow = warehouse.workflow(
        "length", [lambda blob: blob.size], signature=MinHash(), threshold=0.2, stage="input"
    )
    flow.apply(files, splits=1, **HERE)
    assert [file["length.source"] for file in files] == [None, "a.txt", None, None]


def test_apply_takes_only_a_collection_of_its_own_warehouse(machines, tmp_path):
    with hr.open(tmp_path / "other", create=True) as other:
        for given, message in ((machines, "another warehouse"), ("machines", "takes a collection")):
            with pytest.raises(hr.Invalid, match=message):
                other.workflow("level", [level]).apply(given)


@pytest.mark.slow
def test_slots_choose_a_stage_and_share_representatives(ray_cluster, warehouse, machines):
    def slow(series):
        sorted(range(200_000), key=str)
        return level(series)

    flow = warehouse.workflow("level", [slow], signature=Haar(), threshold=1, audit=0)
    for shift in (0, 0.5):
        for number in range(24):
            machines.put({"name": f"m{number}", "cpu": [10.0 * number + shift] * 8})
        report = flow.apply(machines, inputs="cpu", prefix="m", splits=6)
        assert (report.computed, report.reused) == ((0, 24) if shift else (24, 0))
    assert marks(machines["m7"]) == [70, True, "m7", 0.5]
    assert (flow.report().runs, flow.report().representatives, len(list(flow.lineage()))) == (48, 24, 48)
    assert flow.apply(machines, inputs="cpu", prefix="m", exact=True, limit=3).computed == 3


@pytest.mark.slow
def test_the_forecast_example(tmp_path, capsys):
    forecast.main(tmp_path, 12, **HERE)
    printed = capsys.readouterr().out
    assert "day 90: 12 fitted, 0 reused" in printed and "comparing at 'roll_up'" in printed
    with hr.open(tmp_path) as warehouse:
        reused = [machine for machine in warehouse["machines"] if machine["forecast.reused"]]
        assert len(reused) >= 9
        for machine in reused:
            assert forecast.change_of(machine["number"]) > 2
            exact = forecast.fit(forecast.roll_up(forecast.clean(machine["cpu"])))
            assert np.abs(machine["forecast.value"] - exact).max() <= 2


@pytest.mark.slow
def test_the_picture_example(warehouse, tmp_path):
    write_samples(tmp_path / "pictures", count=3)
    (tmp_path / "pictures/notes.txt").write_text("no picture")
    picture_copies.analyse(warehouse, tmp_path / "pictures", **HERE)
    reused = [copy for copy in warehouse["pictures"].scan(prefix="copies/") if copy["textures.reused"]]
    assert ENOUGH + len(reused) >= 7  # the first hits are audits
    for copy in reused:
        assert copy["textures.source"].split("/")[2][:4] == copy.id.split("/")[2][:4]
        exact = picture_copies.textures(picture_copies.decode(copy["data"]))
        assert np.abs(copy["textures.value"] - exact).max() <= 0.5


@pytest.mark.slow
def test_the_benchmarks_run_at_a_tiny_scale(tmp_path):
    options = ["--scale", "0.003", "--data", tmp_path, "--json", tmp_path / "rows.json"]
    works = ["reuse", "reuse_lookup", "reuse_pictures"]
    subprocess.run([sys.executable, "-m", "bench", *works, *options], cwd=CHECKOUT, check=True)
    rows = {row["measure"]: row["value"] for row in json.loads((tmp_path / "rows.json").read_text())["rows"]}
    assert rows["threshold 4: reused"] > 80 and rows["found its own representative among 1,000"] > 99
