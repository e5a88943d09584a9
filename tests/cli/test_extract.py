import json
import signal

import pytest

from tests.features.drawn import encode, noise, quarters

MINE = """
import asyncio, signal
calls, running = [], []

def width(blob):
    return blob.image().width

def colour(blob):
    return blob.image().resize((1, 1)).getpixel((0, 0))

def unreliable(blob):
    calls.append(blob.digest)
    return 1 // (calls.count(blob.digest) - 1)

async def ask(value):
    running.append(value)
    await asyncio.sleep(0.01)
    return [len(running), *running.pop(0)]

async def hang(blob):
    await asyncio.sleep(1000)

def ctrl_c(blob):
    signal.raise_signal(signal.SIGINT)
"""


@pytest.fixture
def extract(run, folder, tmp_path):
    folder({"a.png": encode(noise(), "PNG"), "b.jpg": encode(quarters(), "JPEG"), "c.txt": b"words"})
    run("ingest", "archive", "photos", "source")
    (tmp_path / "mine.py").write_text(MINE)
    return lambda arguments: run("extract", "archive", "photos", "--in-process", *arguments.split())


def test_several_features_are_one_job_with_a_report_for_each(run, extract):
    done = extract("phash small=thumbnail width=mine.py:width")
    assert done.status == 3
    assert [line.partition(" (")[0][:37] for line in done.out.splitlines()] == [
        "phash: 2 computed, 1 not applicable",
        "small: 2 computed, 1 not applicable",
        "width: failed c.txt: not a picture in",
        "width: 2 computed, 1 failed",
    ]
    assert len(run("report", "archive", "--list").out.splitlines()) == 2
    reports = json.loads(extract("phash cedd --json").out)
    assert {name: report["computed"] for name, report in reports.items()} == {"phash": 0, "cedd": 2}


def test_an_async_function_gets_what_was_prepared_and_also_serves_a_search(run, extract):
    options = "--function mine:ask --prepare mine:colour"
    assert extract(f"asked {options} --concurrency 1 --rate 1000 --limit 2").status == 0
    rows = run("scan", "archive", "photos", "--features", "asked", "--limit", 2, "--json").out.splitlines()
    assert [json.loads(row)["asked"][0] for row in rows] == [1, 1]
    found = run("similar", "archive", "photos", "--image", "source/b.jpg", "--json", *options.split())
    assert (json.loads(found.out.splitlines()[0])["id"], found.err) == ("b.jpg", "")


def test_retries_and_a_timeout_reach_the_job(extract):
    assert extract("n=mine:unreliable --retries 1 --limit 1").out.startswith("1 computed (")
    assert "0.05 s" in extract("m=mine:hang --timeout 0.05 --limit 1").out


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("a b --function mine:width", 2, "--function is for one feature"),
        ("mine:width", 2, "FEATURE=MODULE:NAME"),
        ("a=", 2, "FEATURE=MODULE:NAME"),
        ("phash phash=cedd", 2, "given twice"),
        ("phash ced", 1, "did you mean 'cedd'"),
        ("a=mine:width --concurrency 4", 1, "--concurrency is for an async function"),
        ("a=mine:width --prepare mine:ask", 1, "--prepare takes a plain function"),
        ("phash mine", 1, "MODULE:NAME or FILE.py:NAME, after --function, --prepare or FEATURE="),
        ("a=mine:width --inputs ,", 1, "--inputs needs at least one feature"),
        ("a=mine:width --rate 0", 1, "rate"),
        ("a=mine:width --timeout nan", 1, "timeout"),
    ],
)
def test_a_mistake_is_named_and_makes_no_feature(run, extract, arguments, status, message):
    before = run("stats", "archive").out
    done = extract(arguments)
    assert (done.status, done.out) == (status, "")
    assert message in done.err
    assert run("stats", "archive").out == before


def test_ctrl_c_says_how_to_go_on(extract):
    done = extract("a=mine:ctrl_c")
    assert done.status == 128 + signal.SIGINT
    assert done.err.endswith("interrupted; what was done is kept, and running it again does the rest\n")
