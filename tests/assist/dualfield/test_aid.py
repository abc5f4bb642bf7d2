"""The dual-field aid as a whole: its advice, when it says "unknown", and its inputs."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.dualfield_walks import Follower
from edgekit.assist.dualfield import DualField
from edgekit.assist.dualfield.cues import FAN_SHAPE
from edgekit.assist.dualfield.farfield import FarField
from edgekit.assist.dualfield.fusion import SensingMap
from edgekit.assist.observation import Scan, mounted_laser
from edgekit.data.scenes.walks import Course, Stairs, observe, record, walk
from edgekit.runtime.errors import InputError
from tests.assist.dualfield.scenes import (
    EMPTY,
    RIG,
    beams_of,
    box,
    person,
    scanned,
    scene,
    states,
    straight_on,
    view_of,
)
from tests.runtime.bundles import BOARD_PYTHON, needs_board_python

ANGLES = np.degrees(RIG.laser_angles)
OPEN = scanned(view_of(EMPTY))


def with_ranges(ranges):
    return OPEN._replace(scan=Scan(RIG.laser_angles, np.broadcast_to(ranges, ANGLES.shape)))


def test_an_empty_way_is_clear_and_straight():
    aid = DualField()
    events = [event for view in straight_on(EMPTY, 3.5) for event in aid.step(scanned(view))]
    ways = [event for event in events if event.kind == "direction"]
    assert states(events) == {"clear"}
    assert all(abs(way.bearing) <= 4 and way.distance > 10 for way in ways)
    assert [event.say for event in events if event.say] == ["Go 12 o'clock.", "The road condition is easy."]


@pytest.mark.parametrize("side", [-1, 1])
def test_it_steers_round_a_near_object_and_sounds_it_from_its_side(side):
    aid = DualField()
    events = {
        event.kind: event for event in aid.step(scanned(view_of(scene(box(0.6 * side, 1.6, 1.1, 1.2)))))
    }
    assert events["direction"].bearing * side < -10
    assert events["alert"].say == "Collision attention!"
    assert events["alert"].priority > events["direction"].priority
    assert events["nearest"].distance == pytest.approx(1.6, abs=0.1)
    assert aid.sound(22050).any()


@pytest.mark.parametrize("side", [-1, 1])
def test_only_the_far_field_sees_a_fence_beyond_the_laser(side):
    seen = scanned(view_of(scene(box(1.2 * side, 6.5, 4.6, 1.1))))
    near, both = (DualField(settings={"far_field": far}).step(seen)[0] for far in (False, True))
    assert (near.details["fields"], near.bearing) == ("near", 0)
    assert both.details["fields"] == "dual"
    assert both.bearing * side <= -4


@pytest.mark.parametrize(("share", "kept"), [(0.7, True), (0.9, False)])
def test_it_falls_back_when_80_percent_ahead_reads_as_object(share, kept):
    grid = SensingMap(beams_of(view_of(EMPTY)), np.zeros((0, 3)), np.zeros((0, 2)), 4.0)
    near_only = grid.cells.copy()
    odds = np.where(np.random.default_rng(0).random(FAN_SHAPE) < share, -5.0, 5.0)
    grid.add_far_field(FarField(odds, np.ones(FAN_SHAPE, bool), None, None))
    assert grid.far_field == kept
    assert (grid.cells != near_only).any() == kept


def test_the_road_is_measured():
    narrow, wide = DualField(), DualField()
    narrow.step(scanned(view_of(scene(width=2.0), heading=0.2)))
    wide.step(scanned(view_of(scene(person(-1, 2.5), person(0.2, 3), person(1.4, 2.8)))))
    assert narrow.reading.road.width == pytest.approx(2, abs=0.4)
    assert narrow.reading.road.turn == pytest.approx(-np.degrees(0.2), abs=3)
    assert (wide.reading.road.dominant, wide.reading.road.dominance) == ("person", 1)
    assert wide.reading.road.crowding > narrow.reading.road.crowding + 0.1


@pytest.mark.parametrize(
    "way",
    [
        scene(box(0, 5, 0.4, 0.25)),
        scene(box(0, 5, 7, 0.3)),
        scene(box(0, 5, 7, 3)),
        scene(stairs=(Stairs(5, 1, 0.15),)),
        scene(stairs=(Stairs(5, 1, -0.15),)),
        scene(stairs=(Stairs(5, 6, -0.16),)),
    ],
    ids=["low box", "low barrier", "wall", "kerb up", "kerb down", "stairs down"],
)
def test_a_hazard_is_never_clear_even_once_it_is_under_the_beam(way):
    aid = DualField(settings={"far_field": False})
    clear = [
        view.camera.position[1]
        for view in straight_on(way, 4.6)
        if "clear" in states(aid.step(scanned(view)))
    ]
    assert 0.5 < max(clear) < 2


def test_one_who_has_walked_off_is_forgotten():
    aid = DualField()
    assert aid.step(scanned(view_of(scene(person(0, 2.5)))))[0].state != "clear"
    assert [aid.step(scanned(view_of(EMPTY, time=time)))[0].state for time in (0.2, 0.4)][-1] == "clear"


@pytest.mark.parametrize("missing", [np.inf, -np.inf, np.nan, 0.0, -1.0, 65.535])
@pytest.mark.parametrize("between", [(-60, 60), (-1, 1), (8, 11), (-60, 0), (20, 24), (-44, -40)])
def test_a_gap_is_unknown_and_never_clear(missing, between):
    lost = (between[0] - 0.01 <= ANGLES) & (between[1] + 0.01 >= ANGLES)
    found = states(DualField().step(with_ranges(np.where(lost, missing, OPEN.scan.ranges))))
    assert "unknown" in found
    assert "clear" not in found


def test_the_way_keeps_out_of_a_gap_to_the_side():
    seen = scanned(view_of(scene(box(0.6, 2, 1.6, 1))))
    assert DualField().step(seen)[0].bearing < 0
    blind = seen._replace(scan=Scan(RIG.laser_angles, np.where(ANGLES > 14, np.inf, seen.scan.ranges)))
    way = DualField().step(blind)[0]
    assert way.state == "unknown" or way.bearing > -5


@pytest.mark.parametrize(
    "seen",
    [
        with_ranges(np.where(np.arange(480) % 3, OPEN.scan.ranges, np.inf)),
        with_ranges(0.3),
        with_ranges(30.0),
        with_ranges(2 * OPEN.scan.ranges),
        with_ranges(np.random.default_rng(0).uniform(0.5, 12, 480)),
        scanned(view_of(scene(box(0, 2, 7, 3)))),
        OPEN._replace(scan=Scan(RIG.laser_angles + np.pi, OPEN.scan.ranges)),
        OPEN._replace(scan=Scan(RIG.laser_angles[260:], OPEN.scan.ranges[260:])),
        OPEN._replace(scan=Scan(np.zeros(1), np.full(1, 4.12))),
        OPEN._replace(scan=Scan(np.zeros(0), np.zeros(0))),
        OPEN._replace(scan=None),
    ],
    ids=["sparse", "covered", "far", "pit", "noise", "wall", "behind", "aside", "one", "empty", "none"],
)
def test_a_scan_with_no_ground_ahead_is_unknown_until_it_mends(seen):
    aid = DualField()
    assert aid.step(OPEN)[0].state == "clear"
    assert states(aid.step(seen._replace(time=0.2))) == {"unknown"}
    assert aid.step(OPEN._replace(time=0.4))[0].kind == "direction"


def test_a_hole_in_depth_is_unknown():
    seen = observe(view_of(EMPTY, rig=replace(RIG, noise=None)), image=True)
    assert DualField().step(seen)[0].state == "clear"
    seen.depth[70:120, 110:130] = 0
    assert states(DualField().step(seen)) == {"unknown"}


def test_the_order_and_wrapping_of_angles_do_not_matter():
    seen = scanned(view_of(scene(box(0.4, 2.5, 1, 1))))
    turned = Scan(list(seen.scan.angles[::-1] % (2 * np.pi)), list(seen.scan.ranges[::-1]))
    assert DualField().step(seen._replace(scan=turned))[0][:3] == DualField().step(seen)[0][:3]


@pytest.mark.parametrize(
    ("seen", "message"),
    [
        (OPEN._replace(laser=None), "laser_height and laser_pitch"),
        (OPEN._replace(laser=mounted_laser(OPEN.camera, 1.0, 0.0)), "never meets it"),
        (OPEN._replace(laser=mounted_laser(OPEN.camera, 1.0, np.pi / 4)), r"meets it 1\.0 m ahead"),
        (OPEN._replace(scan=Scan(RIG.laser_angles[1:], OPEN.scan.ranges)), "one angle a range"),
        (OPEN._replace(scan=None, laser=None, points=np.ones((99, 3), np.float32)), "laser_to_camera"),
    ],
)
def test_a_wrong_mounting_is_named(seen, message):
    with pytest.raises(InputError, match=message):
        DualField().step(seen)


def test_a_real_scan_takes_no_reach():
    with pytest.raises(InputError, match="follows from laser_pitch"):
        DualField(settings={"reach": 3}).step(OPEN)


def test_the_walker_passes_a_fence_sooner_with_both_fields():
    course = Course(1, scene(box(1.0, 8, 5, 1.1)), ((0, 0), (0, 10)), length=10)
    near, both = (
        walk(course, Follower(DualField(settings={"far_field": far})), RIG) for far in (False, True)
    )
    assert both.reached
    assert not both.hit
    assert both.seconds < near.seconds


@pytest.mark.parametrize("python", [sys.executable, pytest.param(BOARD_PYTHON, marks=needs_board_python)])
@pytest.mark.parametrize("sensor", ["scan", "depth"])
def test_a_recording_runs_from_the_command_line(tmp_path, python, sensor):
    folder = record(straight_on(scene(box(0.5, 3, 1.2, 1)), 0.8), tmp_path / "walk")
    options = ["--set", f"sensor={sensor}", "--video", tmp_path / "frames", "--sound", tmp_path / "out.wav"]
    command = [python, "-B", "-m", "edgekit.assist", "dual-field", folder, *options]
    run = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3], check=True)
    ways = [event for event in map(json.loads, run.stdout.splitlines()) if event["kind"] == "direction"]
    assert len(ways) >= 3
    assert all(way["bearing"] < 0 and way["state"] == "caution" for way in ways)
    assert len(list((tmp_path / "frames").iterdir())) == 4
    assert "Warning" not in run.stderr
