import json
from typing import Annotated, Any

import typer

import edgekit
from edgekit.cli.common import Json, finish


def command(
    name: Annotated[str, typer.Argument(metavar="config|manifest", help="Which file's schema to print.")],
    as_json: Json = False,
) -> None:
    """Print the JSON Schema of edgekit.toml or of a bundle's manifest."""
    finish(_Schema(edgekit.schema(name)), as_json, lambda schema: print(json.dumps(schema, indent=2)))


class _Schema(dict[str, Any]):
    exit_code = 0

    def to_json(self) -> dict[str, Any]:
        return self
