"""The papers' networks: `list`, `train`, `search` and `export`. All but `list` need the `torch` extra."""

import importlib
from typing import Any

from edgekit.runtime.errors import InputError

_API = {
    "list": "edgekit.zoo.catalogue",
    "train": "edgekit.zoo.training",
    "export": "edgekit.zoo.exporting",
    "search": "edgekit.zoo.nas.searching",
}


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module 'edgekit.zoo' has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(_API[name]), name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"`zoo {name}` needs {error.name}, which is not installed. Install edgekit with its torch "
            'extra (pip install ".[torch]" in its folder).'
        ) from error
