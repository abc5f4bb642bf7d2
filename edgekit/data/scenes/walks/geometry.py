"""Where rays meet a walkway: exact depth and class, with no colour."""

from dataclasses import dataclass
from math import cos, sin

import numpy as np
from numpy.typing import NDArray

from edgekit.data.scenes.camera import Camera, Floats
from edgekit.data.scenes.raycast import CORNERS, FAR, span
from edgekit.data.scenes.walks.world import UNDERFOOT, Kind, Walkway

Point = tuple[float, float, float]
Window = tuple[slice, slice]

_NEAR = 0.02  # metres; what lies behind this plane is cut from a window
_EDGES = np.array([(a, b) for a in range(8) for b in range(a) if (a ^ b).bit_count() == 1]).T


@dataclass(frozen=True)
class Hits:
    """What each ray meets. The three arrays have the shape of the picture or the scan."""

    depth: Floats  # metres, along the optical axis for a camera and along the ray for a scan; inf in the sky
    mask: NDArray[np.uint8]  # a Kind
    body: NDArray[np.int16]  # the index in `Walkway.bodies`, or -1

    @property
    def ground(self) -> NDArray[np.bool_]:
        """True underfoot (paving, stairs and water); false on objects, walls and the sky."""
        return np.isin(self.mask, UNDERFOOT)


def cast(way: Walkway, camera: Camera, time: float = 0.0) -> Hits:
    """What `camera` sees from between the walls."""
    feet = footings(way, time)
    sizes = np.array([body.size for body in way.bodies], np.float32).reshape(-1, 1, 3)
    seen = windows(camera, CORNERS * sizes + feet[:, None])
    return _trace(way, camera.position, camera.rays(), feet, seen)


def scan(way: Walkway, camera: Camera, angles: Floats, tilt: float, time: float = 0.0) -> Hits:
    """A 2-D laser at the camera's place, whose plane looks `tilt` radians further down than the camera.

    As in a ROS LaserScan, an angle of 0 is ahead and positive ones lie to the left.
    """
    right, down, forward = camera.axes[:, :, None]
    rays = ((forward * cos(tilt) + down * sin(tilt)) * np.cos(angles) - right * np.sin(angles))[:, None]
    rays = np.where(rays == 0, 1e-9, rays).astype(np.float32)
    everywhere = dict.fromkeys(range(len(way.bodies)), (slice(None), slice(None)))
    hits = _trace(way, camera.position, rays, footings(way, time), everywhere)
    return Hits(hits.depth[0], hits.mask[0], hits.body[0])


def footings(way: Walkway, time: float) -> Floats:
    """The middle of each body's footprint, (bodies, 3)."""
    places = [(*body.place(time), way.ground_height(body.y)) for body in way.bodies]
    return np.array(places, np.float32).reshape(-1, 3)


def windows(camera: Camera, corners: Floats) -> dict[int, Window]:
    """The rows and columns in which each box of `corners` (boxes, 8, 3) can appear; none if it cannot."""
    local = (corners - np.array(camera.position, np.float32)) @ camera.axes.T
    # A box that reaches behind the camera is bounded by where its edges cross the near plane.
    start, end = local[:, _EDGES[0]], local[:, _EDGES[1]]
    run = end[..., 2:] - start[..., 2:]
    crossing = start + np.clip((_NEAR - start[..., 2:]) / np.where(run, run, 1), 0, 1) * (end - start)
    points = np.concatenate([local, crossing], axis=1)
    ahead = points[..., 2:] > _NEAR / 2
    extent = np.array(camera.size[::-1])
    pixels = points[..., :2] * camera.focal / np.maximum(points[..., 2:], _NEAR / 2) + (extent - 1) / 2
    low, high = np.where(ahead, pixels, np.inf).min(1), np.where(ahead, pixels, -np.inf).max(1)
    bounds = np.clip([np.ceil(low - 0.01), high + 1.01], 0, extent).astype(int).transpose(1, 0, 2).tolist()
    return {
        index: (slice(top, bottom), slice(left, right))
        for index, ((left, top), (right, bottom)) in enumerate(bounds)
        if left < right and top < bottom
    }


def _trace(way: Walkway, origin: Point, rays: Floats, feet: Floats, seen: dict[int, Window]) -> Hits:
    depth, mask = _backdrop(way, origin, rays)
    hits = Hits(depth, mask, np.full(depth.shape, -1, np.int16))
    for index, window in seen.items():
        body = way.bodies[index]
        scale = 2 / np.array(body.size, np.float32)[:, None, None]
        start = np.subtract(origin, feet[index], dtype=np.float32)[:, None, None] * scale
        start[2] -= 1
        enter, leave = span(start, rays[:, window[0], window[1]] * scale, body.round)
        nearer = (enter < np.minimum(leave, depth[window])) & (enter > 0)
        np.copyto(depth[window], enter, where=nearer)
        mask[window][nearer] = body.kind
        hits.body[window][nearer] = index
    return hits


def _backdrop(way: Walkway, origin: Point, rays: Floats) -> tuple[Floats, NDArray[np.uint8]]:
    """The ground with its stairs and water, the walls and the sky."""
    (x, y, z), (dx, dy, dz) = map(float, origin), rays
    to_ground = _to_ground(way, y, z, dy, dz)
    to_wall = np.maximum((-way.width / 2 - x) / dx, (way.width / 2 - x) / dx)
    depth = np.minimum(np.minimum(to_ground, to_wall), FAR)
    along = y + depth * dy

    mask = np.full(depth.shape, Kind.GROUND, np.uint8)
    for flight in way.stairs:
        mask[(along > flight.y - 1e-3) & (along < flight.end)] = Kind.STAIRS
    for puddle in way.puddles:
        half_x, half_y = puddle.size[0] / 2, puddle.size[1] / 2
        band = np.flatnonzero(np.abs(along - puddle.y) < half_y)
        across = x - puddle.x + depth.take(band) * dx.take(band)
        mask.put(band[(across / half_x) ** 2 + ((along.take(band) - puddle.y) / half_y) ** 2 < 1], Kind.WATER)
    mask[to_wall < to_ground] = Kind.WALL
    sky = (depth >= FAR) | (depth * dz > way.wall_top - z)
    mask[sky] = Kind.SKY
    depth[sky] = np.inf
    return depth, mask


def _to_ground(way: Walkway, y: float, z: float, dy: Floats, dz: Floats) -> Floats:
    drop = z - way.ground_height(y)
    distance: Floats = np.divide(drop, np.maximum(-dz, drop / FAR / 2))
    corners = way.profile - np.array([y, z], np.float32)
    for sign, steps in ((1, corners[corners[:, 0] > 0]), (-1, corners[corners[:, 0] <= 0][::-1])):
        if len(steps) and (facing := dy * sign > 0).any():
            np.copyto(distance, _over_steps(steps, np.abs(dy), dz), where=facing)
    return distance


def _over_steps(corners: Floats, run: Floats, dz: Floats) -> Floats:
    """How far rays go over a stepped profile, whose `corners` (y, z) lead away from the eye.

    A ray ends on the face before the first corner that rises above it, which one search of the skyline finds.
    """
    reach = np.maximum(np.abs(corners[:, 0]), 1e-6)
    face = np.maximum.accumulate(corners[:, 1] / reach).searchsorted(dz / run)
    # Even faces are level, at the height of the next corner. Odd ones are risers.
    offsets = np.append(corners[:, 1], corners[-1, 1])
    offsets[1::2] = reach[1::2]
    distance = offsets.take(face) / np.where(face & 1, run, dz)
    return np.where(distance > 0, distance, np.float32(2 * FAR))
