import os
import signal
from itertools import count

import pytest

from hybridray.stores.sqlite import SQLiteMetastore
from tests.cli.conftest import run  # noqa: F401


@pytest.fixture
def killed_at():
    """Runs an action in a child that is killed just after its nth durable step. Tells whether it was."""

    def run_child(step, action, *more_steps):
        if not (pid := os.fork()):
            status, steps = 1, count(1)
            try:
                for owner, name in [(SQLiteMetastore, "write"), (SQLiteMetastore, "swap_many"), *more_steps]:
                    setattr(owner, name, _fatal(getattr(owner, name), lambda: next(steps) == step))
                action()
                status = 0
            finally:
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return bool(status)

    return run_child


def _fatal(function, is_last):
    def call(*arguments):
        result = function(*arguments)
        if is_last():
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    return call


@pytest.fixture
def before(monkeypatch):
    """Has `action` run once, just before the first call of a method for which `when` is true."""

    def arrange(owner, name, action, when=lambda *arguments: True):
        original, pending = getattr(owner, name), [action]

        def call(*arguments):
            if pending and when(*arguments):
                pending.pop()()
            return original(*arguments)

        monkeypatch.setattr(owner, name, call)

    return arrange
