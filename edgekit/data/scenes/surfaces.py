"""The look of the ground and the house fronts. Patterns are fixed to the world, not to the picture."""

from functools import lru_cache
from math import pi

import cv2
import numpy as np
from numpy.typing import NDArray

from edgekit.data.scenes.camera import Floats
from edgekit.data.scenes.street import Label, Light, Street

_KERB_WIDTH = 0.15
_RIB_PITCH = 0.1
_HOUSE_LENGTH = 7.0


def ground(street: Street, x: Floats, y: Floats, blur: Floats) -> tuple[Floats, NDArray[np.uint8]]:
    """The colour (H, W, 3) and label of ground points. `blur` is the length of ground under one pixel."""
    from_kerb = np.abs(x - street.road_width / 2) - street.road_width / 2
    along = np.abs(y)
    paved = from_kerb > 0
    crossing = ~paved & (along < street.crossing_width / 2)
    # A ribbed strip runs along the street, and a spur leads from it to studs at the crossing.
    studs = (from_kerb > _KERB_WIDTH) & (from_kerb < 0.75) & (along < street.crossing_width / 2)
    spur = (from_kerb > 0.75) & (from_kerb < street.tactile_offset) & (along < street.tactile_width / 2)
    tactile = studs | spur | (np.abs(from_kerb - street.tactile_offset) < street.tactile_width / 2)

    label = np.where(paved, np.uint8(Label.PAVEMENT), np.uint8(Label.ROAD))
    label[tactile] = Label.TACTILE_PAVING
    label[crossing] = Label.ZEBRA_CROSSING

    stains, grit = (
        noise(street.texture_seed, x, y, 0.9),
        noise(street.texture_seed, x, y, 0.03) * _sharpness(0.06, blur),
    )
    across, lengthwise = np.cos(x * (2 * pi / _RIB_PITCH)), np.cos(y * (2 * pi / _RIB_PITCH))
    relief = np.where(studs, np.minimum(across, lengthwise), np.where(spur, lengthwise, across))
    pattern = np.where(tactile, 0.2 * relief * _sharpness(_RIB_PITCH, blur), _slabs(street, x, y, blur))
    pattern[from_kerb < _KERB_WIDTH] = 0.2
    shading = 1 + pattern * paved + (0.03 + 0.07 * street.wear) * stains + 0.06 * grit

    # The whole crossing carries the label, but only its stripes are painted, and the paint wears off.
    striped = crossing & (fraction(x / street.stripe_pitch) < 0.5)
    centre_line = (from_kerb < 0.06 - street.road_width / 2) & (fraction(y / 5) < 0.5) & (along > 4)
    painted = (striped | centre_line) & (stains + grit < 3.5 - 2.5 * street.wear)
    material = np.where(painted, np.uint8(Label.ZEBRA_CROSSING), np.where(paved, label, np.uint8(Label.ROAD)))
    palette = np.array([street.colours[Label(i)] for i in range(Label.OBSTACLE)], np.float32)
    return palette.take(material, axis=0) * (shading * _daylight(street, x, y))[..., None], label


def house_fronts(street: Street, y: Floats, z: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The colour of points on the walls behind the pavements, and whether they lie under the roof line."""
    house = noise(street.texture_seed, np.floor(y / _HOUSE_LENGTH), np.zeros_like(y), 1.0)
    window = (fraction(y / (_HOUSE_LENGTH / 3)) > 0.5) & (fraction(z / 2.8) > 0.4)
    shading = np.where(window, np.float32(0.35), 0.85 + 0.15 * house) + 0.04 * noise(
        street.texture_seed, y, z, 0.25
    )
    colour = np.array(street.colours[Label.BACKGROUND], np.float32)
    return colour * shading[..., None], z < 6 + 1.5 * house


def _slabs(street: Street, x: Floats, y: Floats, blur: Floats) -> Floats:
    u, v = x / street.slab_size, y / street.slab_size
    to_joint = (0.5 - np.maximum(np.abs(fraction(u) - 0.5), np.abs(fraction(v) - 0.5))) * street.slab_size
    joint = np.clip(1 - to_joint / (0.012 + blur / 2), 0, 1) * _sharpness(0.15, blur)
    tone = noise(street.texture_seed, np.floor(u), np.floor(v), 1.0) * _sharpness(street.slab_size, blur)
    pattern: Floats = 0.05 * tone - 0.4 * joint
    return pattern


def _daylight(street: Street, x: Floats, y: Floats) -> Floats:
    """The share of light that gets past trees and obstacles."""
    light = street.light
    shadow = under_trees(street.texture_seed, light, x, y)
    for obstacle in street.obstacles:
        shadow[in_shadow(obstacle.size, light, x - obstacle.x, y - obstacle.y)] = 1
    lit: Floats = 1 - light.shade * shadow
    return lit


def under_trees(seed: int, light: Light, x: Floats, y: Floats) -> Floats:
    """How deep in the shade of leaves each ground point lies, from 0 to 1."""
    leaves = noise(seed, y, x, 2.5) + 0.4 * noise(seed, y, x, 0.3)
    shadow: Floats = np.clip((leaves - 3 + 6 * light.foliage) * 3, 0, 1)
    return shadow


def in_shadow(size: tuple[float, float, float], light: Light, x: Floats, y: Floats) -> NDArray[np.bool_]:
    """Which ground points lie in the shadow of an obstacle that stands at the origin."""
    width, length, height = size
    # In units of the footprint, a shadow is a unit disc swept away from the sun.
    u, v = x * (2 / width), y * (2 / length)
    tip_u, tip_v = 2 * height * light.sun[0] / width, 2 * height * light.sun[1] / length
    swept = np.clip((u * tip_u + v * tip_v) / (tip_u**2 + tip_v**2), 0, 1)
    shaded: NDArray[np.bool_] = (u - swept * tip_u) ** 2 + (v - swept * tip_v) ** 2 < 1.2
    return shaded


def _sharpness(period: float, blur: Floats) -> Floats:
    """Fades a pattern out before pixels grow too coarse for it, which would alias."""
    return np.clip(1.2 - 2 * blur / period, 0, 1)


def fraction(values: NDArray[np.floating]) -> Floats:
    part: Floats = values - np.floor(values)
    return part


def noise(seed: int, u: Floats, v: Floats, grain: float) -> Floats:
    """Smooth noise of about unit variance, with features `grain` metres apart."""
    tile = _noise_tile(seed)
    u, v = (fraction(axis / (grain * len(tile))) * len(tile) for axis in (u, v))
    return np.asarray(cv2.remap(tile, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP), np.float32)


@lru_cache(maxsize=4)
def _noise_tile(seed: int) -> Floats:
    return np.random.default_rng(seed).standard_normal((64, 64), np.float32)
