"""The table of aids. Imports no NumPy, so that `--help` is quick."""

import importlib
from typing import TYPE_CHECKING, NamedTuple, Type

from edgekit.assist.settings import nearest
from edgekit.runtime.errors import InputError

if TYPE_CHECKING:
    from edgekit.assist.aid import Aid


class Entry(NamedTuple):
    module: str  # under edgekit.assist
    class_name: str
    summary: str


AIDS = {
    "terrain": Entry("terrain", "Terrain", "Sound the way to walk, and stairs, people and vehicles."),
    "paving": Entry("paving", "Paving", "Steer along tactile paving and over zebra crossings."),
    "obstacles": Entry("obstacles", "Obstacles", "Announce obstacles by clock direction and urgency."),
    "ttc": Entry("ttc.aid", "TimeToCollision", "Count the seconds until each obstacle arrives."),
    "dual-field": Entry("dualfield", "DualField", "Guide by a tilted laser and a camera, with no network."),
}


def aid_class(name: str) -> "Type[Aid]":
    if name not in AIDS:
        raise InputError(f"There is no aid named {name!r}. {nearest(name, AIDS)}")
    entry = AIDS[name]
    found: Type[Aid] = getattr(importlib.import_module("edgekit.assist." + entry.module), entry.class_name)
    return found
