from dataclasses import replace
from math import atan2, cos, hypot, pi, sin, tan

import cv2
import numpy as np
import pytest

from edgekit.data.scenes import Camera
from edgekit.data.scenes.walks import (
    TEST_COURSES,
    Advice,
    Body,
    Course,
    Kind,
    Material,
    Noise,
    Rig,
    Stairs,
    Stretch,
    View,
    Walker,
    cast,
    course,
    geometry,
    observe,
    scan,
    stroll,
    walk,
)
from edgekit.runtime.errors import InputError

FOCAL = 100.5  # 90 degrees across 201 pixels; the centre is row 50, column 100
EMPTY = replace(course(0).way, width=6.0, bodies=(), puddles=(), stairs=())


def level(position=(0.0, 0.0, 1.5), **pose):
    return Camera((101, 201), position, fov=pi / 2, **pose)


def lane(**changes):
    return Course(0, replace(EMPTY, **changes), ((0, 0), (0, 10)), 10.0)


def points(camera, depth):
    return np.array(camera.position)[:, None, None] + camera.rays() * depth


def test_ground_walls_water_and_sky_follow_the_pinhole_model():
    hits = cast(replace(EMPTY, puddles=(Body(0, 3.015, (0.4, 1, 0)),)), level())
    assert hits.depth[100, 100] == pytest.approx(1.5 * FOCAL / 50, rel=1e-5)
    assert hits.depth[50, 0] == pytest.approx(3 * FOCAL / 100, rel=1e-5)
    assert (hits.mask[50, 0], hits.mask[0, 100], hits.depth[0, 100]) == (Kind.WALL, Kind.SKY, np.inf)
    assert np.flatnonzero(hits.mask[100] == Kind.WATER).tolist() == list(range(94, 107))


@pytest.mark.parametrize("rise", [0.17, -0.17])
@pytest.mark.parametrize(("y", "yaw"), [(0.5, 0.2), (2.7, 1.4), (5.0, 3.0)])
def test_stairs_match_marching_along_each_ray(rise, y, yaw):
    way = replace(EMPTY, width=1e3, stairs=(Stairs(2.0, 5, rise),))
    camera = Camera((15, 20), (0.0, y, way.ground_height(y) + 1.4), yaw, 0.8, 0.1, 1.0)
    steps = np.arange(0, 9, 0.002)
    _, ys, zs = np.array(camera.position)[:, None, None, None] + camera.rays()[..., None] * steps
    under = zs < rise * np.clip(np.floor((ys - 2) / 0.3) + 1, 0, 5)
    hits = cast(way, camera)
    assert under.any(-1).all()
    assert (np.abs(hits.depth - steps[under.argmax(-1)]) < 0.003).mean() > 0.99
    assert (hits.mask == Kind.STAIRS).any()


def test_a_mover_goes_there_and_back_and_keeps_its_class():
    way = replace(EMPTY, bodies=(Body(0, 8, (1, 1, 2), False, Kind.VEHICLE, travel=(0, -4), speed=2),))
    seen = [cast(way, level(), time) for time in (0, 1, 2, 3)]
    assert [hits.depth[50, 100] for hits in seen] == pytest.approx([7.5, 5.5, 3.5, 5.5], rel=1e-5)
    assert (seen[0].mask[50, 100], seen[0].body[50, 100], seen[0].ground[50, 100]) == (Kind.VEHICLE, 0, False)


def test_windows_cut_nothing_from_a_body(monkeypatch):
    views = [view for seed in range(4) for view in stroll(course(seed), Rig((24, 32), rate=1))]
    fast = [view.truth.body for view in views]
    monkeypatch.setattr(geometry, "windows", lambda _, boxes: dict.fromkeys(range(len(boxes)), np.s_[:, :]))
    assert np.array_equal(fast, [cast(view.way, view.camera, view.time).body for view in views])


def test_a_scan_meets_the_ground_on_a_line_and_sees_the_left_at_positive_angles():
    way = replace(EMPTY, bodies=(Body(-1, 1.5, (1, 1, 2), False),))
    hits = scan(way, level(pitch=0.1), np.array([-0.5, 0, 0.5], np.float32), tilt=0.4)
    assert hits.depth == pytest.approx(
        [1.5 / sin(0.5) / cos(0.5), 1.5 / sin(0.5), 1 / cos(0.5) ** 2], rel=1e-4
    )
    assert hits.ground.tolist() == [True, True, False]


def test_an_observation_puts_depth_and_scan_on_its_own_ground_plane():
    rig = Rig(noise=None, sway=0)
    view = next(stroll(lane(), rig))
    seen = observe(view, scan=True)
    rows, columns = np.nonzero(view.truth.ground)
    assert seen.camera.rays(columns, rows)[:, 2] * seen.depth[rows, columns] == pytest.approx(-1.4, abs=1e-3)
    ahead = seen.laser @ [seen.scan.ranges[240], 0, 0, 1] @ seen.camera.axes()
    assert ahead == pytest.approx([1.4 / tan(rig.laser_pitch), 0, -1.4], abs=1e-3)


def test_the_paving_changes_where_its_stretch_starts_and_bodies_cast_shadows():
    light = replace(EMPTY.light, foliage=0.0, shade=0.5, sun=(1.0, 0.0), gain=(1, 1, 1))
    way = replace(EMPTY, light=light, stretches=(Stretch(0, Material.SLABS), Stretch(3, Material.BRICKS)))
    rig = Rig(sway=0, pitch=0.7)
    bare, shaded = (
        View(replace(way, bodies=bodies), rig, rig.camera(way, 0, 0, 0, 0), 0, 0)
        for bodies in ((), (Body(-2.5, 2, (0.6, 0.6, 4)),))
    )
    x, y, _ = points(bare.camera, bare.truth.depth)
    before, after = (bare.image[(abs(x) < 1) & part].mean(0) for part in (y < 2.9, y > 3.1))
    assert before[2] / before[0] < 1.1 and after[2] / after[0] > 1.5
    shadow = (abs(x) < 1) & (abs(y - 2) < 0.2)
    assert shaded.image[shadow].mean() / bare.image[shadow].mean() == pytest.approx(0.5, abs=0.02)


def test_noise_has_its_stated_levels():
    truth = cast(replace(EMPTY, bodies=(Body(0, 2.5, (9, 1, 9), False),)), Camera((240, 320), (0, 0, 3)))
    rng = np.random.default_rng(0)
    depths = np.array([Noise(speckles=0).on_depth(truth, rng) for _ in range(30)])
    assert (depths == 0).mean() == pytest.approx(0.05, abs=0.01)
    assert depths[depths > 0].std() == pytest.approx(0.004 * 2**2, rel=0.05)
    wrong = np.abs(Noise(holes=0, depth=0).on_depth(truth, rng) - 2) > 0.01
    areas = cv2.connectedComponentsWithStats(wrong.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    assert 6 <= len(areas) <= 8 and areas.max() < 200
    views = list(stroll(course(1), Rig(rate=1)))
    assert 0.005 < np.mean([view.mask != view.truth.mask for view in views]) < 0.05


def test_one_sensor_does_not_change_another():
    first, second = (next(stroll(course(2), Rig())) for _ in range(2))
    assert first.image.any() and first.mask.any()
    assert np.array_equal(first.depth, second.depth)


def test_the_walker_reacts_late_and_turns_at_a_limited_rate():
    headings = []

    def guide(view):
        headings.append(view.camera.yaw)
        return Advice(1.0, pace=0) if view.time == 0 else None

    outcome = walk(lane(), guide, Rig(sway=0), Walker(patience=1.5))
    assert headings == pytest.approx([0, 0, 0, 0.1 * pi, 0.2 * pi, 0.3 * pi, 1, 1])
    assert not outcome.reached


@pytest.mark.parametrize(("x", "hit"), [(0.34, ["person"]), (0.36, [])])
def test_a_collision_takes_the_radius_into_account_and_costs_time(x, hit):
    outcome = walk(lane(bodies=(Body(x, 5, (0.2, 0.2, 2), kind=Kind.PERSON),)))
    assert (outcome.hit, outcome.reached) == (hit, True)
    assert outcome.seconds == pytest.approx(10 / 1.1 + 0.2 + 3.2 * len(hit), abs=0.1)


def test_walls_water_and_unannounced_stairs_are_counted():
    hazards = lane(puddles=(Body(0, 2, (1, 1, 0)),), stairs=(Stairs(5, 3, -0.15),))
    assert (walk(hazards).puddles, walk(hazards).stumbles) == (1, 1)
    assert walk(hazards, lambda view: Advice(stairs=True)).stumbles == 0
    assert walk(lane(), lambda view: Advice(0.8) if view.time == 0 else None).hit == ["wall"]


def test_a_mover_hits_a_walker_who_walks_on_but_not_one_who_stands():
    oncoming = lane(bodies=(Body(0, 6, (0.5, 0.4, 1.8), travel=(0, -20), speed=1.0),))
    assert walk(oncoming).collisions == 1
    assert walk(oncoming, lambda view: Advice(pace=float(not 1 < view.time < 6))).collisions == 0


def sighted(seeded):
    """Follows the hidden route, and waits for a mover who is about to cross it."""

    def guide(view):
        x, y, _ = view.camera.position
        bearing = atan2(seeded.route_x(y + 1.1) - x, 1.1)
        gaps = (
            body.gap(
                x + 1.1 * ahead * share * sin(bearing),
                y + 1.1 * ahead * share * cos(bearing),
                view.time + ahead,
            )
            for body in view.way.bodies
            if body.speed and hypot(body.x - x, body.y - y) < 15
            for ahead in (0.3, 0.6, 0.9, 1.2)
            for share in (0.5, 1)
        )
        return Advice(bearing - view.camera.yaw, float(min(gaps, default=1) > 0.55))

    return guide


def test_the_test_courses_are_hard_and_solvable():
    courses = [course(seed) for seed in TEST_COURSES]
    straight, guided = [walk(c) for c in courses], [walk(c, sighted(c)) for c in courses]
    assert sum(outcome.collisions > 0 for outcome in straight) >= 95
    assert all(outcome.reached and not outcome.hit and not outcome.puddles for outcome in guided)
    assert {np.sign(flight.rise) for c in courses for flight in c.way.stairs} == {-1, 1}


def test_a_short_course_has_no_stairs_and_one_with_no_room_is_refused():
    assert not any(course(seed, length=10).way.stairs for seed in range(3))
    with pytest.raises(InputError, match="clear start"):
        course(0, length=3)
