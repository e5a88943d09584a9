import pytest

from tests.cli.conftest import run  # noqa: F401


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
