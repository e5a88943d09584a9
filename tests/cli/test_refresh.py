import json
import subprocess
import sys

import pytest

from hybridray.derive.refreshing import remembered

MINE = """
def number(blob):
    print("chatter")
    return int(blob.read())

def digits(blob):
    yield from ({"data": bytes([digit]), "place": n} for n, digit in enumerate(blob.read()))

def odd(blob):
    return object()

class Length:
    def __init__(self, word):
        self.word = word

    def __call__(self, blob):
        return len(self.word)
"""
SCRIPT = """
from pathlib import Path
import hybridray as hr
import mine

def twice(blob):
    return int(Path("code/factor").read_text()) * mine.number(blob)

with hr.open("archive") as warehouse:
    print("the script's work")
    warehouse["files"].extract("twice", twice)
    warehouse["files"].expand("digits", mine.digits)
    warehouse["digits"].extract("n", mine.number)
"""


@pytest.fixture
def command(run, folder, tmp_path):
    """Each call knows no more of the last than another process would."""
    folder({"a": b"1", "b": b"23456"})
    folder({"mine.py": MINE.encode()}, "code")
    run("ingest", "archive", "files", "source")

    def call(line):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "path", list(sys.path))
            patch.setattr(sys, "dont_write_bytecode", True)
            patch.setattr(remembered, "_given", {})
            sys.modules.pop("mine", None)
            return run(*line.split())

    yield call
    sys.modules.pop("mine", None)


def test_refresh_tells_of_each_step_and_of_failure(command, folder, monkeypatch):
    assert command("refresh archive").out == "there is no computed feature\n"
    command("extract archive files n=code/mine.py:number --in-process")
    command("extract archive files abs=builtins:abs --inputs n --in-process")
    folder({"a": b"77", "c": b"8"})
    command("ingest archive files source")
    stale = command("extract archive files abs=builtins:abs --inputs n --in-process")
    assert "2 with a stale input" in stale.out and "refresh" in stale.err
    monkeypatch.chdir("source")
    assert command("refresh ../archive --dry-run").out.splitlines()[:2] == [
        "files.n: 1 new, 1 with a changed input",
        "files.abs: 2 with a stale input, waits for files.n",
    ]
    done = command("refresh ../archive files abs --json")
    assert (done.status, [each["computed"] for each in json.loads(done.out)["steps"].values()]) == (0, [2, 2])

    folder({"d": b"no number"})
    command("ingest ../archive files .")
    assert command("refresh ../archive").status == 3
    folder({"mine.py": b"def number(blob): return -1"}, "code")
    stopped = command("refresh ../archive")
    assert (stopped.status, "--if-changed recompute" in stopped.out) == (1, True)
    assert command("refresh ../archive --if-changed recompute").status == 0


def test_texts_in_init_are_recorded_on_request(command):
    extract = 'extract archive files n=code/mine.py:Length --init {"word":"tiny"} --in-process'
    command(extract)
    assert "--record-arguments" in command("refresh archive").out
    command(f"{extract} --record-arguments")
    assert command("refresh archive").out.startswith("files.n: up to date\n0 computed")


def test_preview(command):
    shown = command("extract archive files n=code/mine.py:number --preview --json")
    assert (shown.status, json.loads(shown.out)) == (0, {"a": 1, "b": 23456})
    children = command("expand archive files digits=code/mine.py:digits --preview --prefix b")
    assert [line.split()[-1] for line in children.out.splitlines()[1:]] == ["place=0", "place=1", "place=2"]
    unfit = command("extract archive files n=code/mine.py:odd --preview --limit 1")
    assert (unfit.status, unfit.err.count("could not be stored")) == (3, 1)
    raised = command("extract archive files n=code/mine.py:number --inputs path --preview")
    assert raised.status == 1 and "mine.py" in raised.err and "on the object 'a'" in raised.err
    assert command("refresh archive").out == "there is no computed feature\n"


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


@pytest.mark.slow
def test_a_workers_prints_stay_out_of_the_results_of_run(command, folder, without_ray):
    folder({"job.py": b"def mapper(file):\n    print('chatter')\n    yield file['size'], 1"}, "code")
    ran = python("-m", "hybridray", "run", "archive", "files", "code/job.py", "--json")
    assert sorted(json.loads(ran.stdout)["results"]) == [[1, 1], [5, 1]]  # a map-only job promises no order
    assert "chatter" in ran.stderr


LATE = """
import atexit, time, ray

@atexit.register
def print_on_a_worker():
    ray.get(ray.remote(lambda: print("late chatter")).remote())
    time.sleep(1)

def mapper(file):
    yield file["size"], 1
"""


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["ray"], indirect=True)
def test_prints_that_ray_relays_after_the_job_stay_out_of_the_results(command, folder, workers):
    folder({"job.py": LATE.encode()}, "code")
    ran = python("-m", "hybridray", "run", "archive", "files", "code/job.py", "--json")
    assert sorted(json.loads(ran.stdout)["results"]) == [[1, 1], [5, 1]]


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["local", "ray"], indirect=True)
def test_a_scripts_jobs_are_refreshed_on_workers(command, folder, workers, monkeypatch):
    folder({"script.py": SCRIPT.encode(), "factor": b"2"}, "code")
    python("code/script.py")
    folder({"c": b"78"})
    command("ingest archive files source")
    monkeypatch.chdir("source")
    ran = python("-m", "hybridray", "refresh", "../archive")
    assert "the script's work" not in ran.stdout + ran.stderr
    assert ran.stdout.splitlines()[:3] == [
        "files.twice: 1 computed",
        "files.digits: 1 computed, 2 children added",
        "digits.n: 2 computed",
    ]
    assert command("get ../archive files c --feature twice").out.strip() == "156"
