"""`--set`, which the zoo's commands share."""

import tomllib
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from edgekit.runtime.errors import InputError

Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One of the network's options.")
]


def parse(settings: Sequence[str] | None) -> dict[str, Any]:
    """A value is read as in TOML, or else as plain text."""
    options = {}
    for setting in settings or ():
        key, sign, text = (part.strip() for part in setting.partition("="))
        if not sign:
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        options[key.lower().replace("-", "_")] = value
    return options
