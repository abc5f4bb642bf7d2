"""The dual-field aid, from an observation to its events."""

from typing import List, NamedTuple, Optional

import numpy as np

from edgekit.assist.aid import Aid
from edgekit.assist.dualfield import drawing, fuzzy, messages
from edgekit.assist.dualfield.farfield import FarField, FarFieldModel
from edgekit.assist.dualfield.fusion import SensingMap, Way
from edgekit.assist.dualfield.gaps import check_scan, find_gaps, reported
from edgekit.assist.dualfield.geometry import distances, nearest
from edgekit.assist.dualfield.ground import Beams, GroundFinder
from edgekit.assist.dualfield.kinds import Thing, classify, find_profiles
from edgekit.assist.dualfield.memory import Memory
from edgekit.assist.dualfield.motion import Odometer
from edgekit.assist.dualfield.road import Road, measure_road
from edgekit.assist.dualfield.scanner import REACHES, SENSORS, Scanner
from edgekit.assist.dualfield.snapshot import snapshot
from edgekit.assist.dualfield.steps import StepWatch
from edgekit.assist.dualfield.views import level_view, top_view
from edgekit.assist.events import CAUTION, CLEAR, DANGER, UNKNOWN, Event, Unknown
from edgekit.assist.observation import Observation
from edgekit.assist.phrases import Phrases, metres
from edgekit.assist.sound import Cue, GuidanceSound, Target

_ALERT = 70.0  # the user context ξ from which an alert is spoken
_COLLISION = 1.4  # metres of free path under which that alert is about a collision
_OPEN = 0.8  # of the reach must be free ahead for "clear"
_TACTILE_UNITS = 5


class Settings(NamedTuple):
    far_field: bool = True
    width: float = 0.8  # of the walker's path, in metres
    sensor: str = "auto"  # the first of scan, depth and points that the source has
    reach: Optional[float] = None  # metres ahead at which a scan cut from depth or points meets the ground


class Reading(NamedTuple):
    """All that the aid made of a frame."""

    beams: Beams
    gaps: np.ndarray
    things: List[Thing]
    far: Optional[FarField]
    grid: SensingMap
    way: Way
    road: Road

    @property
    def blocked(self) -> bool:
        """Whether the path straight ahead ends within the near field."""
        return self.way.ahead < min(_OPEN * self.grid.reach, 4.0)


class DualField(Aid):
    name = "dual-field"
    sensors: "tuple[str, ...]" = SENSORS
    settings: Settings = Settings()
    limits = {"width": (0.3, 3), "sensor": ("auto", *SENSORS), "reach": REACHES}

    def setup(self) -> None:
        if self.settings.sensor != "auto":
            self.sensors = (self.settings.sensor,)
        self.far_model = FarFieldModel(self.stage)
        self.reading: Optional[Reading] = None
        self._had_ground = False
        self._scanner, self._ground = Scanner(self.settings.reach), GroundFinder()
        self._odometer, self._memory, self._steps = Odometer(), Memory(), StepWatch()
        self._phrases, self._reports, self._sound = Phrases(), messages.RoadReports(), GuidanceSound()

    def forget(self) -> None:
        self._phrases, self.reading = Phrases(), None

    def synthesize(self, count: int) -> np.ndarray:
        return self._sound.render(count)

    def annotate(self, picture: np.ndarray) -> None:
        if self.reading:
            drawing.draw(picture, self.reading)

    def process(self, observation: Observation) -> List[Event]:
        if observation.image is None:
            raise Unknown("no image")
        self.reading = self._read(observation, observation.image)
        with self.stage("messages"):
            return self._events(self.reading, observation.time)

    def _read(self, observation: Observation, image: np.ndarray) -> Reading:
        # One sensor serves throughout, since all that has been learned is scaled by its reach.
        self.sensors = tuple(name for name in self.sensors if getattr(observation, name) is not None)[:1]
        with self.stage("scan"):
            scan, laser, camera, reach = self._scanner.read(observation, self.sensors[0])
        with self.stage("ground fitting"):
            beams = self._ground.label(scan, laser, camera, observation.time)
            gaps = find_gaps(beams)
        with self.stage("top-view mapping"):
            level = level_view(image, beams.camera, reach)
            top = top_view(level.image)
        with self.stage("object memory"):
            motion = self._odometer.update(level.image, top, reach, observation.time)
            self._memory.update(beams, image, motion.transform, observation.time)
            # Without a ground line the level view is not steadied, and its horizon says nothing.
            steady, self._had_ground = beams.found and self._had_ground, beams.found
            self._steps.update(motion if steady else motion._replace(sink=0.0), reach, observation.time)
        check_scan(beams, gaps)
        with self.stage("profile separation"):
            profiles = find_profiles(beams)
        with self.stage("object types"):
            things = classify(beams, profiles, image)
        far = None
        if self.settings.far_field:
            with self.stage("near-field snapshot"):
                labels = snapshot(beams, self._memory.points, level, reach)
            far = self.far_model.interpret(level, top, labels, observation.time)
        with self.stage("fusion"):
            grid = SensingMap(beams, self._memory.points, gaps, reach)
            if far:
                grid.add_far_field(far)
            # The last advice, less the turn that has been made since.
            last = self.reading.way.bearing - motion.turn if self.reading else 0.0
            way = grid.safe_direction(self.settings.width / 2, last)
        with self.stage("context"):
            return Reading(
                beams, gaps, things, far, grid, way, measure_road(grid, beams, things, way.bearing)
            )

    def _events(self, reading: Reading, time: float) -> List[Event]:
        way, road, gaps = reading.way, reading.road, np.degrees(reported(reading.gaps))
        danger, step = fuzzy.user_danger(way.bearing, way.ahead), self._steps.ahead
        touching = (distances(self._memory.points) < self.settings.width / 2).any()
        is_open = not (reading.blocked or len(gaps) or step or touching)
        state = DANGER if way.ahead < _COLLISION else CLEAR if is_open and danger < _ALERT else CAUTION
        events = [self._direction(reading, state, danger, time)]
        if danger >= _ALERT or state == DANGER:
            words = "Collision attention!" if state == DANGER else "Large departure attention!"
            say = self._phrases.due("alert", words, time, words, urgent=state == DANGER)
            events.append(Event("alert", DANGER, way.bearing, way.ahead, say, messages.ALERT_PRIORITY))
        if step:
            change = "rises" if step.rises else "drops"
            say = self._phrases.due("step", change, time, f"The ground {change} in {metres(step.distance)}.")
            events.append(
                Event("step", CAUTION, 0, step.distance, say, messages.ALERT_PRIORITY, {"rises": step.rises})
            )
        say = self._reports.due(road, time, interrupted=any(event.say for event in events))
        quiet = CLEAR if state == CLEAR else CAUTION
        if say:
            events.append(Event("road", quiet, road.turn, None, say, messages.ROAD_PRIORITY, road._asdict()))
        events += [Event("gap", UNKNOWN, gap.mean(), details={"between": gap}) for gap in gaps]
        in_front = self._memory.points[self._memory.points[:, 0] > 0]
        closest = Target(*nearest(in_front)) if len(in_front) else None
        if closest:
            events.append(_nearest_object(closest, reading.things, state))
        self._sound.cue = Cue(way.bearing, way.free, xylophone=closest)
        return events

    def _direction(self, reading: Reading, state: str, danger: float, time: float) -> Event:
        way = reading.way
        words = messages.direction(way, reading.blocked) if way.free >= _COLLISION else "Stop."
        say = self._phrases.due("direction", words, time, words, urgent=way.free < _COLLISION)
        fields = "dual" if reading.grid.far_field else "near"
        details = {
            "ahead": way.ahead,
            "fields": fields,
            "danger": danger,
            "difficulty": reading.road.difficulty,
        }
        return Event("direction", state, way.bearing, way.free, say, messages.DIRECTION_PRIORITY, details)


def _nearest_object(closest: Target, things: List[Thing], state: str) -> Event:
    """For a beeper, or a row of tactile units from left to right. It lists the objects in the scan."""
    keys = ("kind", "bearing", "distance", "width", "height")
    details = {
        "unit": int(np.clip((closest.bearing + 60) / 120 * _TACTILE_UNITS, 0, _TACTILE_UNITS - 1)),
        "vibration": int(np.count_nonzero(closest.distance < np.array([4.0, 2.5, _COLLISION]))),
        "objects": [{key: getattr(thing, key) for key in keys} for thing in things],
    }
    return Event("nearest", state, *closest, details=details)
