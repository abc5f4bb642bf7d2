import math

import numpy as np
import pytest

from benchmarks import listening
from edgekit.assist.observation import Camera, Observation
from edgekit.assist.paving import Paving
from edgekit.assist.signals import RATE
from edgekit.data import scenes
from edgekit.runtime.decode import Segmentation
from edgekit.runtime.errors import InputError

CLASSES = "background", "tactile_paving", "zebra_crossing"
PAVING, ZEBRA = 1, 2
SIZE, HEIGHT, PITCH = (240, 320), 1.3, 0.4


def ground(*areas, yaw=0.0):
    """A mask of rectangles (class, left, right, near, far), seen from the origin."""
    x, y, z = scenes.Camera(SIZE, (0, 0, HEIGHT), math.radians(yaw), PITCH).rays()
    x, y, mask = x * HEIGHT / -z, y * HEIGHT / -z, np.zeros(SIZE, np.uint8)
    for label, left, right, near, far in areas:
        mask[(z < 0) & (x > left) & (x < right) & (y > near) & (y < far)] = label
    return mask


def told(mask, aid=None, time=0.0, pitch=PITCH):
    seen = Observation(time, None, Camera.from_fov(SIZE, 1.2, height=HEIGHT, pitch=pitch))
    return {e.kind: e for e in (aid or Paving(classes=CLASSES)).step(seen, segment=Segmentation(mask))}


@pytest.mark.parametrize("pitch", [PITCH, None])
@pytest.mark.parametrize(
    ("offset", "yaw", "command"),
    [(0, 0, "straight"), (0.6, 0, "right"), (0, 15, "left"), (-0.5, -12, "straight")],
)
def test_offset_and_heading_with_the_pitch_given_or_not(offset, yaw, command, pitch):
    (steer,) = told(ground((PAVING, offset - 0.2, offset + 0.2, -5, 30), yaw=yaw), pitch=pitch).values()
    assert steer.details["offset"] == pytest.approx(offset, abs=0.04)
    assert steer.details["heading"] == pytest.approx(-yaw, abs=1)
    assert steer.bearing == pytest.approx(math.degrees(math.atan2(offset, 2.5)) - yaw, abs=1)
    assert steer.details["command"] == command
    assert (steer.state == "clear") == (offset == yaw == 0)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ([], "Path ends"),
        ([(PAVING, 0, 3, 2.6, 3)], "Path turns right"),
        ([(PAVING, -3, 3, 2.6, 3)], "Path turns left and right"),
        ([(PAVING, -0.2, 0.2, 4.5, 30)], "Path ends"),
        ([(PAVING, -0.2, 0.2, 3.3, 30)], None),
    ],
)
def test_the_end_is_told_with_its_turns_but_a_short_gap_is_none(more, words):
    end = told(ground((PAVING, -0.2, 0.2, 0, 3), *more)).get("end")
    assert (end and end.say) == (words and f"{words}, 12 o'clock, 3 metres")
    assert not end or end.distance == pytest.approx(3, abs=0.15)


def test_a_dog_leg_is_followed_from_its_near_arm_and_an_estimated_distance_is_said_to_be_rough():
    arms = (PAVING, -0.15, 0.15, 0, 2.6), (PAVING, 0, 1.2, 2.3, 2.6), (PAVING, 0.9, 1.2, 2.5, 30)
    events = told(ground(*arms), pitch=None)
    assert events["steer"].details["offset"] == pytest.approx(0, abs=0.05)
    assert events["end"].say == "Path turns right, 12 o'clock, about 3 metres"


def test_a_crossing_that_leaves_the_view_at_its_side_is_headed_along_its_length():
    crossing = told(ground((ZEBRA, -0.5, 12, 3.5, 5.5), yaw=15))["crossing"]
    assert crossing.details["heading"] == pytest.approx(75, abs=3)


def test_warning_tiles_are_no_path():
    events = told(ground((PAVING, 0.3, 1.2, 2, 2.6)))
    assert events["steer"].details["command"] == "lost"
    assert events["patch"].say == "Tactile tiles, 1 o'clock, 2 metres"


def test_a_corner_of_a_patch_is_not_taken_for_the_horizon():
    patch = told(ground((PAVING, 0.9, 1.9, 1.5, 2.5), yaw=40), pitch=None)["patch"]
    assert patch.distance < 3


def test_tiles_at_the_feet_and_a_path_about_to_end_are_not_clear():
    assert "patch" in told(ground((PAVING, -0.5, 0.5, 0, 1.6)))
    assert told(ground((PAVING, -0.2, 0.2, 0, 2)))["steer"].state == "caution"


def test_one_stripe_is_no_crossing_and_a_scrap_of_paving_does_not_lead_away_from_one():
    assert "crossing" not in told(ground((ZEBRA, -0.6, 0.6, 2, 2.2)))
    events = told(ground((ZEBRA, -2.5, -0.5, 3, 9), (PAVING, 0.5, 0.6, 1, 3)))
    assert events["steer"].details["follows"] == "crossing"


@pytest.mark.parametrize("yaw", [-20, 0, 12])
def test_a_crossings_bearing_and_heading(yaw):
    events = told(ground((ZEBRA, -0.5, 2, 4, 11), yaw=yaw))
    crossing = events["crossing"]
    assert crossing.bearing == pytest.approx(math.degrees(math.atan2(0.75, 4)) - yaw, abs=2)
    assert crossing.distance == pytest.approx(4.07, abs=0.25)
    assert crossing.details["heading"] == pytest.approx(-yaw, abs=2)
    assert events["steer"].details["follows"] == "crossing"


def test_a_crossing_is_never_clear_and_has_no_droplets():
    aid = Paving(classes=CLASSES)
    events = told(ground((ZEBRA, -1.5, 1.5, -1, 8)), aid)
    assert (events["steer"].details["command"], events["steer"].state) == ("straight", "caution")
    told(ground((PAVING, -0.2, 0.2, 0, 30)), path := Paving(classes=CLASSES))
    assert listening.interval(path.sound(2 * RATE), 950, 1100) == pytest.approx(0.2, abs=0.005)
    assert (
        listening.peak(aid.sound(2 * RATE), 950, 1100)[1]
        < listening.peak(path.sound(2 * RATE), 950, 1100)[1] - 20
    )


def test_a_crossing_to_one_side_does_not_lead_off_the_path():
    events = told(ground((PAVING, -0.2, 0.2, 0, 30), (ZEBRA, 1.5, 9, 3, 6)))
    assert (events["steer"].details["follows"], events["steer"].state) == ("tactile path", "clear")
    assert events["crossing"].bearing > 10
    beside = told(ground((PAVING, -0.8, -0.4, 0, 30), (ZEBRA, 1.5, 9, 3, 6)))
    assert beside["steer"].details["follows"] == "tactile path"


def test_words_come_once_and_a_flicker_brings_none():
    aid, path = Paving(classes=CLASSES), ground((PAVING, -0.2, 0.2, 0, 30))
    masks = [path] * 5 + [0 * path] + [path] * 5 + [0 * path] * 10
    steers = [told(mask, aid, number / 10)["steer"] for number, mask in enumerate(masks)]
    assert [steer.say for steer in steers if steer.say] == ["Straight", "No tactile path"]
    assert steers[5].state == "caution"


def test_any_mask_gives_finite_events_and_a_picture():
    rng, aid = np.random.default_rng(0), Paving(classes=CLASSES)
    for number in range(150):
        coarse = rng.integers(0, 3, rng.integers(1, 40, 2), np.uint8)
        mask = np.kron(coarse, np.ones(rng.integers(1, 12, 2), np.uint8))
        for event in told(mask, aid, number, pitch=rng.choice([None, -0.4, 0.0, 1.4])).values():
            assert np.isfinite([event.bearing or 0, event.distance or 0]).all()
        assert aid.draw(np.zeros((*SIZE, 3), np.uint8)).shape == (*SIZE, 3)


def test_a_model_with_neither_class_is_refused():
    with pytest.raises(InputError, match="paving or crossing"):
        Paving(classes=["road", "car"])
