"""The near field: the ground line, profiles, object types, odometry, and scans cut from other sensors."""

from dataclasses import replace
from math import degrees, radians

import numpy as np
import pytest

from edgekit.assist.dualfield import views
from edgekit.assist.dualfield.ground import DROP, GROUND, MISSING, OBJECT
from edgekit.assist.dualfield.kinds import classify, find_profiles
from edgekit.assist.dualfield.motion import Odometer
from edgekit.assist.dualfield.profiles import separate
from edgekit.assist.dualfield.scanner import Scanner
from edgekit.assist.observation import mounted_laser
from edgekit.data.scenes.walks import Body, Kind, Stairs, observe
from edgekit.data.scenes.walks import scan as cast_scan
from tests.assist.dualfield.scenes import EMPTY, RIG, beams_of, box, person, scene, view_of


@pytest.mark.parametrize(("pitch", "roll"), [(0, 0), (2, 0), (-1.5, 3), (1, -4)])
def test_the_ground_line_gives_the_sway_and_the_labels(pitch, roll):
    view = view_of(scene(box(0.8, 2.5, 0.6, 1.0), person(-1, 3)))
    view = replace(view, camera=replace(view.camera, pitch=RIG.pitch + radians(pitch), roll=radians(roll)))
    beams = beams_of(view)
    assert degrees(beams.camera.pitch - RIG.pitch) == pytest.approx(pitch, abs=0.3)
    assert degrees(beams.camera.roll) == pytest.approx(roll, abs=0.5)
    read = beams.labels != MISSING
    truth = view.laser_truth.mask[::-1] == Kind.GROUND
    assert np.mean((beams.labels == GROUND)[read] == truth[read]) > 0.94


def test_returns_from_under_the_ground_are_a_drop():
    view = view_of(EMPTY)
    hole = np.abs(RIG.laser_angles - 0.3) < 0.08
    view.ranges[hole] *= 1.3
    assert set(beams_of(view).labels[::-1][hole]) - {MISSING} == {DROP}
    assert OBJECT not in beams_of(view).labels[200:280]


def test_scouts_separate_neighbours_and_keep_a_wall_whole():
    rng = np.random.default_rng(0)
    pieces = [
        ((2, 3), (4, 3), 90),
        ((3, 1.0), (3, 0.6), 30),
        ((3, 0.1), (3, -0.1), 15),
        ((2, -1), (2, -1), 1),
    ]
    points = np.concatenate([np.linspace(*piece) for piece in pieces]) + rng.normal(0, 0.015, (136, 2))
    expected = np.split(np.arange(136), [90, 120, 135])
    assert [profile.tolist() for profile in separate(points)] == [part.tolist() for part in expected]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("pole", Body(0.3, 3.1, (0.15, 0.15, 3.0), colours=((0.9, 0.2, 0.2),) * 3)),
        ("block", box(0, 3, 0.6, 0.6)),
        ("person", person(0, 3.15)),
        ("barrier", box(0, 3, 1.8, 1.0)),
        ("step", box(0, 3.5, 2.5, 0.15)),
    ],
)
def test_object_types(kind, body):
    view = view_of(scene(body))
    beams = beams_of(view)
    things = classify(beams, find_profiles(beams), view.image)
    [ahead] = [thing for thing in things if abs(thing.bearing) < 20]
    assert ahead.kind == kind
    assert ahead.distance == pytest.approx(body.y - body.size[1] / 2, abs=0.1)
    assert ahead.width == pytest.approx(body.size[0], abs=0.1)
    assert [thing.kind for thing in things if thing is not ahead] == ["wall", "wall"]


def test_the_odometer_measures_a_step_and_a_turn():
    odometer, way = Odometer(), scene(person(-1, 9), box(2, 8, 1, 2))
    for view in (view_of(way), view_of(way, y=0.25, time=0.2, heading=radians(5))):
        level = views.level_view(view.image, beams_of(view).camera, 4.0).image
        motion = odometer.update(level, views.top_view(level), 4.0, view.time)
    assert motion.turn == pytest.approx(degrees(view.camera.yaw), abs=0.5)
    assert motion.transform[0, 2] == pytest.approx(-0.25, abs=0.05)


@pytest.mark.parametrize("sensor", ["depth", "points"])
@pytest.mark.parametrize("mounted", [True, False])
def test_a_cut_scan_is_the_one_that_a_laser_would_give(sensor, mounted):
    view = view_of(scene(box(0.6, 2.5, 0.8, 1.0), stairs=(Stairs(9, 3, 0.15),)), rig=replace(RIG, noise=None))
    seen = observe(view, image=True)
    if sensor == "points":
        rows, columns = np.indices(RIG.size)
        points = (seen.camera.rays(columns, rows) * seen.depth[..., None])[seen.depth > 0]
        seen = seen._replace(points=points.astype(np.float32), laser=mounted_laser(seen.camera, 1.0, 0.0))
    if not mounted:
        seen = seen._replace(camera=seen.camera._replace(height=None, pitch=None))
    scan, laser, camera, _ = Scanner(reach=4.0).read(seen, sensor)
    assert (camera.height, camera.pitch) == pytest.approx((RIG.height, RIG.pitch), abs=0.02)
    tilt = np.arctan2(laser[1, 0], laser[2, 0])
    errors = np.abs(scan.ranges - cast_scan(view.way, view.camera, scan.angles, tilt, 0.0).depth)
    assert np.ptp(scan.angles) > 1.2
    assert np.mean(errors < 0.15) > 0.93
