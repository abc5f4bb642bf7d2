"""The colour picture of a walkway, painted over what `geometry.cast` found."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgekit.data.scenes import surfaces
from edgekit.data.scenes.camera import Camera, Floats
from edgekit.data.scenes.raycast import CORNERS, FAR, expose
from edgekit.data.scenes.walks.geometry import Hits, footings, windows
from edgekit.data.scenes.walks.textures import Material, look_up
from edgekit.data.scenes.walks.world import TREAD, Kind, Walkway

_BANDS = (0.5, 0.86)  # the shares of a body's height at which its colour changes


def paint(way: Walkway, camera: Camera, hits: Hits, rng: Generator, time: float = 0.0) -> NDArray[np.uint8]:
    """The BGR picture. `rng` gives the sensor's noise only."""
    depth = np.minimum(hits.depth, FAR)
    x, y, z = camera.rays() * depth + np.array(camera.position, np.float32)[:, None, None]
    feet, ground, wall = footings(way, time), hits.ground, hits.mask == Kind.WALL
    materials, tints = _palette(way)
    water, left_wall, first_body = (len(way.stretches) + offset for offset in (0, 1, 3))

    surface = np.searchsorted(np.array([s.y for s in way.stretches[1:]], np.float32), y)
    surface[hits.mask == Kind.WATER] = water
    np.copyto(surface, left_wall + (x > 0), where=wall)
    u, v = np.where(wall, y, x), np.where(ground, y, z)
    light = np.where(ground, _daylight(way, camera, feet, x, y), np.float32(0.85))
    light *= 1 + 0.04 * surfaces.noise(way.texture_seed, u, v, 0.9)
    _shade_steps(way, hits, y, z, v, light)

    on = np.flatnonzero(hits.body >= 0)
    index = hits.body.take(on)
    sizes = np.array([body.size for body in way.bodies], np.float32).reshape(-1, 3)[index].T
    across, along, up = (axis.take(on) - foot for axis, foot in zip((x, y, z), feet[index].T, strict=True))
    top = up > sizes[2] - 1e-3
    surface.put(on, first_body + 3 * index + np.searchsorted(_BANDS, up / sizes[2]))
    u.put(on, np.where(top, across, across + np.sign(across) * (along + sizes[1] / 2)))
    v.put(on, np.where(top, along, up))
    sun = np.array(way.light.sun) / np.hypot(*way.light.sun)
    light.put(on, np.where(top, 1.1, 0.85 - 0.4 * (sun[0] * across / sizes[0] + sun[1] * along / sizes[1])))

    slant = np.where(ground, np.sqrt(np.maximum(depth / 1.4, 1)), 1)
    colour = look_up(materials.take(surface), u, v, np.multiply(depth / camera.focal, slant))
    colour *= tints.take(surface, axis=0)
    colour *= light[..., None]
    colour[hits.mask == Kind.SKY] = way.light.sky
    return expose(colour, way.light, rng)


def _palette(way: Walkway) -> tuple[NDArray[np.uint8], Floats]:
    """The material and tint of each surface: the stretches, water, two walls, and three bands to a body."""
    rows = [(stretch.material, stretch.tint) for stretch in way.stretches]
    rows += [(Material.RIPPLES, way.light.sky), *((wall, (1.0, 1.0, 1.0)) for wall in way.walls)]
    rows += [(body.material, colour) for body in way.bodies for colour in body.colours]
    return np.array([row[0] for row in rows], np.uint8), np.array([row[1] for row in rows], np.float32)


def _daylight(way: Walkway, camera: Camera, feet: Floats, x: Floats, y: Floats) -> Floats:
    """The share of light that reaches the ground past trees and bodies."""
    shadow = surfaces.under_trees(way.texture_seed, way.light, x, y)
    sizes = np.array([body.size for body in way.bodies], np.float32).reshape(-1, 1, 3)
    # A shadow lies within its body's box, laid flat away from the sun.
    flatten = np.array([[1.1, 0, 0], [0, 1.1, 0], [*way.light.sun, 0]], np.float32)
    for index, window in windows(camera, (CORNERS * sizes) @ flatten + feet[:, None]).items():
        across, along = x[window] - feet[index, 0], y[window] - feet[index, 1]
        shadow[window][surfaces.in_shadow(way.bodies[index].size, way.light, across, along)] = 1
    lit: Floats = 1 - way.light.shade * shadow
    return lit


def _shade_steps(way: Walkway, hits: Hits, y: Floats, z: Floats, v: Floats, light: Floats) -> None:
    """Darkens risers and brightens each step's edge, in place."""
    for flight in way.stairs:
        on = (hits.mask == Kind.STAIRS) & (y > flight.y - 0.01) & (y < flight.end)
        into = (y[on] - flight.y + 0.002) % TREAD
        edge = into < 0.04 if flight.rise > 0 else into > TREAD - 0.04
        light[on] *= np.where(into < 0.004, 0.6, np.where(edge, 1.3, 1))
        v[on] += z[on]
