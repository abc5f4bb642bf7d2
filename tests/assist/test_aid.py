"""The safety rule, settings and roles that every aid has."""

import json
from typing import NamedTuple

import cv2
import numpy as np
import pytest

import edgekit
from edgekit.assist.aid import Need
from edgekit.assist.events import Event, clock
from edgekit.assist.observation import Scan
from edgekit.assist.obstacles import Obstacles
from edgekit.assist.roles import Roles
from edgekit.assist.signals import RATE, Beeps
from edgekit.runtime.errors import InputError
from edgekit.runtime.model import Model
from tests.assist.scenes import SIZE, AllClear, found, red_detector, seen, texture
from tests.runtime.bundles import network
from tests.tiny import write_tiny


class Segmenting(AllClear):
    needs = (Need("segment"),)


class Ranged(AllClear):
    sensors = ("depth", "scan")


def reason(events):
    (event,) = events
    return event.details["reason"] if event.state == "unknown" else None


def covered(colour):
    """A finger's glow, brighter in the middle, with a sensor's noise."""
    rows, columns = np.mgrid[-1:1:480j, -1:1:640j]
    glow = (1 - 0.25 * (rows**2 + columns**2))[..., None] * colour
    return np.clip(glow + np.random.default_rng(0).normal(0, 3, glow.shape), 0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (texture(), None),
        (texture() // 3, None),
        (texture() // 12, "dark frame"),
        (cv2.circle(texture() // 12, (70, 20), 5, (255, 255, 255), -1), "dark frame"),
        (np.full((*SIZE, 3), 255, np.uint8), "covered lens"),
        (covered((30, 40, 200)), "covered lens"),
    ],
)
def test_an_image_that_shows_nothing_is_unknown(image, expected):
    assert reason(AllClear().step(seen(image=image))) == expected


@pytest.mark.parametrize("value", [0, np.nan, np.inf, -1])
def test_ranges_without_readings_are_unknown(value):
    depth, angles = np.full(SIZE, value, np.float32), np.linspace(-1, 1, 50)
    assert reason(Ranged().step(seen(depth=depth))) == reason(Ranged().step(seen())) == "no depth"
    assert reason(Ranged().step(seen(scan=Scan(angles, np.full(50, value))))) == "no scan"
    assert reason(Ranged().step(seen(depth=depth, scan=Scan(angles, np.ones(50))))) is None


def test_a_scan_that_the_aid_does_not_use_is_not_blamed():
    aid, scan = Obstacles(), Scan(np.zeros(9), np.ones(9))
    assert reason(aid.step(seen(depth=np.zeros(SIZE, np.float32), scan=scan), detect=found())) == "no depth"


def test_points_that_cannot_be_placed_are_refused():
    with pytest.raises(InputError, match="lidar's place"):
        Obstacles().step(seen(points=np.ones((99, 3), np.float32)), detect=found())


def test_a_sensor_that_repeats_itself_is_unknown_until_it_moves():
    aid, ranged, depth = AllClear(), Ranged(), np.ones(SIZE, np.float32)
    times = 0, 0.9, 1.1
    assert [reason(aid.step(seen(t, image=texture()))) for t in times] == [None, None, "frozen frame"]
    assert [reason(ranged.step(seen(t, depth=depth))) for t in times] == [None, None, "frozen depth"]
    assert reason(aid.step(seen(1.2))) is None


def test_a_depth_sensor_that_an_aid_can_do_without_must_not_fail_unsaid():
    aid = Obstacles()
    depths = None, np.full(SIZE, 9, np.float32), None
    states = [aid.step(seen(n, depth=depth), detect=found())[0].state for n, depth in enumerate(depths)]
    assert states == ["clear", "clear", "unknown"]


def test_a_model_that_gives_nan_or_raises_is_unknown(tmp_path, caplog):
    broken = red_detector(
        tmp_path / "nan", deployed=network("zero = Sub(image, image) scores = Div(zero, zero)")
    )
    with Model(broken) as model:
        aid = Obstacles([model])
        assert reason(aid.step(seen())) == reason(aid.step(seen(0.1))) == "model failed"
        model.engine.run = lambda feeds: 1 / 0
        assert reason(aid.step(seen(0.2))) == "model failed"
    assert len(caplog.records) == 2 and "division by zero" in caplog.text


def test_unknown_is_spoken_at_once_and_then_seldom():
    aid = Ranged()
    assert [time for time in range(25) if aid.step(seen(time))[0].say] == [0, 10, 20]


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)


def test_unknown_buzzes_in_blocks_without_clicks_and_clear_is_silent():
    aid = Ranged()
    aid.step(seen())
    buzz = np.concatenate([aid.sound(333) for _ in range(60)])
    aid.step(seen(1, depth=np.ones(SIZE, np.float32)))
    after = aid.sound(RATE // 10)
    assert [pitch(buzz[start : start + 8820, 0]) for start in (0, 8820)] == pytest.approx([196, 139], abs=4)
    assert np.abs(np.diff(np.concatenate([buzz, after]), axis=0)).max() < 0.06
    assert np.abs(buzz).max() > 0.4 and not after[500:].any()


def test_the_gravest_announcement_beeps_from_its_side():
    beeps = Beeps()
    for event in (Event("a", "caution", 40), Event("b", "danger", -30), Event("c", "caution", 40)):
        beeps.add(event)
    left, right = beeps.render(RATE // 2).T
    assert pitch(left) == pytest.approx(1320, abs=12)
    assert right.max() / left.max() == pytest.approx(np.tan(np.radians(15)), rel=1e-3)


def test_an_event_is_plain_json():
    event = Event("x", "clear", np.float32(1.23456), np.inf, details={"box": np.arange(2), "ok": np.True_})
    content = json.loads(json.dumps(event.to_json(), allow_nan=False))
    assert (content["bearing"], content["distance"]) == (1.235, None)
    assert content["details"] == {"box": [0, 1], "ok": True}
    assert [clock(bearing) for bearing in (-90, -16, -14, 14, 16, 180)] == [9, 11, 12, 12, 1, 6]


class Knobs(NamedTuple):
    reach: float = 5.0
    rays: int = 3
    loud: bool = True
    mode: str = "near"


class Knobbed(AllClear):
    settings = Knobs()
    limits = {"mode": ("near", "far"), "rays": (1, 9)}


def test_settings_take_their_defaults_types():
    aid = Knobbed(settings={"Reach": "2", "rays": "4", "loud": "No", "mode": "FAR", "stall-after": 2})
    assert (aid.settings, aid.safety.stall_after, Knobbed().settings) == ((2.0, 4, False, "far"), 2, Knobs())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"raech": 1}, "Did you mean reach"),
        ({"reach": "nan"}, "is a number"),
        ({"reach": -1}, "at least 0"),
        ({"rays": 2.5}, "whole number"),
        ({"rays": 10}, "from 1 to 9"),
        ({"loud": "maybe"}, "true or false"),
        ({"mode": "fra"}, "Did you mean far"),
    ],
)
def test_a_wrong_setting_is_refused(given, message):
    with pytest.raises(edgekit.InputError, match=message):
        Knobbed(settings=given)


def test_roles_go_by_name_unless_chosen():
    classes = ["Road", "sidewalk, pavement", "Tactile_Paving", "grass", "zebra", "car"]
    assert list(map(Roles(classes).role, range(6))) == [
        "road",
        "walkable",
        "paving",
        "walkable",
        None,
        "vehicle",
    ]
    chosen = Roles(classes, {"walkable": "pavement,0", "crossing": [4]})
    assert list(map(chosen.role, range(6))) == ["walkable", "walkable", "paving", None, "crossing", "vehicle"]
    for wrong, message in [
        ({"walkble": "grass"}, "Did you mean walkable"),
        ({"walkable": "gras"}, "Did you mean grass"),
        ({"walkable": [6]}, "class 6"),
        ({"walkable": "grass", "water": [3]}, "both walkable and water"),
    ]:
        with pytest.raises(edgekit.InputError, match=message):
            Roles(classes, wrong)


def test_compile_checks_the_roles_and_the_manifest_carries_them(tmp_path):
    config = write_tiny(tmp_path)
    text = config.read_text()
    for wrong, message in (("walkable = 7", "class 7"), ("walkble = 1", r"\[roles\] walkable")):
        config.write_text(f"{text}\n[roles]\n{wrong}")
        with pytest.raises(edgekit.InputError, match=message):
            edgekit.compile(config=config, precision="fp32", output=tmp_path / "bundle")
    config.write_text(f"{text}\n[roles]\nwalkable = 1")
    with Model(edgekit.compile(config=config, precision="fp32", output=tmp_path / "bundle").bundle) as model:
        assert Segmenting([model]).roles.ids("walkable") == [1]
        assert Segmenting([model], roles={"walkable": "2"}).roles.ids("walkable") == [2]
