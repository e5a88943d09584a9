"""The commands, and how their failures end the process."""

import gc
import io
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from hybridray.cli.commands import COMMANDS, RESUMABLE
from hybridray.cli.status import FAILED, complain, stopped, terminate
from hybridray.engine import relayed_prints
from hybridray.errors import HybridRayError
from hybridray.model.text import for_terminal

_STYLE: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}


class _Commands(TyperGroup):
    """It holds a stand-in for each command, which is enough for the help and for a typing mistake."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, (_, summary) in COMMANDS.items():
            self.add_command(TyperCommand(name, short_help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        assert name
        module, summary = COMMANDS[name]
        alone = typer.Typer(**_STYLE)
        with _first_imports():
            alone.command(help=summary)(getattr(import_module(f"hybridray.cli.{module}"), name))
            return name, typer.main.get_command(alone), rest

    def make_context(self, *args: Any, **kwargs: Any) -> Any:
        with _usage_errors_made_safe():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: Any) -> Any:
        try:
            with _usage_errors_made_safe():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            raise stopped(ctx.invoked_subcommand in RESUMABLE) from None


@contextmanager
def _first_imports() -> Iterator[None]:
    """They leave no garbage, so no collection need look through them, as Python's exit would."""
    if "hybridray.warehouse" in sys.modules:  # the command runs within another program
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _usage_errors_made_safe() -> Iterator[None]:
    """They quote arguments as typed. Typer does not export their class."""
    try:
        yield
    except Exception as error:
        if hasattr(error, "format_message") and hasattr(error, "message"):
            error.message = for_terminal(error.message)
        raise


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done, 1 failed, 2 wrong usage, 3 done but some objects failed, "
    "130 interrupted, 143 terminated.",
    **_STYLE,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("hybridray", version("hybridray"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Keep millions of files as typed objects, and process them on Ray."""


def main() -> None:
    signal.signal(signal.SIGTERM, terminate)
    relayed_prints.to_stderr = True
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a locale that lacks a name's letters
    try:
        app(prog_name="hybridray")
    except (HybridRayError, OSError) as error:
        complain(str(error))
        sys.exit(FAILED)
    except Exception:
        complain(traceback.format_exc().rstrip())
        sys.exit(FAILED)
