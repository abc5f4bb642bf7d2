"""The tracker, ranging and the obstacles aid, on boxes projected by hand."""

import numpy as np
import pytest

from edgekit.assist.finding import facing_surface
from edgekit.assist.observation import Camera, Observation
from edgekit.assist.obstacles import Obstacles
from edgekit.assist.ranging import box_depths
from edgekit.assist.tracking import Tracker
from tests.assist.scenes import CAMERA, SIZE, found, seen, texture

WIDE = Camera((480, 640), 400.0, 400.0, 319.5, 239.5)
CLASSES = ["person", "car", "tie", "gizmo"]


def box(right, ahead, width=0.5, height=1.7, length=0.0):
    """The box of a body on the ground, from 1 m up."""
    columns = [319.5 + 400 * (right + x) / (ahead + z) for x in (-width / 2, width / 2) for z in (0, length)]
    return [min(columns), 239.5 + 400 * (1 - height) / ahead, max(columns), 239.5 + 400 / ahead]


def run(detections, rate=10):
    aid = Obstacles(classes=CLASSES)
    steps = (aid.step(Observation(n / rate, None, WIDE), detect=each) for n, each in enumerate(detections))
    return [event for events in steps for event in events]


def said(events):
    return [event.say for event in events if event.say]


def test_ids_last_through_a_crossing_a_gap_and_a_wavering_class():
    tracker, ids = Tracker(), set()
    for step in range(30):
        boxes = [[10 * step, 0, 10 * step + 40, 90], [300 - 10 * step, 5, 340 - 10 * step, 95]]
        hidden = 13 <= step <= 17
        tracks = tracker.update(
            step / 10, found(*boxes[: 2 - hidden], labels=[int(step == 7), 0][: 2 - hidden])
        )
        ids |= {(track.id, boxes.index(track.box.tolist()), track.label) for track in tracks if track.seen}
    assert ids == {(1, 0, 0), (2, 1, 0)}
    assert tracker.update(4.1, found()) == []


def test_a_turn_of_the_head_does_not_hand_an_id_to_the_neighbour():
    scene, posts = texture(1, (96, 300)), np.array([[60, 20, 66, 70], [84, 20, 90, 70]])
    for with_image, expected in ((True, 60 - 24), (False, 60)):
        tracker = Tracker()
        for time, turn in ((0, 0), (0.1, 24)):
            image = scene[:, turn : turn + 144] if with_image else None
            tracks = tracker.update(time, found(*(posts - [turn, 0, turn, 0])), image)
        assert tracks[0].box[0] == expected


def test_a_box_is_ranged_by_its_near_side_and_not_by_speckles():
    depth = np.zeros((48, 72), np.float32)  # half the image's size
    depth[:, :36], depth[10:40, 14:22], depth[24:26, 15:17], depth[24:27, 50:53] = 8, 2, 0.5, 0.5
    depths = box_depths(seen(depth=depth), [[20, 20, 52, 80], [84, 20, 124, 80], [200, 0, 300, 50]])
    np.testing.assert_equal(depths, [2, np.nan, np.nan])
    laser = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0.5]])
    points = np.array([[3.5, -1, 0]] * 5 + [[-2, 0, 0]] * 9 + [[1, 1, 0]] * 9, np.float32)
    assert box_depths(seen(points=points, laser=laser), [[86, 30, 106, 60]]).tolist() == [4]
    behind = np.array([[9.5, 0.5, 0]] * 5 + [[3.5, -0.2, 0]] * 9, np.float32)  # at columns 66.5 and 76.5
    boxes = [[56, 35, 86, 55], [72, 30, 86, 70]]
    assert box_depths(seen(points=behind, laser=laser), boxes).tolist() == [10, 4]


@pytest.mark.parametrize("pitch", [0, 0.3, 0.6])
def test_a_wall_faces_the_camera_and_the_ground_does_not(pitch):
    rows, columns = np.mgrid[: SIZE[0], : SIZE[1]]
    forward, _, up = np.moveaxis(CAMERA._replace(pitch=pitch).rays(columns, rows), -1, 0)
    ground = np.where(up < 0, -1.3 / up, 0).astype(np.float32)
    walled = np.where((ground == 0) | (ground * forward > 2), 2 / forward, ground).astype(np.float32)
    assert facing_surface(seen(depth=ground), 1, 3.5) is None
    events = Obstacles().step(seen(depth=walled), detect=found())
    assert (events[0].details["name"], events[0].details["clock"]) == ("obstacle", 12)
    assert events[0].distance == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize("rate", [5, 30])
def test_someone_ahead_is_announced_once_and_again_two_seconds_before_contact(rate):
    events = run((found(box(0, 7.5 - 1.2 * step / rate)) for step in range(5 * rate)), rate)
    first, stop = (event for event in events if event.say)
    assert (first.say, stop.say) == ("person, 12 o'clock, about 7 metres", "Stop, person, 12 o'clock")
    assert stop.time == pytest.approx(7.5 / 1.2 - 2, abs=0.25)
    levels = [event.details["vibration"] for event in events if event.kind == "status"]
    assert levels == sorted(levels) and set(levels) == {1, 2, 3} and len(levels) <= 8


def test_a_car_in_the_next_lane_is_no_danger_and_one_in_ours_is():
    for right, stops in ((-2.5, []), (0.3, [pytest.approx(25 / 5 - 3, abs=0.15)])):
        events = run(found(box(right, 25 - step / 2, 1.7, 1.55, 4.2), labels=[1]) for step in range(42))
        assert [event.time for event in events if event.say and event.state == "danger"] == stops


def test_someone_who_will_cross_the_path_is_a_danger_before_they_are_in_it():
    events = run(found(box(3 - step / 10, 4.5 - 0.15 * step)) for step in range(16))
    (stop,) = (event for event in events if event.say and event.state == "danger")
    assert stop.details["clock"] == 1 and stop.bearing == pytest.approx(np.degrees(np.arctan(3 / 4.5)), abs=1)


def test_what_flickers_or_hides_for_a_moment_is_not_news_again():
    there, gone = [found(box(2, 5))], [found()]
    assert len(said(run((there + gone) * 20 + gone * 20 + there * 5))) == 1
    assert len(said(run(there * 5 + gone * 60 + there * 5))) == 2


def test_a_faint_glimpse_and_an_ignored_class_leave_it_clear():
    events = run([found(box(0, 2), score=0.3), found(box(0, 2), labels=[2]), found()] + [found()] * 20)
    assert [(event.state, event.time) for event in events] == [("clear", 0), ("clear", 1), ("clear", 2)]


def test_a_fair_detection_waits_for_a_second_look_unless_it_is_in_a_still():
    fair = found(box(0, 5), score=0.5)
    assert (
        len(said(run([fair]))),
        len(said(run([found(), fair]))),
        len(said(run([found(), fair, fair]))),
    ) == (1, 0, 1)


def test_each_unrelated_still_is_announced_afresh():
    assert len(said(run([found(box(0, 5))] * 3, rate=0.5))) == 3


def test_no_distance_is_stated_for_a_thing_of_unknown_size():
    event, _ = run([found(box(-2, 4), labels=[3])])
    assert (event.say, event.distance) == ("gizmo, 11 o'clock", None)
