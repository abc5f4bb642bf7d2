"""What every command shares: the consoles, the `--json` option and the way to hand over a result."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, NoReturn, Protocol

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

# File and node names hold brackets and colons, so nothing is read as markup or as an emoji code.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]


class Result(Protocol):
    @property
    def exit_code(self) -> int: ...

    def to_json(self) -> dict[str, Any]: ...


class Finished(Exception):
    """Carries a command's result to `main`, which owns stdout and the exit code."""

    def __init__(self, result: Result, as_json: bool, show: Callable[[Any], None]) -> None:
        self.result, self.as_json, self.show = result, as_json, show


def finish[R: Result](result: R, as_json: bool, show: Callable[[R], None]) -> NoReturn:
    """End the command: print `result` as JSON or through `show`, and exit with its code."""
    raise Finished(result, as_json, show)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """Print a table whose first `left` columns are text and whose others are figures. No cell is cut."""
    table = Table(box=None, header_style="bold", pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(Text(header), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in row))
    table.show_header = any(headers)
    # A log has no width to fit, and a folded name could not be searched for.
    (out if out.is_terminal else Console(width=1000)).print(table, soft_wrap=False)
