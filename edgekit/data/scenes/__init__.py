"""Seeded pavement scenes with exact masks, seen by a pinhole camera.

`street` decides what stands where, in metres; `camera` where one looks from; `raycast` makes the picture.
"""

import numpy as np

from edgekit.data.scenes.camera import Camera
from edgekit.data.scenes.raycast import Frame, render
from edgekit.data.scenes.street import CLASSES, Label, Obstacle, Street, random_street, random_view

__all__ = ["CLASSES", "Camera", "Frame", "Label", "Obstacle", "Street", "render", "render_seed"]


def render_seed(seed: int, size: tuple[int, int] = (192, 256)) -> Frame:
    """A random street as a pedestrian sees it. `size` is (height, width) and does not change the scene."""
    rng = np.random.default_rng(seed)
    street = random_street(rng)
    return render(street, random_view(street, size, rng), rng)
