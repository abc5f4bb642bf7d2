"""Which networks there are. Listing them does not import PyTorch."""

import difflib
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from edgekit.runtime.errors import Exit, InputError

if TYPE_CHECKING:
    from edgekit.zoo.recipe import Recipe


@dataclass(frozen=True)
class Entry:
    name: str
    task: str
    board: str  # the target nearest to what the paper ran it on
    about: str
    module: str  # holds the `Recipe` subclass as RECIPE


NETWORKS = (
    Entry("erf-pspnet", "segment", "jetson-tx1", "Terrain classes at 320x240", "segment.erf_pspnet"),
    Entry("paving", "segment", "atlas310", "Tactile paving and zebra crossings", "segment.paving"),
    Entry("fcos", "detect", "zcu102", "Obstacle boxes, with a plain or a searched decoder", "fcos.recipe"),
    Entry("simple-ttc", "regress", "jetson-tx1", "Seconds until an obstacle arrives", "ttc.recipe"),
)


@dataclass(frozen=True)
class Listing:
    networks: Sequence[Entry]

    exit_code = Exit.DONE

    def to_json(self) -> dict[str, Any]:
        keys = ("name", "task", "board", "about")
        return {"networks": [{key: getattr(entry, key) for key in keys} for entry in self.networks]}


def list() -> Listing:
    """The networks that `train` takes."""
    return Listing(NETWORKS)


def find(name: str) -> Entry:
    by_name = {entry.name: entry for entry in NETWORKS}
    plain = name.strip().lower().replace("_", "-")
    if plain not in by_name:
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(plain, by_name, 1))
        raise InputError(f"The zoo has no network {name!r}.{close} It has {', '.join(by_name)}.")
    return by_name[plain]


def recipe_class(name: str) -> type[Recipe[Any]]:
    recipe: type[Recipe[Any]] = importlib.import_module(f"edgekit.zoo.{find(name).module}").RECIPE
    return recipe
