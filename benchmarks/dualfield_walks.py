"""The walks on which the dual-field aid is scored. They were fixed before tuning; tune on seeds 0-999."""

from dataclasses import replace
from math import atan, copysign, dist, radians

import numpy as np

from edgekit.data.scenes.walks import TEST_COURSES, Advice, Noise, Rig, course, courses, observe

FAR_FIELD_SEEDS = range(920_000, 920_010)
WALKER_SEEDS = TEST_COURSES[:20]

# Worn at the waist, as in the paper, with the laser on the ground 4 m ahead.
RIG = Rig(
    size=(480, 640),
    fov=1.4,
    height=1.0,
    pitch=0.25,
    rate=5.0,
    sway=0.015,
    noise=Noise(laser=0.02, laser_gaps=0.02, laser_reach=20.0),
    laser_pitch=atan(1 / 4),
    laser_beams=480,
)
WALKER_RIG = replace(RIG, size=(240, 320))

# Scored: every frame after the first second, and in it each pixel whose ray meets ground level in this box.
WARM_UP_S = 1.0
AHEAD, ASIDE = (4.0, 13.0), 3.4


def open_course(seed):
    """30 m, with a new paving every 9 to 15 m, shadows, and standing and moving obstacles."""
    return course(seed, stairs=False, water=False)


def barred_course(seed):
    """Half the clutter, and two fences that each close two thirds of the way, from a random side."""
    plain, rng = course(seed, clutter=0.5, stairs=False, water=False), np.random.default_rng([seed, 1])
    width, fences = plain.way.width, []
    for y in (rng.uniform(9, 12), rng.uniform(21, 24)):
        fence = courses.random_body(courses.BARRIER, rng.choice([-1, 1]) * width / 6, y, rng)
        fences.append(replace(fence, size=(width * 2 / 3, *fence.size[1:])))
    others = [body for body in plain.way.bodies if all(abs(body.y - fence.y) > 3 for fence in fences)]
    return replace(plain, way=replace(plain.way, bodies=(*others, *fences)))


def far_field_truth(view):
    """The scored pixels' flat indices, where their rays meet ground level, and which of them show ground."""
    camera = view.camera
    across, along, up = camera.rays().reshape(3, -1)
    scale = camera.position[2] / np.maximum(-up, 1e-6)
    sine, cosine = np.sin(camera.yaw), np.cos(camera.yaw)
    ahead, left = scale * (along * cosine + across * sine), scale * (along * sine - across * cosine)
    scored = np.flatnonzero((ahead >= AHEAD[0]) & (ahead <= AHEAD[1]) & (np.abs(left) <= ASIDE))
    return scored, ahead[scored], view.truth.ground.take(scored)


class Follower:
    """A walker's guide who turns as the direction event says, and slows as its free path shortens.

    Told to keep straight with nothing in the way, they bear a little toward the goal. On "unknown", or with
    no way free, they stop and turn on the spot, toward the goal first. After 6 s in one place they feel
    their way toward the goal with a cane for 3 s.
    """

    def __init__(self, aid):
        self.aid, self.searching = aid, 0.0
        self.place, self.since = (0.0, 0.0), 0.0

    def __call__(self, view):
        events, heading = self.aid.step(observe(view, image=True, depth=False, scan=True)), view.camera.yaw
        if dist(view.camera.position[:2], self.place) > 1 or view.time - self.since > 9:
            self.place, self.since = view.camera.position[:2], view.time
        if view.time - self.since > 6:
            return Advice(None, 0.3)
        way = next((event for event in events if event.kind == "direction"), None)
        if way is None or way.distance < 0.8:
            if not self.searching or heading * self.searching > 1.2:
                self.searching = -copysign(1, heading)
            return Advice(0.5 * self.searching, 0)
        self.searching, turn = 0.0, radians(way.bearing)
        if way.state == "clear" and abs(way.bearing) <= 4:
            turn -= np.clip(heading, -0.15, 0.15)
        return Advice(turn, min((way.distance - 0.5) / 1.5, 0.2 + way.details["ahead"] / 1.5))
