import json
import os
import subprocess
import sys

import pytest

ODD = os.fsdecode(b"caf\xe9\x1b[2J")


@pytest.fixture(autouse=True)
def archive(run, folder):
    folder({"a.txt": b"12", "b.txt": b"x", ODD: b"345"})
    assert run("ingest", "archive", "files", "source").out.startswith("3 added (6 B")


def test_put_get_and_delete(run, folder):
    folder({"photo": b"\xff\xd8\xff\0"})
    assert run("put", "archive", "files", "path=new", "data=@source/photo").out == "new\n"
    assert os.fsencode(run("get", "archive", "files", "new").out) == b"\xff\xd8\xff\0"
    assert json.loads(run("get", "archive", "files", "new", "--json").out)["mime"] == "image/jpeg"
    assert run("get", "archive", "files", "new", "--feature", "size").out == "4\n"
    assert run("delete", "archive", "files", "new", "typo").status == 1
    assert run("delete", "archive", "files", "new").out == "1 deleted\n"
    assert run("get", "archive", "files", "new") == (1, "", "hybridray: files has no object 'new'\n")


def test_scan_keeps_odd_names_harmless_and_usable(run):
    assert run("scan", "archive", "files", "--features", "size").out.splitlines() == [
        "id                size",
        "a.txt                2",
        "b.txt                1",
        "caf\\udce9\\x1b[2J     3",
    ]
    line = run(
        "scan", "archive", "files", "--features", "size", "--where", "size > 2", "--format", "jsonl"
    ).out
    assert json.loads(line) == {"id": ODD, "size": 3}
    for typed in (ODD, "caf\\udce9\\x1b[2J"):
        assert run("get", "archive", "files", typed).out == "345"


@pytest.mark.parametrize("function", ["mine:number", "mine.py:number"])
def test_extract_errors_and_plan(run, tmp_path, function):
    (tmp_path / "mine.py").write_text(
        "def number(blob):\n    print('chatter')\n    return int(blob.read())\n"
    )
    assert json.loads(run("plan", "archive", "files", "n", "--json").out)["objects"] == 3
    done = run("extract", "archive", "files", "n", "--function", function, "--in-process", "--json")
    report = json.loads(done.out)
    assert (done.status, report["computed"], report["failed"]) == (3, 2, 1)
    assert "Traceback" in done.err
    assert run("errors", "archive", "files").out.splitlines()[1].split()[:3] == ["n", "b.txt", "ValueError:"]
    assert run("plan", "archive", "files", "n").out.startswith("0 objects")
    changed = run("extract", "archive", "files", "n", "--function", "phash")
    assert (changed.status, "--if-changed" in changed.err) == (1, True)


def test_export_stats_and_verify(run, tmp_path):
    assert run("export", "archive", "files", "out").out == "3 written (6 B)\n"
    assert (tmp_path / "out" / ODD).read_bytes() == b"345"
    assert "tiny   0 B to 1 KiB      3    6 B" in run("stats", "archive").out
    assert run("verify", "archive") == (0, "files: 3 objects, 3 blobs, 6 B: all whole\n", "")
    run("put", "archive", "files", "path=long", "data=" + "x" * 6000)
    next(tmp_path.rglob("*.pack")).unlink()
    damaged = run("verify", "archive")
    assert (damaged.status, damaged.out.split(":")[0]) == (3, "damaged long")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("scan typo files", 1, "no warehouse"),
        ("ingest typo files nowhere", 1, "no folder 'nowhere'"),
        ("ingest typo a/b source", 1, "cannot name a collection"),
        ("ingest source files source", 1, "folder of its own"),
        ("scan archive file", 1, "did you mean 'files'"),
        ("scan archive files --where size>'big'", 1, "'size' is of type Integer"),
        ("extract archive files ced", 1, "did you mean 'cedd'"),
        ("extract archive files n --function nothing:f", 1, "no module 'nothing'"),
        ("extract archive files n --function ./job:f", 1, "ends in .py"),
        ("extract archive files cedd --strategy best", 2, "etb"),
        ("extract archive files cedd --memory lots", 2, "4GiB"),
        ("extract archive files cedd --init [1]", 2, "JSON object"),
        ("put archive files path=a data=@missing", 1, "No such file"),
        ("put archive files path", 2, "FEATURE=VALUE"),
    ],
)
def test_a_mistake_gets_a_message_and_makes_nothing(run, tmp_path, arguments, status, message):
    done = run(*arguments.split())
    assert (done.status, done.out) == (status, "")
    assert message in done.err
    assert sorted(os.listdir(tmp_path)) == ["archive", "source"]


@pytest.mark.parametrize(
    ("file", "source", "message"),
    [
        ("script.py", "raise SystemExit(0)", "exits when it is imported"),
        ("deep.py", "import json\njson.loads('x')", 'deep.py", line 2'),
        ("unfinished.py", "def f(", 'unfinished.py", line 1'),
        ("job.v2.py", "f = len", "rename it"),
    ],
)
def test_a_module_that_cannot_be_imported_says_why(run, tmp_path, file, source, message):
    (tmp_path / file).write_text(source)
    done = run("extract", "archive", "files", "n", "--function", f"{file}:f")
    assert (done.status, message in done.err, "importlib" in done.err) == (1, True, False)


@pytest.mark.slow
def test_the_demo_runs_on_drawn_pictures_and_on_the_users_folders(run, ray_cluster, folder, tmp_path):
    drawn = run("demo", "--", "")  # as `make demo` runs it
    assert (drawn.status, "\n218 added" in drawn.out, "\n218 computed (" in drawn.out) == (0, True, True)
    assert drawn.out.count("(144)") == 5 and "\n18 duplicates in 12 groups" in drawn.out
    assert drawn.out.endswith((page := tmp_path / "hybridray-demo/gallery.html").as_uri() + "\n")
    assert page.read_text().count(">keeper<") == 12
    pictures = sorted((tmp_path / "hybridray-demo/samples").rglob("*.jpg"))
    for name, picture in zip(["my photos", "others"], pictures, strict=False):
        folder({"IMG_0001.JPG": picture.read_bytes(), "notes.txt": b""}, name)
        assert "\n1 computed, 1 not applicable (" in run("demo", name).out
    assert "\n0 computed, 1 up to date" in run("demo", "my photos").out


@pytest.mark.slow
def test_a_closed_pipe_ends_it_quietly(run, folder):
    run("ingest", "archive", "many", folder({f"{n:0100}": b"" for n in range(2000)}, "many"))
    command = [sys.executable, "-m", "hybridray", "scan", "archive", "many"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as scan:
        scan.stdout.readline()
        scan.stdout.close()
        assert scan.stderr.read() == b""
