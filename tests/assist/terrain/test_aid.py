import json
import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import listening
from benchmarks.terrain_courses import Listener, enters_missed_flight
from edgekit.assist.signals import RATE
from edgekit.assist.terrain import Terrain
from edgekit.data.scenes.walks import KINDS, Body, Kind, Rig, Stairs, course, walk
from edgekit.runtime.errors import InputError
from tests.assist.terrain.views import EXACT, approach, terrain, told, view_of
from tests.runtime.bundles import BOARD_PYTHON, needs_board_python


def all_ground(view):
    return np.full_like(view.mask, Kind.GROUND)


def test_open_ground_is_clear_and_sounds_of_quick_droplets():
    aid = terrain()
    (path,) = told(view_of(), aid).values()
    assert (path.state, path.bearing, path.distance, path.details["pace"]) == ("clear", 0, 9.5, 1)
    assert listening.interval(aid.sound(2 * RATE), 850, 1200) == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("seen_by_network", [True, False])
def test_the_way_and_the_clarinet_lead_round_an_obstacle(side, seen_by_network):
    view, aid = view_of(bodies=(Body(0.3 * side, 3.25, (0.8, 0.5, 0.4), round=False),)), terrain()
    path = told(view, aid, mask=None if seen_by_network else all_ground(view))["path"]
    assert (path.state, path.details["cause"]) == ("caution", "obstacle")
    assert path.distance == pytest.approx(3.0, abs=0.05)
    assert -side * 3 * math.tan(math.radians(path.bearing)) > 0.1 + 0.3  # its edge, and half a body
    assert listening.peak(aid.sound(RATE), 380, 510)[2] == pytest.approx(path.bearing / 30, abs=0.02)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [(Kind.WATER, "water"), (Kind.OBSTACLE, "obstacle"), (Kind.WALL, None), (Kind.SKY, None)],
)
def test_flat_ground_is_barred_by_its_class_unless_that_class_cannot_be_flat(kind, cause):
    view = view_of(puddles=(Body(0, 3.5, (2, 1, 0), False, Kind.WATER),))
    path = told(view, mask=np.where(view.mask == Kind.WATER, np.uint8(kind), view.mask))["path"]
    assert path.details["cause"] == cause
    assert path.distance == pytest.approx(3.0 if cause else 9.5, abs=0.1)


@pytest.mark.parametrize("kind", [Kind.PERSON, Kind.VEHICLE])
def test_people_and_vehicles_count_from_500_points_within_5_metres(kind):
    name, rig = KINDS[kind], replace(EXACT, size=(240, 320))
    for y, width, present in ((3.1, 0.3, True), (3.1, 0.06, False), (6.1, 1.5, False)):
        view = view_of(rig, bodies=(Body(1, y, (width, 0.02, 1.2), False, kind),))
        assert (np.count_nonzero((view.mask == kind) & (view.depth < 5)) >= 500) == present
        assert (name in told(view)) == present
    found = told(view_of(rig, bodies=(Body(1, 3, (0.3, 0.02, 1.2), False, kind),)))[name]
    assert (found.bearing, found.distance) == pytest.approx((18.4, 3.16), rel=0.05)
    assert found.say == f"{name.capitalize()}, 1 o'clock, 3 metres"


@pytest.mark.parametrize(("rise", "climb"), [(0.16, "up"), (-0.16, "down")])
def test_stairs_are_told_once_with_their_way_and_until_the_last_step(rise, climb):
    steps = approach(10, rig=Rig(), stairs=(Stairs(5, 6, rise),))
    on_them = [events for y, events in steps if 3.5 < y < 6.3 and "path" in events]
    assert len(on_them) > 10
    assert {events["stairs"].details["climb"] for events in on_them} == {climb}
    assert all(events["path"].state != "clear" for events in on_them)
    said = [events["stairs"].say for _, events in steps if "stairs" in events and events["stairs"].say]
    assert {words.split(",")[0] for words in said} == {f"Stairs {climb}"}
    assert len(said) <= 1 + sum("status" in events for _, events in steps)  # afresh after each "unknown"
    assert "stairs" not in steps[-1][1]
    assert steps[-1][1]["path"].details["pace"] > 0


@pytest.mark.parametrize("fall", [0.12, 0.15, 0.4, 1.2])
def test_a_drop_that_the_network_misses_is_not_clear_however_long_one_stands_at_it(fall):
    aid, edge = terrain(), (Stairs(4, 1, -fall),)
    for y, events in approach(3.6, aid, mask=all_ground, stairs=edge):
        assert events["path"].state != "clear"
        assert events["path"].distance < 4.15 - y
    for second in range(4, 20):
        view = view_of(y=3.5, time=second, stairs=edge)
        path = told(view, aid, mask=all_ground(view))["path"]
        assert (path.details["command"], path.details["cause"]) == ("stop", "drop")


@pytest.mark.parametrize(("seed", "way"), [(300, -1), (305, -1), (301, 1), (304, 1)])
def test_a_walker_is_not_led_onto_stairs_that_the_network_misses(seed, way):
    assert not enters_missed_flight(seed, way, seconds=15)


def test_a_nod_is_followed_at_once():
    aid = terrain()
    told(view_of(), aid)
    assert told(view_of(replace(EXACT, pitch=0.1), time=0.1), aid)["path"].state == "clear"


def test_a_camera_that_was_raised_is_believed_after_a_while():
    aid, raised = terrain(), replace(EXACT, height=1.8)
    told(view_of(), aid)
    states = [told(view_of(raised, time=frame / 4), aid)["path"].state for frame in range(1, 20)]
    assert states[0] == "danger"
    assert states[-1] == "clear"


def test_a_low_obstacle_is_remembered_once_it_has_left_the_view():
    box = Body(0, 4, (0.5, 0.3, 0.15), round=False)
    steps = approach(3.6, bodies=(box,))
    assert not (view_of(y=3.2, bodies=(box,)).mask == Kind.OBSTACLE).any()
    assert [events["path"].state for y, events in steps if y > 2.7] == ["danger"] * 4


def test_one_stands_still_for_an_oncoming_vehicle_but_not_for_a_parked_one():
    cart = Body(0, 9, (0.8, 1, 1.4), False, Kind.VEHICLE)
    parked = approach(2.2, bodies=(cart,))
    coming = approach(2.2, bodies=(replace(cart, travel=(0, -9), speed=2.0),))
    assert all(events["path"].details["pace"] == 1 for _, events in parked)
    stop = next(events["path"] for _, events in coming if not events["path"].details["pace"])
    assert stop.distance > 3
    assert stop.say.startswith("Stop: vehicle")
    assert ("Turn" in stop.say) == (abs(stop.bearing) > 8)


def test_missing_depth_ahead_is_never_clear():
    view, aid = view_of(), terrain()
    patch, band, floor = (view.depth.copy() for _ in range(3))
    patch[55:75, 65:95], band[85:110], floor[30:] = 0, 0, 0
    told(view, aid)
    path = told(replace(view, time=0.1), aid, depth=patch)["path"]
    assert (path.state, path.details["cause"]) == ("caution", "unseen")
    for depth in (band, floor, 0 * floor, floor * np.nan):
        assert [event.state for event in told(view, depth=depth).values()] == ["unknown"]


def test_a_small_hole_counts_only_if_it_lasts():
    view, aid = view_of(), terrain()
    holed = view.depth.copy()
    holed[70:78, 76:84] = 0
    frames = enumerate([view.depth, holed, holed])
    states = [told(replace(view, time=n / 10), aid, depth=depth)["path"].state for n, depth in frames]
    assert states == ["clear", "clear", "caution"]


def test_facing_a_wall_one_is_stopped_and_turned():
    wall = Body(0, 3.1, (20, 0.2, 3), round=False)
    aid = terrain()
    path = approach(2.6, aid, bodies=(wall,))[-1][1]["path"]
    assert (path.state, path.details["command"], abs(path.bearing)) == ("danger", "stop", 45)
    assert listening.interval(aid.sound(3 * RATE)[RATE // 2 :], 950, 1100) is None


def test_of_two_ways_round_the_one_off_the_road_is_taken():
    view = view_of(bodies=(Body(0, 3, (0.3, 0.3, 1)),))
    across = view.camera.rays()[0] * view.depth
    for side in (-1, 1):
        mask = np.where((view.mask == Kind.GROUND) & (side * across > 0.5), np.uint8(len(KINDS)), view.mask)
        assert side * told(view, Terrain(classes=[*KINDS, "road"]), mask=mask)["path"].bearing < 0


def test_a_model_with_no_ground_class_is_refused():
    with pytest.raises(InputError, match="--role walkable"):
        Terrain(classes=["cat", "dog"])


def test_the_picture_shows_ground_in_green_and_obstacles_in_red():
    view, aid = view_of(bodies=(Body(-1, 3, (0.6, 0.6, 1)),)), terrain()
    told(view, aid)
    picture = aid.draw(np.full((120, 160, 3), 100, np.uint8))
    assert np.median(picture[view.truth.body == 0], axis=0).argmax() == 2
    assert np.median(picture[90:], axis=(0, 1)).argmax() == 1


def test_a_walker_who_follows_the_events_gets_through():
    courses = [course(seed, length=20) for seed in (2, 3, 4)]
    guided = [walk(each, Listener()) for each in courses]
    assert all(outcome.reached for outcome in guided)
    assert sum(outcome.collisions for outcome in guided) <= 1
    assert sum(walk(each).collisions for each in courses) >= 6


_ON_BOARD = """
import json, sys, numpy as np
from edgekit.assist.catalog import aid_class
from edgekit.assist.observation import Camera, Observation
from edgekit.runtime.decode import Segmentation
frame = np.load(sys.argv[1])
for name, classes in (("terrain", sys.argv[2:]), ("paving", ["a", "b", "c", "paving", "d", "crossing"])):
    aid = aid_class(name)(classes=classes)
    seen = Observation(0, None, Camera.from_fov((120, 160), 1.2), frame["depth"])
    events = aid.step(seen, segment=Segmentation(frame["mask"]))
    aid.draw(np.zeros((120, 160, 3), np.uint8))
    print(json.dumps([[e.kind, e.state, e.say] for e in events] + [round(float(aid.sound(9000).std()), 3)]))
"""


@needs_board_python
def test_a_board_gives_the_hosts_events_and_sound(tmp_path):
    view = view_of(
        Rig(), bodies=(Body(0.3, 2.5, (0.5, 0.4, 1.7), kind=Kind.PERSON),), stairs=(Stairs(4, 5, 0.16),)
    )
    np.savez(tmp_path / "frame.npz", depth=view.depth, mask=view.mask)
    arguments = "-B", "-c", _ON_BOARD, tmp_path / "frame.npz", *KINDS
    board, host = (
        subprocess.check_output([python, *arguments], cwd=Path(__file__).parents[3])
        for python in (BOARD_PYTHON, sys.executable)
    )
    assert board == host
    assert [kind for kind, *_ in json.loads(host.splitlines()[0])[:-1]] == ["path", "stairs", "person"]
