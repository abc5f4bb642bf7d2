"""The `edgekit` command: runs one subcommand, prints its result or its error, and gives the exit code."""

import contextlib
import gc
import json
import logging
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import typer

from edgekit import progress
from edgekit.cli.app import build_app
from edgekit.cli.common import Finished, err
from edgekit.runtime.errors import EdgekitError, Exit


def main(argv: Sequence[str] | None = None) -> int:
    # Importing ONNX and building graphs make many objects and little garbage; scan them seldom.
    gc.set_threshold(100_000)
    args = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    as_json = "--json" in args and "--help" not in args
    try:
        with _logs_on_stderr(), progress.shown(err), _stdout_reserved(as_json):
            code = build_app()(args, prog_name="edgekit", standalone_mode=False) or 0
    except Finished as finished:
        if finished.as_json:
            _print_json(finished.result.to_json())
        else:
            finished.show(finished.result)
        return int(finished.result.exit_code)
    except typer.TyperException as error:
        return _fail(_usage_message(error), Exit.BAD_INPUT, as_json)
    except EdgekitError as error:
        return _fail(str(error), error.exit_code, as_json)
    except MemoryError:
        return _fail(
            "out of memory. Use a smaller input size or model, or more memory.", Exit.BAD_INPUT, as_json
        )
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        return _fail(f"{where}{error.strerror or error}", Exit.BAD_INPUT, as_json)
    return _fail("interrupted", Exit.INTERRUPTED, as_json) if code == Exit.INTERRUPTED else int(code)


def _usage_message(error: Any) -> str:
    command = error.ctx.command_path if getattr(error, "ctx", None) else "edgekit"
    return f"{error.format_message()} See `{command} --help`."


def _fail(message: str, code: int, as_json: bool) -> int:
    err.print("error: ", style="bold red", end="")
    err.print(message)
    if as_json:
        _print_json({"error": message, "exit_code": int(code)})
    return int(code)


def _print_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, indent=2, default=str))


def _stdout_reserved(as_json: bool) -> contextlib.AbstractContextManager[object]:
    """Keep what libraries and users' decoders print out of the JSON."""
    return contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext()


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            err.print("warning: ", style="yellow", end="")
        err.print(record.getMessage())


@contextlib.contextmanager
def _logs_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("edgekit"), _StderrHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
