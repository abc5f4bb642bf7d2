import math
from dataclasses import replace

import numpy as np
import pytest

from edgekit.assist.observation import Camera
from edgekit.assist.terrain.grid import Grid, despeckle
from edgekit.data.scenes.walks import Body, Kind, Noise, Rig
from tests.assist.terrain.views import EXACT, terrain, told, view_of


@pytest.mark.parametrize("size", [(240, 320), (480, 640)])
def test_speckles_under_200_pixels_go_and_larger_patches_stay(size):
    depth = np.full((240, 320), 4, np.float32)
    depth[20:34, 20:34], depth[100:110, 100:120] = 1, 1  # 196 and 200 pixels
    grid = Grid(Camera.from_fov(size))
    cleaned = despeckle(
        grid.sample(np.kron(depth, np.ones((size[0] // 240,) * 2, np.float32))), grid.cells(200)
    )
    assert [np.count_nonzero(cleaned == value) for value in (0, 1, 4)] == [49, 50, 19200 - 99]


@pytest.mark.parametrize(("height", "pitch"), [(0.4, 0.05), (1.1, 0.6), (1.8, 0.25)])
def test_the_floor_is_found_through_noise(height, pitch):
    view, aid = view_of(Rig(height=height, pitch=pitch, sway=0.05), y=0.3, width=4.0), terrain()
    told(view, aid)
    assert aid.survey.plane.height == pytest.approx(view.camera.position[2], abs=0.02)
    assert aid.survey.plane.down @ -view.camera.axes[:, 2] > math.cos(math.radians(0.5))


def test_obstacles_are_what_is_near_and_of_no_navigation_class():
    bodies = (
        Body(-1, 3, (0.5, 0.5, 1)),
        Body(1, 7, (0.5, 0.5, 1)),
        Body(1, 3, (0.5, 0.5, 1.7), kind=Kind.PERSON),
    )
    view, aid = view_of(replace(EXACT, size=(120, 160)), bodies=bodies), terrain()
    told(view, aid)
    near = view.truth.body == 0
    marked = aid.survey.obstacles(5)
    assert near.sum() > 500
    assert marked[near].all()
    assert not marked[(view.truth.body > 0) | (view.mask == Kind.GROUND)].any()


def test_a_ramp_is_ground():
    view = view_of()
    rays = view.camera.rays()
    rising = (1.4 + 0.08 * 2.5) / (0.08 * rays[1] - rays[2])  # 8% from 2.5 m on
    depth = np.where((rising > 0) & (rising < view.depth), rising, view.depth).astype(np.float32)
    assert told(view, depth=depth)["path"].distance > 4.8


def test_a_cone_is_seen_down_to_its_foot_from_a_low_camera_with_a_long_lens():
    rig = Rig(size=(180, 320), fov=0.87, height=0.35, pitch=0.12, sway=0, noise=Noise(holes=0, speckles=0))
    view, aid = view_of(rig, bodies=(Body(0, 2.5, (0.1, 0.1, 0.15)),)), terrain()
    path = told(view, aid, mask=np.full_like(view.mask, Kind.GROUND))["path"]
    assert path.distance == pytest.approx(2.45, abs=0.1)
    assert aid.survey.obstacles(5)[aid.survey.grid.sample(view.truth.body) == 0].mean() > 0.75
