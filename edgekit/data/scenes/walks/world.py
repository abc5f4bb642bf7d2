"""What a walkway holds, in metres and seconds. It runs along y between two walls; x = 0 is its middle."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from math import hypot

import numpy as np

from edgekit.data.scenes.camera import Floats
from edgekit.data.scenes.street import Colour, Light
from edgekit.data.scenes.walks.textures import Material

TREAD = 0.3
_WHITE = (1.0, 1.0, 1.0)


class Kind(IntEnum):
    SKY = 0
    WALL = 1
    GROUND = 2
    STAIRS = 3
    WATER = 4
    PERSON = 5
    VEHICLE = 6
    OBSTACLE = 7


KINDS = tuple(kind.name.lower() for kind in Kind)
UNDERFOOT = (Kind.GROUND, Kind.STAIRS, Kind.WATER)


@dataclass(frozen=True)
class Body:
    """An upright box or elliptic cylinder. One that moves goes from (x, y) along `travel`, back, and on."""

    x: float
    y: float
    size: tuple[float, float, float]  # along x, y and z
    round: bool = True
    kind: Kind = Kind.OBSTACLE
    travel: tuple[float, float] = (0.0, 0.0)
    speed: float = 0.0
    head_start: float = 0.0  # metres covered at time 0
    material: Material = Material.PAINT
    colours: tuple[Colour, Colour, Colour] = (_WHITE, _WHITE, _WHITE)  # lower half, upper part, top

    def place(self, time: float) -> tuple[float, float]:
        if not self.speed:
            return self.x, self.y
        share = 1 - abs((self.head_start + self.speed * time) / hypot(*self.travel) % 2 - 1)
        return self.x + share * self.travel[0], self.y + share * self.travel[1]

    def gap(self, x: float, y: float, time: float = 0.0) -> float:
        """From a ground point to the footprint; 0 inside. For an ellipse it is taken toward the centre."""
        own_x, own_y = self.place(time)
        dx, dy, half_x, half_y = abs(x - own_x), abs(y - own_y), self.size[0] / 2, self.size[1] / 2
        if self.round:
            return hypot(dx, dy) * (1 - 1 / max(hypot(dx / half_x, dy / half_y), 1))
        return hypot(max(dx - half_x, 0), max(dy - half_y, 0))


@dataclass(frozen=True)
class Stairs:
    """A flight across the whole walkway, whose first riser stands at `y`."""

    y: float
    steps: int
    rise: float  # of one step, going along +y; negative leads down

    @property
    def end(self) -> float:
        return self.y + self.steps * TREAD


@dataclass(frozen=True)
class Stretch:
    """The paving from `y` to the next stretch. The first one reaches back without end."""

    y: float
    material: Material
    tint: Colour = _WHITE


@dataclass(frozen=True)
class Walkway:
    width: float
    light: Light
    stretches: tuple[Stretch, ...]  # in order of y, like the stairs
    bodies: tuple[Body, ...] = ()
    puddles: tuple[Body, ...] = ()  # their height is not used
    stairs: tuple[Stairs, ...] = ()
    walls: tuple[Material, Material] = (Material.MASONRY, Material.HEDGE)  # left, right
    wall_top: float = 4.5  # above z = 0, the ground before the first stairs
    texture_seed: int = 0

    def ground_height(self, y: float) -> float:
        return sum(s.rise * min(max((y - s.y) // TREAD + 1, 0), s.steps) for s in self.stairs)

    @cached_property
    def profile(self) -> Floats:
        """The corners (y, z) of the steps, in order: each riser's start and then its end."""
        corners, z = [], 0.0
        for flight in self.stairs:
            for step in range(flight.steps):
                corners += [(flight.y + step * TREAD, z), (flight.y + step * TREAD, z + flight.rise)]
                z += flight.rise
        return np.array(corners, np.float32).reshape(-1, 2)
