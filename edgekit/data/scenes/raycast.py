"""One ray per pixel gives the picture, the mask and the depth together, so they cannot disagree."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgekit.data.scenes import surfaces
from edgekit.data.scenes.camera import Camera, Floats
from edgekit.data.scenes.street import Label, Light, Obstacle, Street

FAR = 200.0  # metres; beyond it there is only sky
CORNERS = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0, 1))), np.float32)


@dataclass(frozen=True)
class Frame:
    image: NDArray[np.uint8]  # (H, W, 3), BGR
    mask: NDArray[np.uint8]  # (H, W), a Label
    depth: Floats  # (H, W), metres along the optical axis; infinite in the sky


def render(street: Street, camera: Camera, rng: Generator) -> Frame:
    """What `camera` sees from between the house fronts. `rng` gives the sensor's noise only."""
    rays = camera.rays()
    colour, mask, depth = _backdrop(street, camera, rays)
    for obstacle in street.obstacles:
        window = _window(obstacle, camera)
        distance, paint = _cast_at(obstacle, camera, rays[:, window[0], window[1]], street.light)
        nearer = distance < depth[window]
        colour[window][nearer] = paint[nearer]
        mask[window][nearer] = Label.OBSTACLE
        depth[window][nearer] = distance[nearer]
    return Frame(expose(colour, street.light, rng), mask, depth)


def _backdrop(street: Street, camera: Camera, rays: Floats) -> tuple[Floats, NDArray[np.uint8], Floats]:
    """The ground, the house fronts and the sky."""
    (x, y, z), (dx, dy, dz) = map(float, camera.position), rays
    to_ground = z / np.maximum(-dz, z / FAR / 2)
    blur = to_ground / camera.focal * np.sqrt(np.maximum(to_ground / z, 1))
    colour, mask = surfaces.ground(street, x + to_ground * dx, y + to_ground * dy, blur)

    left, right = -street.pavement_width - x, street.road_width + street.pavement_width - x
    to_wall = np.minimum(np.maximum(left / dx, right / dx), FAR)
    fronts, under_roof = surfaces.house_fronts(street, y + to_wall * dy, z + to_wall * dz)
    above_ground = to_wall < to_ground
    sky = above_ground & ~(under_roof & (to_wall < FAR))
    np.copyto(colour, fronts, where=above_ground[..., None])
    colour[sky] = street.light.sky
    mask[above_ground] = Label.BACKGROUND
    return colour, mask, np.where(sky, np.float32(np.inf), np.minimum(to_wall, to_ground))


def _window(obstacle: Obstacle, camera: Camera) -> tuple[slice, slice]:
    """The rows and columns in which the obstacle can appear."""
    pixels, depth = camera.project(CORNERS * obstacle.size + (obstacle.x, obstacle.y, 0))
    if depth.min() <= 0:
        extent = slice(None) if depth.max() > 0 else slice(0)
        return extent, extent
    (left, top), (right, bottom) = np.maximum([pixels.min(0), pixels.max(0) + 1], 0).astype(int)
    return slice(top, bottom), slice(left, right)


def _cast_at(obstacle: Obstacle, camera: Camera, rays: Floats, light: Light) -> tuple[Floats, Floats]:
    """The depth at which each ray meets the obstacle (infinite for a miss), and the colour there."""
    # In these units the obstacle spans -1 to 1 on every axis.
    half = np.array(obstacle.size, np.float32)[:, None, None] / 2
    origin = np.subtract(camera.position, (obstacle.x, obstacle.y, obstacle.size[2] / 2), dtype=np.float32)
    origin, rays = origin[:, None, None] / half, np.divide(rays, half, dtype=np.float32)
    enter, leave = span(origin, rays, obstacle.round)

    point = np.clip(origin + enter * rays, -1, 1)
    normal = point[:2] if obstacle.round else np.trunc(point[:2] * 1.001)
    facing_sun = -(normal[0] * light.sun[0] + normal[1] * light.sun[1]) / np.hypot(*light.sun)
    shading = np.where(point[2] > 0.999, 1.1, 0.8 + (0.1 + light.shade / 2) * facing_sun)
    paint = np.array(obstacle.colours, np.float32).take(point[2] > 0, axis=0) * shading[..., None]
    return np.where((enter < leave) & (enter > 0), enter, np.inf), paint


def span(origin: NDArray[np.floating], rays: NDArray[np.floating], is_round: bool) -> tuple[Floats, Floats]:
    """Where rays enter and leave the box or upright cylinder from -1 to 1. A miss leaves before it enters."""
    planes = (-1 - origin) / rays, (1 - origin) / rays
    enter, leave = np.minimum(*planes).max(0), np.maximum(*planes).min(0)
    if is_round:
        squared = (rays[:2] ** 2).sum(0)
        closest = -(origin[:2] * rays[:2]).sum(0) / squared
        chord = np.sqrt(np.maximum(closest**2 - ((origin[:2] ** 2).sum() - 1) / squared, 0))
        enter, leave = np.maximum(enter, closest - chord), np.minimum(leave, closest + chord)
    return enter, leave


def expose(colour: Floats, light: Light, rng: Generator) -> NDArray[np.uint8]:
    soft = cv2.transform(cv2.GaussianBlur(colour, (3, 3), 0.6), np.diag(light.gain))
    noise = rng.standard_normal((*colour.shape[:2], 1), np.float32) * light.noise
    return np.asarray(np.clip((soft + noise) * 255 + 0.5, 0, 255), np.uint8)
