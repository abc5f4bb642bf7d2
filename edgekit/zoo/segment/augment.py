"""Random views of a picture: one warp for its geometry, and one matrix for its colours."""

from math import cos, pi, radians, sin

import cv2
import numpy as np
from numpy.random import Generator
from pydantic import Field, PositiveFloat

from edgekit.data.maps import IGNORED
from edgekit.zoo.recipe import Options
from edgekit.zoo.segment.sets import Picture

_LUMA = np.array([0.114, 0.587, 0.299])  # of blue, green and red
_AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / 3**0.5


class Augmentation(Options):
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.8, 1.5)  # least and most magnification
    squeeze: float = Field(default=0.0, ge=0)  # of height against width, as a share
    rotation: float = Field(default=0.0, ge=0, le=180)  # degrees either way
    shear: float = Field(default=0.0, ge=0)
    jitter: float = Field(default=0.2, ge=0, lt=1)  # of brightness, contrast and saturation
    hue: float = Field(default=0.0, ge=0, le=0.5)  # of the colour circle, either way
    darken: float = Field(default=0.0, ge=0, lt=1)
    noise: float = Field(default=0.0, ge=0)  # the largest deviation, in grey levels


def view(picture: Picture, size: tuple[int, int], stride: int, how: Augmentation, rng: Generator) -> Picture:
    """The view's pixels at `size`, and its labels at the centre of each `stride` x `stride` cell."""
    image, mask = picture
    height, width = size
    to_picture = _geometry(size, image.shape[:2], how, rng)
    cells = np.array([[stride, 0, (stride - 1) / 2], [0, stride, (stride - 1) / 2], [0, 0, 1]])
    backward = cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(image, to_picture, (width, height), flags=cv2.INTER_LINEAR | backward)
    coarse = (width // stride, height // stride)
    labels = cv2.warpAffine(mask, to_picture @ cells, coarse, flags=backward, borderValue=(IGNORED,))
    pixels = cv2.transform(pixels, _colours(float(_LUMA @ cv2.mean(pixels)[:3]), how, rng))
    if how.noise:
        grain = rng.standard_normal((height, width, 1), np.float32) * rng.uniform(0, how.noise)
        pixels = np.clip(pixels + grain, 0, 255).astype(np.uint8)
    return pixels, labels


def _geometry(
    size: tuple[int, int], source: tuple[int, ...], how: Augmentation, rng: Generator
) -> np.ndarray:
    """The [2, 3] matrix from a pixel of the view to its place in the picture."""
    zoom = np.exp(rng.uniform(*np.log(sorted(how.zoom))))
    zooms = zoom * (1 + how.squeeze) ** (rng.uniform(-1, 1) * np.array([0.5, -0.5]))
    angle = radians(rng.uniform(-how.rotation, how.rotation))
    turn = np.array([[cos(angle), -sin(angle)], [sin(angle), cos(angle)]])
    slant = np.array([[rng.choice([-1, 1]), rng.uniform(-how.shear, how.shear)], [0, 1]])
    own, other = np.array(size[::-1], float), np.array(source[::-1], float)
    linear = (other / own / zooms)[:, None] * turn @ slant
    centre = (other - 1) / 2 + rng.uniform(-0.5, 0.5, 2) * other * (1 - 1 / zooms)
    return np.column_stack([linear, centre - linear @ ((own - 1) / 2)])


def _colours(grey: float, how: Augmentation, rng: Generator) -> np.ndarray:
    brightness, contrast, saturation = rng.uniform(1 - how.jitter, 1 + how.jitter, 3)
    brightness *= 1 - rng.uniform(0, how.darken)
    # A turn around the grey axis moves hue as a shift in HSV does, without the two conversions.
    angle = 2 * pi * rng.uniform(-how.hue, how.hue)
    hue = cos(angle) * np.eye(3) + sin(angle) * _AROUND_GREY + (1 - cos(angle)) / 3
    mixing = contrast * (saturation * np.eye(3) + (1 - saturation) * _LUMA) @ hue
    return np.asarray(brightness * np.column_stack([mixing, np.full(3, (1 - contrast) * grey)]))
