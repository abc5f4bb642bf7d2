"""What a street holds, in metres. It runs along y; the road spans 0 < x < road_width."""

from dataclasses import dataclass
from enum import IntEnum
from math import cos, hypot, pi, sin

import numpy as np
from numpy.random import Generator

from edgekit.data.scenes.camera import Camera

Colour = tuple[float, ...]  # blue, green, red, from 0 to 1


class Label(IntEnum):
    BACKGROUND = 0
    ROAD = 1
    PAVEMENT = 2
    TACTILE_PAVING = 3
    ZEBRA_CROSSING = 4
    OBSTACLE = 5


CLASSES = tuple(label.name.lower() for label in Label)


@dataclass(frozen=True)
class Obstacle:
    """An upright box or elliptic cylinder that stands on the ground."""

    x: float
    y: float
    size: tuple[float, float, float]  # along x, y and z
    round: bool
    colours: tuple[Colour, Colour]  # below and above half height


@dataclass(frozen=True)
class Light:
    sun: tuple[float, float]  # where the shadow of a point one metre up falls
    shade: float  # the share of light that a shadow takes away
    foliage: float  # the share of the ground under trees, roughly
    gain: Colour  # exposure and white balance
    sky: Colour
    noise: float


@dataclass(frozen=True)
class Street:
    road_width: float
    pavement_width: float
    crossing_width: float  # the crossing is centred on y = 0
    stripe_pitch: float
    tactile_offset: float  # from the kerb to the middle of the guiding strip
    tactile_width: float
    slab_size: float
    wear: float
    colours: dict[Label, Colour]
    obstacles: tuple[Obstacle, ...]
    light: Light
    texture_seed: int


# The ranges of an obstacle's width, length and height, and whether it is round.
_BOLLARD = ((0.12, 0.12, 0.6), (0.25, 0.25, 1.1), True)
_POLE = ((0.12, 0.12, 3.0), (0.3, 0.3, 5.0), True)
_DRUM = ((0.35, 0.35, 0.8), (0.6, 0.6, 1.8), True)
_CRATE = ((0.4, 0.4, 0.3), (1.0, 1.4, 1.2), False)
_VAN = ((1.6, 3.5, 1.3), (2.0, 5.0, 2.2), False)

_SLABS = ((0.6, 0.6, 0.6), (0.5, 0.58, 0.64), (0.38, 0.42, 0.58), (0.5, 0.48, 0.46))
_TACTILE = ((0.15, 0.68, 0.85), (0.15, 0.68, 0.85), (0.36, 0.66, 0.78), (0.25, 0.32, 0.7))
_SKIES = ((0.95, 0.75, 0.55), (0.85, 0.85, 0.85), (0.6, 0.72, 0.95))


def random_street(rng: Generator) -> Street:
    road, pavement = rng.uniform(5, 10), rng.uniform(2.8, 5)
    return Street(
        road_width=road,
        pavement_width=pavement,
        crossing_width=rng.uniform(2.5, 4.5),
        stripe_pitch=rng.uniform(0.8, 1.2),
        tactile_offset=rng.uniform(1.2, pavement - 0.8),
        tactile_width=rng.uniform(0.3, 0.6),
        slab_size=rng.uniform(0.25, 0.7),
        wear=rng.uniform(0, 1),
        colours={
            Label.BACKGROUND: _vary(_SLABS, rng),
            Label.ROAD: _vary(((0.3, 0.29, 0.28),), rng),
            Label.PAVEMENT: _vary(_SLABS, rng),
            Label.TACTILE_PAVING: _vary(_TACTILE, rng),
            Label.ZEBRA_CROSSING: _vary(((0.85, 0.86, 0.86),), rng),
        },
        obstacles=tuple(_random_obstacle(road, pavement, rng) for _ in range(rng.integers(6, 15))),
        light=random_light(rng),
        texture_seed=int(rng.integers(2**31)),
    )


def random_view(street: Street, size: tuple[int, int], rng: Generator) -> Camera:
    """A chest-worn camera that walks along the pavement or comes up to the crossing."""
    while True:
        if rng.random() < 0.5:
            x, y, yaw = rng.normal(-street.tactile_offset, 0.4), rng.uniform(-9, 0), rng.normal(0.15, 0.3)
        else:
            x, y, yaw = rng.uniform(-2.6, 0.5), rng.normal(0, 1.3), rng.normal(pi / 2, 0.4)
        clear = all(hypot(o.x - x, o.y - y) > hypot(*o.size[:2]) / 2 + 0.6 for o in street.obstacles)
        if clear and x > 0.3 - street.pavement_width:
            position = (x, y, rng.uniform(1.1, 1.7))
            return Camera(
                size, position, yaw, rng.uniform(0.15, 0.5), rng.normal(0, 0.04), rng.uniform(1, 1.4)
            )


def _vary(choices: tuple[Colour, ...], rng: Generator) -> Colour:
    colour = np.array(choices[rng.integers(len(choices))])
    return tuple((colour * rng.uniform(0.8, 1.15) * rng.normal(1, 0.025, 3)).tolist())


def _random_obstacle(road: float, pavement: float, rng: Generator) -> Obstacle:
    kind = (_BOLLARD, _POLE, _DRUM, _DRUM, _CRATE, _VAN)[rng.integers(6)]
    if kind is _VAN:
        x, y = rng.uniform(1.2, road - 1.2), rng.uniform(5, 14) * rng.choice([-1, 1])
    else:
        from_kerb = rng.uniform(0.2, pavement - 0.3)
        x, y = -from_kerb if rng.random() < 0.7 else road + from_kerb, rng.uniform(-6, 7)
    width, length, height = rng.uniform(kind[0], kind[1]).tolist()
    lower, upper = (tuple(colour) for colour in rng.uniform(0.05, 0.8, (2, 3)).tolist())
    return Obstacle(x, y, (width, length, height), kind[2], (lower, upper if rng.random() < 0.5 else lower))


def random_light(rng: Generator) -> Light:
    bearing, length, warmth = rng.uniform(0, 2 * pi), rng.uniform(0.4, 1.8), rng.normal(0, 0.07)
    exposure = rng.uniform(0.35, 0.7) if rng.random() < 0.2 else rng.uniform(0.8, 1.3)
    return Light(
        sun=(length * cos(bearing), length * sin(bearing)),
        shade=rng.uniform(0.05, 0.55),
        foliage=max(0.0, rng.uniform(-0.4, 0.5)),
        gain=(exposure * (1 - warmth), exposure, exposure * (1 + warmth)),
        sky=_vary(_SKIES, rng),
        noise=rng.uniform(0.003, 0.015),
    )
