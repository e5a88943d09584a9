"""`hybridray sql`."""

import json
import os
import pty
import subprocess
import sys

import pytest

from hybridray.cli.sql import HELP

SCRIPT = """-- Prices
CREATE DataType t (n Integer, s String) KEY (n);
INSERT INTO t (n, s) VALUES (1, 'café'), (20, 'a
\x1b[2J');
SELECT n, s FROM t;
"""
PRINTED = "2 inserted\n n  s\n 1  café\n20  a\\n\\x1b[2J\n"


def test_a_statement_prints_a_table_or_json(run):
    assert run("sql", "w", SCRIPT.partition("\n")[2]) == (0, PRINTED, "")
    ran = run("sql", "w", "UPDATE t SET s = 'b' WHERE n > 1; SELECT n, s FROM t", "--json")
    assert list(map(json.loads, ran.out.splitlines())) == [
        {"updated": 1},
        {"n": 1, "s": "café"},
        {"n": 20, "s": "b"},
    ]


@pytest.mark.parametrize(
    "saved",
    [
        SCRIPT,
        "\ufeff" + SCRIPT.replace("\n", "\r\n"),
        SCRIPT.replace("\n", "\r"),
        SCRIPT.replace(";", "").replace(", ", ",\xa0").replace("SELECT", "\ufeffselect"),
    ],
    ids=["clean", "Windows", "old Mac", "pasted"],
)
def test_a_script_as_it_is_saved(run, tmp_path, saved):
    (tmp_path / "s.sql").write_bytes(saved.encode())
    assert run("sql", "w", "--file", "s.sql") == (0, PRINTED, "")


def test_what_cannot_run_makes_no_warehouse(run, tmp_path):
    (tmp_path / "s.sql").write_bytes(SCRIPT.encode("utf-16"))
    for arguments, status, cause in [
        (["-f", "s.sql"], 1, "s.sql is not UTF-8"),
        (["-f", "none.sql"], 1, "cannot read none.sql"),
        (["s.sql"], 2, "--file FILE"),
        (["COUNT t"], 1, "there is no warehouse"),
        (["CREATE DataTyp t"], 1, "column 8: unexpected 'DataTyp'; did you mean DATATYPE?\nCREATE"),
    ]:
        ran = run("sql", "w", *arguments)
        assert (ran.status, ran.out) == (status, "")
        assert cause in ran.err
    assert not (tmp_path / "w").exists()


def test_the_examples_of_the_prompt_run(run, tmp_path):
    (tmp_path / "home.jpg").touch()
    assert run("sql", "w", HELP.partition("\n")[2]).status == 0


@pytest.mark.slow
def test_standard_input_is_a_script(tmp_path):
    command = [sys.executable, "-m", "hybridray", "sql", tmp_path]
    assert subprocess.run(command, input=SCRIPT.encode(), capture_output=True).stdout.decode() == PRINTED


@pytest.fixture
def prompt(warehouse, tmp_path):
    """Opens the prompt on a terminal, types some lines, and gives what was shown after each."""

    def session(*lines):
        ours, theirs = pty.openpty()
        home = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path), "TERM": "dumb"}
        command = [sys.executable, "-m", "hybridray", "sql", warehouse.path]
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        with subprocess.Popen(command, env=os.environ | home, **streams) as process:
            try:
                shown = [until_asked(ours)]
                for line in lines[:-1]:
                    os.write(ours, line.encode())
                    shown.append(until_asked(ours))
                os.write(ours, lines[-1].encode())
                assert process.wait(60) == 0
                return shown[1:]
            finally:
                process.kill()
                os.close(ours)
                os.close(theirs)

    return session


def until_asked(terminal):
    shown = b""
    while not shown.endswith((b"\nhybridray> ", b"\n       ... ")):
        shown += os.read(terminal, 4096)
    return shown.decode().replace("\r", "")


@pytest.mark.slow
def test_the_prompt_outlives_mistakes_and_remembers(prompt):
    shown = prompt(
        "CREATE DataType t (s String);\n",
        "INSERT INTO t (s) VALUES ('a;\n",
        "b');\n",
        "COUNT tt;\n",
        "help\n",
        "SELECT s FROM t;\n",
        "quit\n",
    )
    assert shown[1].endswith("... ")
    assert "1 inserted" in shown[2]
    assert "did you mean 't'?" in shown[3]
    assert HELP in shown[4]
    up, ctrl_d = "\x10", "\x04"
    assert "s\na;\\nb\n" in prompt(up + "\n", ctrl_d)[0]
