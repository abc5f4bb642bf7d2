"""`edgekit targets`."""

from typing import TYPE_CHECKING

import edgekit
from edgekit.cli.common import Json, finish, out, print_table

if TYPE_CHECKING:
    from edgekit.target.listing import Targets


def command(as_json: Json = False) -> None:
    """List the built-in targets."""
    finish(edgekit.targets(), as_json, _show)


def _show(result: Targets) -> None:
    rows = [
        [target.name, " ".join(target.precisions), " ".join(target.emulated), target.description]
        for target in result.profiles.values()
    ]
    print_table(["Target", "Computes in", "Only stores", "Board"], rows, left=4)
    out.print("\nThe first precision is the default. For another board, copy a profile from")
    out.print(f"{next(iter(result.profiles)).parent} and give it as --target FILE.toml.")
