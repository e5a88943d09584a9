import signal
import sys
from typing import NamedTuple

import pytest

from hybridray.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsysbinary, monkeypatch, tmp_path):
    """Runs the command in this process, from the test's folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("hybridray.engine.relayed_prints.to_stderr", False)  # so that it is put back

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["hybridray", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(
            ended.value.code or 0,
            *(each.decode(errors="surrogateescape") for each in capsysbinary.readouterr()),
        )

    return command
