import json
import subprocess
import sys

import pytest

from bench.datasets import FileSet
from bench.harness import Harness, Options
from bench.process import CHECKOUT
from bench.table import Row, Target, markdown, speedups
from bench.trial import Disagreement, Entry, Result, race


def bench(*arguments):
    command = [sys.executable, "-m", "bench", *map(str, arguments)]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)


def scripted(*seconds, answer=1):
    left = list(seconds)

    def run(trial):
        trial.figures["seconds"] = left.pop(0)
        return {"a": answer}

    return run


def race_of(candidates, monkeypatch, folder):
    monkeypatch.setattr("bench.trial.resolve_name", lambda name: lambda: candidates)
    return race(Entry("peer", "peer:work"), FileSet(folder, "tiny", 1), folder, repeats=3)


def test_the_fastest_settings_after_warming_up_are_repeated(monkeypatch, tmp_path):
    result = race_of({"slow": scripted(0, 9), "fast": scripted(99, 2, 7, 3)}, monkeypatch, tmp_path)
    assert (result.settings, result.tried, result.median()) == ("fast", {"slow": 9, "fast": 2}, 3)


def test_settings_that_change_the_answer_are_refused(monkeypatch, tmp_path):
    with pytest.raises(Disagreement, match="wrong"):
        race_of({"right": scripted(1, 1), "wrong": scripted(1, 1, answer=2)}, monkeypatch, tmp_path)


def test_an_engine_with_the_wrong_answer_is_refused(tmp_path):
    harness = Harness(Options(tmp_path, repeat=1), tmp_path)
    files = harness.files("tiny", 3)
    wrong = files.checksums() | {files.ids()[0]: 0}
    with pytest.raises(Disagreement, match="pool"):
        harness.measure([Entry("pool", "bench.engines.pool:crc32")], files, wrong)


def test_the_table_says_which_targets_are_met():
    ours, near, far = (Entry(name, "") for name in ("ours", "near", "far"))
    results = {
        entry: Result("best", {}, [{"seconds": seconds}], "")
        for entry, seconds in ((ours, 2), (near, 3), (far, 4))
    }
    rows = [
        *speedups(results, ours, {near: Target(least=2), far: Target(least=2)}),
        Row("memory", 1200, "MB", Target(most=1000)),
    ]
    assert markdown({"scan": rows}).splitlines()[2:] == [
        "| scan | speed over near | 2 s | 3 s | 1.5x | at least 2x | **missed** | best |",
        "| scan | speed over far | 2 s | 4 s | 2x | at least 2x | met | best |",
        "| scan | memory |  |  | 1,200 MB | at most 1,000 MB | **missed** |  |",
    ]


@pytest.mark.parametrize("arguments", [["crc"], ["--engines", "spark"], ["--scale", "0"], ["--repeat", "0"]])
def test_wrong_usage_is_refused(arguments):
    done = bench(*arguments)
    assert done.returncode == 2
    assert arguments[0] in done.stderr.splitlines()[-1]


@pytest.mark.ray
def test_hybridray_and_the_pool_agree_at_a_tiny_scale(tmp_path):
    report, data = tmp_path / "report.json", tmp_path / "data"
    done = bench(
        *["crc32", "ingest", "lookup", "plan"],
        *["--engines", "hybridray,pool", "--scale", 0.001, "--repeat", 2, "--data", data, "--json", report],
    )
    assert done.returncode == 0, done.stderr
    assert "| crc32 | speed over pool |" in done.stdout

    found = json.loads(report.read_text())
    assert [row["work"] for row in found["rows"]] == ["crc32", "ingest", "lookup", "plan", "plan"]
    ours, pool = found["measurements"][:2]
    assert ours["answer"] == pool["answer"]
    assert len(ours["repeats"]) == len(pool["repeats"]) == 2
    assert not list(data.glob("scratch-*"))
