"""The ttc aid with the example's network, on boards that move as the test says."""

import json
import subprocess
from math import inf, radians
from pathlib import Path

import numpy as np
import pytest

import edgekit
from edgekit.assist.observation import Camera, Observation
from edgekit.assist.sources import Recording
from edgekit.assist.ttc import history
from edgekit.assist.ttc.aid import TimeToCollision
from edgekit.assist.ttc.depths import steady_depths
from edgekit.assist.ttc.readings import readings
from edgekit.assist.ttc.scale import by_expansion
from edgekit.data.scenes.walks import Rig, course, observe, record, stroll
from edgekit.runtime.decode import Depth
from edgekit.runtime.errors import InputError
from edgekit.runtime.model import Model
from tests.assist.scenes import found, red_detector, write_recording
from tests.projects import write_project
from tests.runtime.bundles import BOARD_PYTHON, needs_board_python

ROOT = Path(__file__).parents[2]
CAMERA = Camera.from_fov((120, 160), 1.2)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ttc") / "bundle"
    edgekit.compile(config=ROOT / "examples/simple-ttc/edgekit.toml", output=folder)
    return folder


@pytest.fixture
def aid(bundle):
    return TimeToCollision([Model(bundle)], classes=["person"])


def depth_model(folder, kind):
    config = write_project(folder, "depth", output={"depth": kind} if kind else {})
    edgekit.compile(config=config, precision="fp32", output=folder / "bundle")
    return Model(folder / "bundle")


def scene(time, places, camera=CAMERA):
    """People as boards 0.5 by 1.7 m at each (x, distance), before a wall at 30 m, with 0.3% of noise."""
    depth, boxes = np.full(camera.size, 30, np.float32), []
    for x, distance in sorted(places, key=lambda place: -place[1]):
        corners = camera.project(np.array([[x - 0.25, -0.3, distance], [x + 0.25, 1.4, distance]]))
        boxes.append(np.clip(corners, 0, camera.size[::-1]).ravel())
        left, top, right, bottom = np.ceil(boxes[-1]).astype(int)
        depth[top:bottom, left:right] = distance
    depth *= np.random.default_rng(round(time * 1000)).normal(1, 0.003, depth.shape).astype(np.float32)
    return Observation(time, None, camera, depth), found(*boxes)


def play(aid, places, seconds, rate=10, camera=CAMERA):
    events = []
    for time in np.arange(0, seconds, 1 / rate).tolist():
        observation, boxes = scene(time, places(time), camera)
        events += aid.step(observation, detect=boxes)
    return events


def arrivals(events, since):
    return [e.time + e.details["seconds"] for e in events if e.kind == "collision" and e.time >= since]


@pytest.mark.parametrize(
    ("rate", "size", "fov"),
    [(4, (120, 160), 70), (10, (94, 310), 81), (24, (240, 135), 45), (60, (90, 160), 110)],
)
def test_any_rate_lens_and_size_gives_the_same_time(aid, rate, size, fov):
    events = play(aid, lambda t: [(0.1, 8.5 - 1.5 * t)], 4.5, rate, Camera.from_fov(size, radians(fov)))
    assert arrivals(events, 1.5) == pytest.approx([5.0] * len(arrivals(events, 1.5)), abs=0.25)
    assert sum(e.kind == "status" for e in events) == pytest.approx(4.5 * min(rate, 10), abs=1)
    assert [e.say for e in events if e.say] == ["person, 12 o'clock, 4 seconds", "Stop, person, 12 o'clock"]


def test_several_obstacles_are_timed_apart_and_only_one_on_course_is_a_danger(aid):
    def places(t):
        return [(0, 5 - t), (-3, 15 - 4 * t), (2.5, 5 + t), (6 - 1.5 * t, 13 - 3 * t)]

    *last, status = (e for e in play(aid, places, 2.25) if e.time > 2.15)
    got = sorted((e.bearing, e.details["seconds"], e.state) for e in last)
    assert [seconds for _, seconds, _ in got] == pytest.approx([1.3, 1.8, 1.8], abs=0.2)
    assert [state for *_, state in got] == ["clear", "danger", "danger"]  # passing, ahead, cutting in
    assert status.state == "danger"


def test_what_keeps_its_distance_is_clear_until_the_walker_sets_off(aid):
    events = play(aid, lambda t: [(0, 3.5 - 1.2 * max(0, t - 4))], 5.5)
    states = {round(e.time, 1): e.state for e in events if e.kind == "status"}
    assert (states[0.0], states[2.0], states[4.0], states[4.9]) == ("caution", "clear", "clear", "danger")


def test_a_wall_that_the_detector_does_not_know_is_timed_from_depth(aid):
    for frame in range(30):
        wall = np.full(CAMERA.size, 5.5 - 0.12 * frame, np.float32)
        events = aid.step(Observation(frame / 10, None, CAMERA, wall), detect=found())
    assert (events[0].details["name"], events[-1].state) == ("obstacle", "danger")
    assert events[0].details["seconds"] == pytest.approx(0.85, abs=0.15)


def test_a_box_that_reads_a_nearer_thing_is_not_rushing_closer(aid):
    events = []
    for frame in range(20):
        observation, boxes = scene(frame / 10, [(0, 16)])
        observation.depth[observation.depth < 20] *= 0.5 if frame >= 3 else 1
        events += aid.step(observation, detect=boxes)
    assert {event.state for event in events} == {"clear"}


def test_a_faint_box_that_does_not_last_raises_no_alarm(aid):
    for frame in range(12):
        observation, boxes = scene(frame / 10, [(0, 3 - 0.1 * frame)] * (frame < 4))
        assert aid.step(observation, detect=boxes._replace(scores=boxes.scores / 3))[-1].state == "clear"


def test_a_parked_cars_flank_is_not_taken_to_be_in_the_path(bundle):
    aid = TimeToCollision([Model(bundle)], classes=["car"])
    for frame in range(20):
        near = 7 - 0.15 * frame
        box = CAMERA.project(np.array([[0.8, -0.1, near + 4.4], [2.6, 1.4, near]])).ravel()
        depth = np.full(CAMERA.size, 30, np.float32)
        depth[:, int(box[0]) :] = near
        depth[:, : int(CAMERA.cx + CAMERA.fx * 0.8 / near)] = 0
        events = aid.step(Observation(frame / 10, None, CAMERA, depth), detect=found(box))
        assert events[-1].state == "clear"
    assert events[0].details["seconds"] == pytest.approx(2.1, abs=0.3)


def test_a_lost_obstacle_counts_down(aid):
    events = play(aid, lambda t: [(0, 4 - t)] * (t < 2), 2.75)
    assert (events[-1].state, events[-1].details["seconds"]) == ("danger", pytest.approx(0.3, abs=0.15))


def test_missing_depth_is_never_clear(aid):
    states = []
    for frame in range(25):
        observation, boxes = scene(frame / 10, [(0, 3)])
        observation.depth[observation.depth < 10] = 0
        states.append(aid.step(observation, detect=boxes)[-1].state)
    assert "clear" not in states and states[-1] == "unknown"
    assert aid.step(observation._replace(time=2.5, depth=None), detect=found())[-1].say is None
    assert aid.unknown == "no depth"


def test_a_fast_camera_is_answered_at_once_after_a_spell_of_unknown(aid):
    answered = []
    for frame in range(120):
        observation, boxes = scene(frame / 30, [(0, 3)])
        observation.depth[observation.depth < 10] *= frame >= 90
        answered += [e.time for e in aid.step(observation, detect=boxes) if e.kind == "status"]
    assert np.diff([*answered, 4]).max() < 0.15


def test_a_camera_too_slow_to_track_with_is_unknown(aid):
    assert {e.state for e in play(aid, lambda t: [(0, 20 - 4 * t)], 4, rate=0.8)[1:]} == {"unknown"}


def test_a_failing_network_is_unknown(aid, monkeypatch):
    monkeypatch.setattr(aid.models["regress"], "infer", lambda _: {"seconds": np.full((1, 1), np.nan)})
    assert play(aid, lambda t: [(0, 9 - t)], 0.5)[-1].details == {"reason": "model failed"}


@pytest.mark.parametrize(("kind", "message"), [("inverse", "depth_scale / output"), (None, "does not say")])
def test_relative_depth_is_not_taken_for_metres(bundle, tmp_path, kind, message):
    with pytest.raises(InputError, match=message):
        TimeToCollision([Model(bundle), depth_model(tmp_path, kind)])


def test_a_depth_model_that_never_changes_gives_the_size_and_the_box_gives_the_speed(bundle, tmp_path):
    aid = TimeToCollision([Model(bundle), depth_model(tmp_path, "inverse")], {"depth_scale": 12}, ["person"])
    for frame in range(15):
        observation, boxes = scene(frame / 10, [(0, 7.4 - 0.2 * frame)])
        events = aid.step(observation._replace(depth=None), detect=boxes, depth=Depth(np.full((8, 12), 2.0)))
    assert events[0].details["seconds"] == pytest.approx(3.6 / 2, abs=0.2)
    assert events[0].distance == pytest.approx(4.6, abs=0.1)


def test_with_a_depth_model_what_fills_the_picture_is_not_clear(bundle, tmp_path):
    aid = TimeToCollision([Model(bundle), depth_model(tmp_path, "inverse")], {"depth_scale": 4}, ["person"])
    fed = {"detect": found([0, 0, 160, 120]), "depth": Depth(np.full((8, 12), 2.0))}
    states = [aid.step(Observation(frame / 10, None, CAMERA), **fed)[-1].state for frame in range(20)]
    assert "clear" not in states and states[-1] == "unknown"


@pytest.mark.parametrize("shaky", [2, 3])
def test_growth_is_read_from_the_steadier_side(shaky):
    distance = np.linspace(8, 5, 21)
    values = np.column_stack([distance * 0, distance * 0, 0.9 / distance, 0.7 / distance, distance * 0 + 6.5])
    values[::2, shaky] *= 1.2
    assert by_expansion(values, np.ones((21, 2), bool))[:, 4] == pytest.approx(distance)


def test_another_regression_model_is_refused(tmp_path):
    edgekit.compile(config=write_project(tmp_path, "regress"), precision="fp32", output=tmp_path / "bundle")
    with pytest.raises(InputError, match="is not SimpleTTC"):
        TimeToCollision([Model(tmp_path / "bundle")])


def test_a_reading_is_the_same_from_a_tilted_camera():
    tilted = Camera.from_fov((480, 640), 1.0, pitch=0.3)
    corners = np.array([[5, -0.75, -0.2], [5, -1.25, -0.8]]) @ tilted.axes().T
    reading = readings(tilted, tilted.project(corners).ravel(), corners[:, 2].mean(keepdims=True))
    assert reading[0] == pytest.approx([0.6, 0.55, 0.05, 0.06, 5], abs=0.005)


def test_the_curve_takes_uneven_times_and_ignores_what_passes_in_front():
    ages = np.array([inf, 3.5, 1.7, 1.3, 1.0, 0.85, 0.6, 0.5, 0.31, 0.2, 0.07, 0])
    distance = 4 + 2 * np.minimum(ages, 9)
    distance[[1, 7]] = 1.5
    values = np.column_stack([np.full((12, 4), 0.5), distance])
    assert history.frames(ages[None], values[None])[0, :, 4] == pytest.approx([4.4, 4.2, 4], abs=0.01)


def test_depth_is_read_past_a_nearer_box_and_not_beyond_the_sensors_reach():
    observation, (boxes, _, _) = scene(0, [(0.38, 6), (-0.03, 3)])
    assert steady_depths(observation, boxes) == pytest.approx([6, 3], rel=0.01)
    for true, wanted in ((9.9, 9.9), (10.2, np.nan)):
        depth = np.random.default_rng(0).normal(true, 0.4, CAMERA.size).astype(np.float32)
        cut = observation._replace(depth=depth * (depth < 10))
        assert steady_depths(cut, boxes[1:]) == pytest.approx([wanted], abs=0.06, nan_ok=True)


def test_a_rendered_recording_reads_back_as_its_observations(tmp_path):
    views = list(stroll(course(0), Rig((48, 64))))[:3]
    for view, read in zip(views, Recording(record(views, tmp_path / "walk")), strict=True):
        wanted = observe(view, scan=True)
        assert (read.time, *read.camera[1:7]) == pytest.approx((wanted.time, *wanted.camera[1:7]))
        assert read.depth == pytest.approx(wanted.depth, abs=6e-4)
        assert read.laser == pytest.approx(wanted.laser, abs=1e-6)
        finite = np.isfinite(wanted.scan.ranges)
        assert np.array(read.scan)[:, finite] == pytest.approx(np.array(wanted.scan)[:, finite], abs=6e-4)
    with pytest.raises(InputError, match="exists already"):
        record(views, tmp_path / "walk")


@needs_board_python
def test_a_board_gives_the_hosts_events(bundle, tmp_path):
    paths = [bundle, red_detector(tmp_path / "red"), write_recording(tmp_path / "walk")]
    host = edgekit.assist("ttc", paths[2], paths[:2], settings={"reach": 3.5, "width": 3}).to_json()["events"]
    command = [
        BOARD_PYTHON,
        "-B",
        "-m",
        "edgekit.assist",
        "ttc",
        *paths,
        "--set",
        "reach=3.5",
        "--set",
        "width=3",
    ]
    options = {"env": {"PYTHONPATH": str(ROOT), "LANG": "C.UTF-8"}, "capture_output": True, "check": True}
    printed = subprocess.run([*command, "--video", tmp_path / "a.mp4"], **options).stdout
    assert list(map(json.loads, printed.splitlines())) == host
    assert host[-1]["state"] == "danger"
