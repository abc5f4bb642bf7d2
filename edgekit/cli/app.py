"""The list of commands. Each is a module here with a function `command`, or a Typer group `app`."""

import importlib
from typing import Annotated

import typer

import edgekit

# In the order that `edgekit --help` shows them.
COMMANDS: list[str] = [
    "init",
    "check",
    "compile",
    "eval",
    "run",
    "bench",
    "report",
    "package",
    "verify",
    "matrix",
    "zoo",
    "assist",
    "schema",
    "targets",
    "doctor",
]


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in COMMANDS:
        module = importlib.import_module(f"edgekit.cli.{name}")
        if hasattr(module, "command"):
            app.command(name)(module.command)
        else:
            app.add_typer(module.app, name=name)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"edgekit {edgekit.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Prune, quantize, compile and measure vision models for edge boards."""
