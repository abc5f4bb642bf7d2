"""Straight walks past standing, walking and fast obstacles, rendered into tracks for time to collision."""

from dataclasses import replace
from math import pi

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from edgekit.assist.ttc.depths import steady_depths
from edgekit.assist.ttc.readings import HORIZON, PERIOD, readings
from edgekit.data.scenes.street import random_light
from edgekit.data.scenes.walks import courses
from edgekit.data.scenes.walks.recording import observe
from edgekit.data.scenes.walks.sensor import Noise
from edgekit.data.scenes.walks.textures import Material
from edgekit.data.scenes.walks.views import Rig, View
from edgekit.data.scenes.walks.world import Body, Stretch, Walkway
from edgekit.data.tracks import Track

# Reported figures use these seeds. Train and tune on any others.
TEST_ENCOUNTERS = range(920_000, 920_100)

REACH = 1.0  # metres
_SECONDS = 12.0
_DRIFT = 0.03  # the standard deviation of anyone's speed, which wanders over 4 to 10 s
_SURGE = 0.015  # metres by which each step moves the camera fore and aft
_FEWEST_PIXELS = 12
# A short stereo baseline (55 mm) and a long one (120 mm).
_SENSORS = (Noise(), Noise(depth=0.002, reach=(0.3, 20.0)))
# Each obstacle's group, its looks, and its range of speeds toward the walker.
_CAST = (
    *[("static", courses.STANDING, (0.0, 0.0))] * 3,
    *[("walking", (courses.PERSON,), (0.4, 1.8))] * 2,
    ("walking", (courses.PERSON,), (-1.8, -0.3)),
    *[("fast", (courses.PERSON, courses.CART), (2.5, 7.0))] * 2,
)


class Encounter:
    """One walk of 12 s at 0.5 to 1.8 m/s; one walker in ten stands still."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.seed, self.times = seed, np.arange(round((_SECONDS + HORIZON) / PERIOD) + 1) * PERIOD
        self.rig = Rig(
            fov=rng.uniform(1.0, 1.6),
            height=rng.uniform(1.0, 1.75),
            pitch=rng.uniform(0, 0.3),
            rate=1 / PERIOD,
            noise=_SENSORS[rng.integers(2)],
        )
        self._way = Walkway(12.0, random_light(rng), (Stretch(0, Material.SLABS),), texture_seed=seed)
        pace = rng.uniform(0.5, 1.8) * (rng.random() > 0.1)
        self._walked = pace * self._wandering(rng)
        self._y = self._walked + _SURGE * np.cos(2 * pi * self._walked / 0.65)
        self.groups = [group for group, _, _ in _CAST]
        drawn = [self._obstacle(models, rng.uniform(*speeds), pace, rng) for _, models, speeds in _CAST]
        self._bodies, self._places = [body for body, _ in drawn], np.array([place for _, place in drawn])
        lengths = np.array([body.size[1] for body in self._bodies])[:, None]
        self.distances = self._places[:, 1] - lengths / 2 - self._y  # (obstacles, times), to the near side

    def view(self, frame: int) -> tuple[View, list[int]]:
        """The view at 10 Hz, and which obstacles are in its walkway: one that has passed is taken out."""
        present = np.flatnonzero(self.distances[:, frame] > 0.4).tolist()
        places = self._places[:, :, frame].tolist()
        bodies = tuple(replace(self._bodies[i], x=places[i][0], y=places[i][1]) for i in present)
        way = replace(self._way, bodies=bodies)
        camera = self.rig.camera(way, 0.0, float(self._y[frame]), 0.0, float(self._walked[frame]))
        return View(way, self.rig, camera, float(self.times[frame]), self.seed), present

    def tracks(self) -> list[Track]:
        """Each box holds what is visible of an obstacle; its depth is read from the noisy depth image."""
        rows: list[list[list[float]]] = [[] for _ in self._bodies]
        for frame in range(round(_SECONDS / PERIOD)):
            view, present = self.view(frame)
            indices, boxes = visible_boxes(view)
            seen = observe(view)
            for index, reading in zip(
                indices, readings(seen.camera, boxes, steady_depths(seen, boxes)), strict=True
            ):
                if reading[4] > 0:
                    rows[present[index]].append([view.time, *reading])
        return [
            Track(group, REACH, table[:, 0], table[:, 1:], np.stack([self.times, distances], axis=1))
            for group, table, distances in zip(self.groups, map(np.array, rows), self.distances, strict=True)
            if len(table)
        ]

    def _obstacle(
        self, models: tuple[courses.Model, ...], speed: float, pace: float, rng: Generator
    ) -> tuple[Body, np.ndarray]:
        """A body, and its x and y at each time."""
        arrival = rng.uniform(4, 14)
        start = REACH + (pace + speed) * arrival if pace + speed > 0.3 else rng.uniform(1.5, 9)
        x = rng.uniform(-2.5, 2.5) + (rng.normal(0, 0.15) if speed else 0) * (self.times - arrival)
        body = courses.random_body(models[rng.integers(len(models))], 0, 0, rng)
        return body, np.array([x, start + body.size[1] / 2 - speed * self._wandering(rng)])

    def _wandering(self, rng: Generator) -> np.ndarray:
        """The way covered by each time, at a speed that wanders round 1."""
        rates, phases = 2 * pi / rng.uniform(4, 10, (2, 1)), rng.uniform(0, 2 * pi, (2, 1))
        swing = _DRIFT / rates * (np.sin(rates * self.times + phases) - np.sin(phases))
        return np.asarray(self.times + swing.sum(0))


def visible_boxes(view: View) -> tuple[list[int], np.ndarray]:
    """The bodies that a perfect detector would find, and their boxes (left, top, right, bottom)."""
    owner = view.truth.body + 1
    found = {
        index: (window[1].start, window[0].start, window[1].stop, window[0].stop)
        for index, window in enumerate(ndimage.find_objects(owner))
        if window and np.count_nonzero(owner[window] == index + 1) >= _FEWEST_PIXELS
    }
    return list(found), np.array(list(found.values()), np.float64).reshape(-1, 4) - 0.5
