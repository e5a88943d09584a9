"""The `hybridray` command."""

from hybridray.cli.app import main

__all__ = ["main"]
