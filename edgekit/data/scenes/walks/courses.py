"""Seeded courses: a walkway with a finish line, cluttered around a hidden route that is always free."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import hypot

import numpy as np
from numpy.random import Generator

from edgekit.data.scenes.street import Light, random_light
from edgekit.data.scenes.walks.textures import PAVINGS, Material
from edgekit.data.scenes.walks.world import Body, Kind, Stairs, Stretch, Walkway
from edgekit.runtime.errors import InputError

# Reported figures use these seeds. Tune on any others.
TEST_COURSES = range(910_000, 910_100)

CLEARANCE = 0.7  # from the route to anything that stands still, and to water
_CLEAR_START = 3.5

# The smallest and largest size, whether it is round, its class and its material.
Model = tuple[tuple[float, float, float], tuple[float, float, float], bool, Kind, Material]
BOLLARD: Model = ((0.15, 0.15, 0.6), (0.25, 0.25, 1.1), True, Kind.OBSTACLE, Material.PAINT)
POLE: Model = ((0.12, 0.12, 2.5), (0.2, 0.2, 4.0), True, Kind.OBSTACLE, Material.PAINT)
TRUNK: Model = ((0.3, 0.3, 3.0), (0.55, 0.55, 4.0), True, Kind.OBSTACLE, Material.BARK)
BIN: Model = ((0.45, 0.45, 0.8), (0.65, 0.65, 1.2), True, Kind.OBSTACLE, Material.PAINT)
CRATE: Model = ((0.4, 0.4, 0.3), (1.0, 1.0, 1.1), False, Kind.OBSTACLE, Material.PLANKS)
BARRIER: Model = ((1.2, 0.2, 0.8), (2.0, 0.4, 1.2), False, Kind.OBSTACLE, Material.PAINT)
PERSON: Model = ((0.45, 0.3, 1.5), (0.6, 0.4, 1.9), True, Kind.PERSON, Material.CLOTH)
CART: Model = ((0.6, 1.2, 1.1), (0.9, 1.8, 1.6), False, Kind.VEHICLE, Material.PAINT)
CAR: Model = ((1.6, 3.5, 1.4), (1.9, 4.5, 2.0), False, Kind.VEHICLE, Material.PAINT)
_PUDDLE: Model = ((0.8, 0.8, 0.01), (1.8, 2.2, 0.01), True, Kind.WATER, Material.RIPPLES)
STANDING = (BOLLARD, POLE, TRUNK, BIN, CRATE, CRATE, BARRIER, PERSON)


@dataclass(frozen=True)
class Course:
    """The walker starts at (0, 0), facing along y. The goal is the line y = `length`."""

    seed: int
    way: Walkway
    route: tuple[tuple[float, float], ...]  # (x, y) corners of a free path; no aid may see it
    length: float

    def route_x(self, y: float) -> float:
        xs, ys = zip(*self.route, strict=True)
        return float(np.interp(y, ys, xs))


def course(
    seed: int,
    *,
    length: float = 30.0,
    clutter: float = 1.0,
    stairs: bool = True,
    water: bool = True,
    movers: bool = True,
) -> Course:
    """`clutter` scales the obstacles to a metre. Leaving out stairs, water or movers changes nothing else."""
    if length <= _CLEAR_START:
        raise InputError(f"A course is longer than its clear start of {_CLEAR_START} m, not {length} m.")
    rng = np.random.default_rng(seed)
    width = rng.uniform(5, 7)
    flights = _flights(length, rng)
    left, right = (Material.MASONRY if rng.random() < 0.5 else Material.HEDGE for _ in range(2))
    way = Walkway(width, _daylight(rng), _stretches(rng), (), (), flights, (left, right), texture_seed=seed)
    bare = Course(seed, way, _route(width, length, rng), length)

    placed: list[Body] = []
    wanted: list[tuple[Model, float]] = [(CAR, width / 2)] * int(rng.random() < 0.5)
    # Some stand where a straight walk leads, and the rest anywhere.
    for spread, number in ((0.4, 3), (width / 2, int(rng.integers(6, 11)))):
        wanted += [
            (STANDING[i], spread)
            for i in rng.integers(len(STANDING), size=round(number * clutter * length / 30))
        ]
        wanted += [(_PUDDLE, 2 * spread)] * int(rng.random() < 0.7)
    moving = [(CART if rng.random() < 0.25 else PERSON) for _ in range(rng.integers(1, 4))]
    for model, spread in wanted:
        placed += _first_fit((_standing(model, spread, length, rng) for _ in range(60)), bare, placed)
    for model in moving:
        placed += _first_fit((_moving(model, width, length, rng) for _ in range(60)), bare, placed)

    bodies = tuple(b for b in placed if b.kind != Kind.WATER and (movers or not b.speed))
    puddles = tuple(b for b in placed if b.kind == Kind.WATER and water)
    return replace(bare, way=replace(way, bodies=bodies, puddles=puddles, stairs=flights if stairs else ()))


def random_body(model: Model, x: float, y: float, rng: Generator) -> Body:
    smallest, largest, is_round, kind, material = model
    width, length, height = (smallest + rng.random() * np.subtract(largest, smallest)).tolist()
    lower, upper = (tuple(colour) for colour in rng.uniform(0.15, 1, (2, 3)).tolist())
    skin = tuple(rng.uniform(0.4, 1.1) * value for value in (0.6, 0.72, 0.95))
    colours = {Kind.PERSON: (lower, upper, skin), Kind.VEHICLE: (lower, (0.25, 0.22, 0.2), lower)}
    plain = (lower, lower, upper) if material == Material.PAINT else ((1.0, 1.0, 1.0),) * 3
    return Body(
        x, y, (width, length, height), is_round, kind, material=material, colours=colours.get(kind, plain)
    )


def _route(width: float, length: float, rng: Generator) -> tuple[tuple[float, float], ...]:
    """It swerves from side to side, by at most about 35 degrees."""
    corners, side = [(0.0, 0.0), (0.0, 2.0)], float(rng.choice([-1, 1]))
    while corners[-1][1] < length:
        x = side * rng.uniform(0.9, width / 2 - CLEARANCE - 0.1)
        y = corners[-1][1] + abs(x - corners[-1][0]) * rng.uniform(1.4, 2)
        corners += [(x, y), (x, y + rng.uniform(1.5, 4))]
        side = -side
    return tuple(corners)


def _flights(length: float, rng: Generator) -> tuple[Stairs, ...]:
    if length < 14:  # no room for a run-up and a landing
        return ()
    rise = float(rng.choice([-1, 1])) * rng.uniform(0.14, 0.18)
    flight = Stairs(rng.uniform(8, length - 6), int(rng.integers(3, 8)), rise)
    return (flight,) if rng.random() < 0.6 else ()


def _stretches(rng: Generator) -> tuple[Stretch, ...]:
    stretches, y = [], 0.0
    for index in rng.permutation(len(PAVINGS)):
        tint = rng.uniform(0.88, 1.12) * rng.normal(1, 0.025, 3)
        stretches.append(Stretch(y, PAVINGS[index], tuple(tint.tolist())))
        y += rng.uniform(9, 15)
    return tuple(stretches)


def _daylight(rng: Generator) -> Light:
    return replace(random_light(rng), shade=rng.uniform(0.2, 0.5), foliage=rng.uniform(0.1, 0.45))


def _standing(model: Model, spread: float, length: float, rng: Generator) -> Body:
    return random_body(model, rng.uniform(-spread, spread), rng.uniform(_CLEAR_START, length), rng)


def _moving(model: Model, width: float, length: float, rng: Generator) -> Body:
    """Along the walkway; a person may cross it instead."""
    crossing = model is PERSON and rng.random() < 0.3
    across = float(rng.choice([-1, 1])) * rng.uniform(0.55, 0.8) * width
    travel = (across, 1.5) if crossing else (rng.normal(0, 0.3), rng.uniform(5, 10))
    speed = rng.uniform(0.5, 1.2) if model is PERSON else rng.uniform(1.2, 2)
    start = rng.uniform(0, 2 * hypot(*travel))
    return replace(_standing(model, width / 2, length, rng), travel=travel, speed=speed, head_start=start)


def _first_fit(candidates: Iterator[Body], bare: Course, placed: list[Body]) -> list[Body]:
    taken = [_bounds(other) for other in placed]
    for body in candidates:
        left, near, right, far = _bounds(body)
        if max(-left, right) > bare.way.width / 2 or near < _CLEAR_START:
            continue
        if any(near < flight.end + 1 and far > flight.y - 1 for flight in bare.way.stairs):
            continue
        if any(left < r and right > x and near < f and far > y for x, y, r, f in taken):
            continue
        if body.speed or _off_route(body, bare, near, far):
            return [body]
    return []


def _bounds(body: Body) -> tuple[float, float, float, float]:
    """The least x and y and the greatest x and y that a body ever covers."""
    (dx, dy), half_x, half_y = body.travel, body.size[0] / 2, body.size[1] / 2
    x, y = body.x + min(dx, 0), body.y + min(dy, 0)
    return x - half_x, y - half_y, x + abs(dx) + half_x, y + abs(dy) + half_y


def _off_route(body: Body, bare: Course, near: float, far: float) -> bool:
    ys = np.arange(near - CLEARANCE, far + CLEARANCE, 0.1)
    xs = np.interp(ys, *np.transpose(bare.route)[::-1])
    return all(body.gap(x, y) >= CLEARANCE for x, y in zip(xs.tolist(), ys.tolist(), strict=True))
