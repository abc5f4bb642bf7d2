"""What a stereo depth camera, a segmenter and a laser make of the exact scene."""

from dataclasses import dataclass
from functools import lru_cache
from math import pi, sqrt

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgekit.data.scenes.camera import Floats
from edgekit.data.scenes.walks.geometry import Hits
from edgekit.data.scenes.walks.world import Kind


@dataclass(frozen=True)
class Noise:
    """The defaults are the levels of every reported figure. Areas are shares of the picture."""

    # Stereo error is z^2 * disparity error / (focal * baseline): here 0.1 px, 450 px and 55 mm.
    depth: float = 0.004  # the standard deviation in metres at 1 m
    reach: tuple[float, float] = (0.3, 10.0)  # there is no depth outside it
    speckles: int = 8  # patches of wrong, near depth in each frame
    speckle_area: float = 150 / (320 * 240)  # the largest
    holes: float = 0.05  # without depth, in patches
    water_holes: float = 0.4  # the same on water, which reflects
    mask_shift: float = 0.006  # the standard deviation of a class border's place, as a share of the width
    mask_patches: int = 3  # patches of a random class in each frame
    mask_patch_area: float = 0.004  # the largest
    laser: float = 0.02  # the standard deviation of a range, in metres
    laser_gaps: float = 0.02  # the share of beams that do not return
    laser_reach: float = 20.0

    def on_depth(self, hits: Hits, rng: Generator) -> Floats:
        """Metres, and 0 where the sensor has no reading."""
        shape = hits.depth.shape
        exact = np.minimum(hits.depth, 2 * self.reach[1])
        depth: Floats = exact + self.depth * exact * exact * _field(shape, 80, rng)[0]
        for centre, radius in _patches(shape, self.speckles, self.speckle_area, rng):
            cv2.circle(depth, centre, radius, rng.uniform(0.5, 3), -1)
        rank = _field(shape, 24, rng)[1]
        holes = (rank < self.holes) | ((rank < self.water_holes) & (hits.mask == Kind.WATER.value))
        depth[holes | (depth < self.reach[0]) | (depth > self.reach[1])] = 0
        return depth

    def on_mask(self, hits: Hits, rng: Generator) -> NDArray[np.uint8]:
        shape = height, width = hits.mask.shape
        columns, rows = (_field(shape, 12, rng)[0] * (self.mask_shift * width) for _ in range(2))
        columns += np.arange(width, dtype=np.float32)
        rows += np.arange(height, dtype=np.float32)[:, None]
        mask = cv2.remap(hits.mask, columns, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        for centre, radius in _patches(shape, self.mask_patches, self.mask_patch_area, rng):
            cv2.circle(mask, centre, radius, int(rng.integers(len(Kind))), -1)
        return np.asarray(mask, np.uint8)

    def on_scan(self, hits: Hits, rng: Generator) -> Floats:
        """Ranges in metres, infinite where no beam returns."""
        ranges = hits.depth + self.laser * rng.standard_normal(hits.depth.shape, np.float32)
        lost = rng.random(ranges.shape) < np.where(hits.mask == Kind.WATER, self.water_holes, self.laser_gaps)
        return np.where(lost | (ranges > self.laser_reach), np.float32(np.inf), ranges)


def _patches(shape: tuple[int, ...], count: int, area: float, rng: Generator) -> list[tuple[list[int], int]]:
    """The centres and radii of random discs."""
    largest = sqrt(area * shape[0] * shape[1] / pi)
    discs = (rng.random((count, 3)) * (shape[1], shape[0], largest) + (0, 0, 0.5)).astype(int).tolist()
    return [(disc[:2], disc[2]) for disc in discs]


def _field(shape: tuple[int, ...], features: int, rng: Generator) -> Floats:
    """A random view of smooth noise with `features` across: as unit normal values, and as ranks in 0..1."""
    top, left = int(rng.random() * 2 * shape[0]), int(rng.random() * 2 * shape[1])
    return _sheet(shape, features)[:, top : top + shape[0], left : left + shape[1]]


@lru_cache(maxsize=9)
def _sheet(shape: tuple[int, ...], features: int) -> Floats:
    # Drawing fresh noise for each frame would cost more than casting its rays.
    rows = max(3 * features * shape[0] // shape[1], 2)
    coarse = np.random.default_rng(features).standard_normal((rows, 3 * features), np.float32)
    sheet = cv2.resize(coarse, (3 * shape[1], 3 * shape[0]), interpolation=cv2.INTER_CUBIC)
    sheet = sheet / sheet.std()
    shares = np.linspace(0, 1, 201)
    return np.array([sheet, np.interp(sheet, np.quantile(sheet, shares), shares)], np.float32)
