"""A tilted 2-D scan cut from a depth image or a point cloud.

Either is first sampled as a stack of scans, a little above and below the wanted plane. A beam then takes
the point between its nearest samples on the two sides, which lies on the surface if both do.
"""

from math import radians

import numpy as np

from edgekit.assist.dualfield.geometry import in_picture
from edgekit.assist.dualfield.ground import HALF_VIEW
from edgekit.assist.observation import Camera, Scan
from edgekit.assist.terrain.grid import Grid, despeckle

BEAMS = 480
_ELEVATIONS = np.radians(np.linspace(-2.5, 2.5, 41))
_MIDDLE = len(_ELEVATIONS) // 2
_WIDEST_HOLE = radians(3.01)
_CLOSE = radians(0.4)  # a sample this near the plane needs no partner
_SAME_SURFACE = 1.3  # the greatest ratio of two ranges
_STEREO_BORDER = radians(3)  # depth bends there, which would read as a step or a drop
_MOST_HOLES = 0.1  # edges of holes, to a beam
_SPECKLE = 200  # pixels of a 320x240 frame


def cut_depth(depth: np.ndarray, grid: Grid, laser: np.ndarray) -> Scan:
    """The scan of a laser at the camera's centre, across the camera's view."""
    camera = grid.source.resized(depth.shape[:2])
    half = min(HALF_VIEW, float(np.arctan(max(camera.cx, camera.size[1] - camera.cx) / camera.fx)))
    angles = np.linspace(-half, half, BEAMS)
    flat = np.column_stack([np.cos(angles), np.sin(angles)]) @ laser[:, :2].T
    rays = (flat + np.tan(_ELEVATIONS)[:, None, None] * laser[:, 2]).reshape(-1, 3)
    coarse = grid.sample(depth)
    speckles = (coarse > 0) & (despeckle(coarse, grid.cells(_SPECKLE)) == 0)
    ranges = _under(depth, camera, rays) * ~_under(speckles, grid.camera, rays) / np.maximum(rays[:, 2], 1e-6)
    return _between(angles, ranges.reshape(len(_ELEVATIONS), BEAMS), _STEREO_BORDER)


def cut_points(points: np.ndarray, laser: np.ndarray) -> Scan:
    """The scan of `laser` through points of the camera frame, with as many beams as they can fill."""
    x, y, z = ((points - laser[:, 3].astype(np.float32)) @ laser[:, :3].astype(np.float32)).T
    ranges, azimuths = np.hypot(x, y), np.arctan2(y, x)
    rows = np.rint(np.arctan2(z, ranges) / (_ELEVATIONS[1] - _ELEVATIONS[0])) + _MIDDLE
    near = np.flatnonzero((rows >= 0) & (rows < len(_ELEVATIONS)) & (np.abs(azimuths) < HALF_VIEW))
    near = near[np.argsort(-ranges[near])]  # of those that share a sample, the nearest is written last
    for beams in (BEAMS, BEAMS // 2, BEAMS // 4, BEAMS // 8):
        angles, spacing = np.linspace(-HALF_VIEW, HALF_VIEW, beams, retstep=True)
        columns = np.rint((azimuths[near] + HALF_VIEW) / spacing)
        stack = np.zeros((len(_ELEVATIONS), beams))
        stack[rows[near].astype(int), columns.astype(int)] = ranges[near]
        scan = _between(angles, stack, 0)
        # Beams finer than the cloud leave holes all along the scan, where a true gap is one hole.
        if np.count_nonzero(np.diff(np.isnan(scan.ranges))) < _MOST_HOLES * len(scan.ranges):
            break
    return scan


def _under(picture: np.ndarray, camera: Camera, rays: np.ndarray) -> np.ndarray:
    pixels = np.rint(camera.project(rays))
    inside = in_picture(camera, pixels)
    values = picture.take(((pixels[:, 1] * camera.size[1] + pixels[:, 0]) * inside).astype(np.intp))
    return np.asarray(values * inside)


def _between(angles: np.ndarray, stack: np.ndarray, border: float) -> Scan:
    """`stack` holds ranges by elevation and angle, and 0 where there is none."""
    steps = np.array([(stack[_MIDDLE::way] > 0).argmax(axis=0) for way in (-1, 1)])
    below, above = pair = stack[_MIDDLE + steps * [[-1], [1]], np.arange(len(angles))]
    under, over = np.where(pair > 0, _ELEVATIONS[_MIDDLE + steps], np.pi) + 1e-9
    both, span = pair.min(axis=0) > 0, under + over
    alike = pair.max(axis=0) < _SAME_SURFACE * pair.min(axis=0)
    # Across a plane, the inverse of the range changes evenly with the elevation.
    blend = span * below * above / (over * above + under * below + 1e-30)
    nearest = np.where(under < over, below, above)
    ranges = np.where(np.minimum(under, over) < _CLOSE, nearest, np.nan)
    ranges = np.where(both & (span < _WIDEST_HOLE), np.where(alike, blend, nearest), ranges)
    # Beyond its first and last reading the sensor does not look, which is no gap.
    read = np.flatnonzero(ranges > 0)
    first, last = angles[read[[0, -1]]] if len(read) else angles[[0, -1]]
    looked = (angles >= first + border) & (angles <= last - border)
    return Scan(angles[looked], ranges[looked])
