from dataclasses import replace
from math import pi

import numpy as np
import pytest

from edgekit.data.scenes import CLASSES, Camera, Label, Obstacle, render, render_seed
from edgekit.data.scenes.street import random_street

# 90 degrees across 201 pixels is a focal length of 100.5 pixels; the centre is row 50, column 100.
FOCAL = 100.5


def look(obstacles=(), **pose):
    street = replace(
        random_street(np.random.default_rng(0)),
        road_width=6.0,
        pavement_width=4.0,
        crossing_width=3.0,
        tactile_offset=2.0,
        tactile_width=0.4,
        obstacles=obstacles,
    )
    return render(street, Camera((101, 201), fov=pi / 2, **pose), np.random.default_rng(0))


def test_a_seed_gives_one_scene_and_another_seed_another():
    assert np.array_equal(render_seed(3).image, render_seed(3).image)
    assert not np.array_equal(render_seed(3).mask, render_seed(4).mask)


def test_size_changes_only_the_resolution():
    assert (render_seed(5, (144, 192)).mask[1::3, 1::3] == render_seed(5, (48, 64)).mask).mean() > 0.999


def test_a_few_seeds_show_every_class_in_varied_light():
    frames = [render_seed(seed, (48, 64)) for seed in range(12)]
    assert np.unique([frame.mask for frame in frames]).tolist() == list(range(len(CLASSES)))
    brightness = [frame.image.mean() for frame in frames]
    assert max(brightness) > 2 * min(brightness)


def test_ground_depth_and_strip_width_follow_the_pinhole_model():
    frame = look(position=(-2.0, 5.0, 1.5))
    assert frame.depth[100, 100] == pytest.approx(1.5 * FOCAL / 50, rel=1e-5)
    # At 3.015 m the strip's 0.2 m half-width is 6.67 pixels.
    assert np.flatnonzero(frame.mask[100] == Label.TACTILE_PAVING).tolist() == list(range(94, 107))
    assert frame.depth[50, 0] == pytest.approx(2 * FOCAL / 100, rel=1e-5)  # the wall, 2 m to the left
    assert frame.depth[0, 100] == np.inf


def test_the_crossing_starts_at_the_kerb():
    column = look(position=(-3.0, 0.0, 1.0), yaw=pi / 2).mask[:, 100]
    # The road lies from 3 to 9 m ahead: 33.5 to 11.2 rows under the horizon.
    assert np.flatnonzero(column == Label.ZEBRA_CROSSING).tolist() == list(range(62, 84))


@pytest.mark.parametrize(("is_round", "half_width"), [(False, 14), (True, 12)])
def test_the_nearer_obstacle_hides_the_farther(is_round, half_width):
    red, blue = ((0, 0, 1),) * 2, ((1, 0, 0),) * 2
    near, far = Obstacle(3, 4, (1, 1, 2), is_round, red), Obstacle(3, 8, (1, 1, 2), False, blue)
    behind = Obstacle(3, -4, (1, 1, 2), False, blue)
    frame = look((near, far, behind), position=(3.0, 0.0, 1.0))
    assert frame.depth[50, 100] == pytest.approx(3.5, rel=1e-4)
    assert frame.image[50, 100].argmax() == 2
    assert (frame.mask[50] == Label.OBSTACLE).sum() == 2 * half_width + 1


def test_projection_undoes_the_rays():
    camera = Camera((30, 40), (1.0, 2.0, 1.5), yaw=0.7, pitch=0.3, roll=-0.1)
    pixels, depth = camera.project((camera.position + 4 * camera.rays()[:, 7, 31])[None])
    assert [*pixels[0], *depth] == pytest.approx([31, 7, 4], abs=1e-3)
