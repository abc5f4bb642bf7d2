"""The terrain aid's events and sound."""

import math
from typing import Dict, List, NamedTuple, Optional

import numpy as np

from edgekit.assist import phrases
from edgekit.assist.aid import Aid, Need
from edgekit.assist.events import CAUTION, CLEAR, DANGER, Event, Unknown, clock
from edgekit.assist.observation import Camera, Observation
from edgekit.assist.roles import GROUND
from edgekit.assist.sound import Cue, GuidanceSound, Target
from edgekit.assist.terrain import drawing, survey
from edgekit.assist.terrain.grid import Grid, despeckle
from edgekit.assist.terrain.ground import Ground
from edgekit.assist.terrain.instances import Instance, find_instances
from edgekit.assist.terrain.line import BRINK, DROP, REACH, Tracer, road_edge
from edgekit.assist.terrain.steering import STOP, Steering, Way
from edgekit.assist.terrain.underfoot import Underfoot

_KINDS = {
    **dict.fromkeys(GROUND, survey.GROUND),
    "road": survey.ROAD,
    "stairs": survey.STAIRS,
    "water": survey.WATER,
    "upright": survey.UPRIGHT,
    "ignore": survey.UPRIGHT,  # such a class says nothing of the ground, so depth alone judges it
    "person": survey.PERSON,
    "vehicle": survey.VEHICLE,
}
_CLIMBS = {1: "up", -1: "down", 0: None}
_DANGER = 1.5  # metres
_ON_STAIRS = 0.6  # of full pace


class Settings(NamedTuple):
    within: float = 5.0  # metres within which things are obstacles, and are told
    speckle: int = 200  # pixels of a 320x240 frame: smaller patches of depth are removed
    points: int = 500  # pixels of a 320x240 frame that make stairs, a person or a vehicle
    step: float = 0.04  # metres: the lowest rise or drop that is a hazard
    width: float = 0.6  # of the user, in metres


class Terrain(Aid):
    name = "terrain"
    needs = (Need("segment"),)
    sensors = ("depth",)
    settings: Settings = Settings()
    limits = {"within": (_DANGER, REACH), "step": (0.01, 0.5), "width": (0.1, 3)}

    def setup(self) -> None:
        self.roles.require(*GROUND)
        self._kinds = np.full(2**16, survey.OTHER, np.uint8)
        for role, kind in _KINDS.items():
            self._kinds[self.roles.ids(role)] = kind
        self._grid: Optional[Grid] = None
        self._sound = GuidanceSound()
        self.forget()

    def forget(self) -> None:
        """The ground is kept: a drop is still there after a dark frame."""
        self._phrases, self._command = phrases.Phrases(), ""
        self._sound.cue = Cue()

    def process(self, observation: Observation) -> List[Event]:
        mask = self.predict("segment", observation.image).mask
        assert observation.depth is not None
        with self.stage("depth"):
            grid = self._grid_for(observation.camera)
            depth = despeckle(grid.sample(observation.depth), grid.cells(self.settings.speckle))
            kinds = self._kinds.take(grid.sample(mask))
        with self.stage("ground"):
            plane = self._ground.update(grid, depth, kinds <= survey.ROAD, observation.time)
        with self.stage("survey"):
            self.survey = view = survey.Survey(grid, plane, depth, kinds, self.settings.step)
            feet = plane.height - self._ground.standing
            found = find_instances(view, grid.cells(self.settings.points), self.settings.within, feet)
            self._follow_stairs(found, view.nearest, observation.time)
        with self.stage("line"):
            line = self._tracer.trace(view, "stairs" in found, observation.time)
            drops = line.points[line.causes == DROP, 1]
            if np.count_nonzero(drops < view.nearest + 1) > grid.shape[1] // 8:
                self._ground.drop_near(observation.time)
            if self._ground.at_brink:
                line = line.joined(*BRINK)
        with self.stage("steering"):
            line = self._underfoot.recall(line, view.nearest, observation.time)
            self._way = way = self._steering.choose(line, road_edge(view), observation.time)
        if way.cause == "unseen" and way.free < view.nearest + STOP:
            raise Unknown("no depth ahead")
        self._sound.cue = _cue(way, found)
        events = [self._path(way, found.get("stairs"), observation.time)]
        return events + [self._instance(name, one, observation.time) for name, one in found.items()]

    def synthesize(self, count: int) -> np.ndarray:
        return self._sound.render(count)

    def annotate(self, picture: np.ndarray) -> None:
        drawing.draw(picture, self.survey, self._way, self.settings.within)

    def _grid_for(self, camera: Camera) -> Grid:
        if self._grid is None or self._grid.source[:5] != camera[:5]:
            self._grid, self._ground, self._tracer = Grid(camera), Ground(), Tracer()
            half_view = math.degrees(math.atan(camera.size[1] / 2 / camera.fx))
            self._steering = Steering(half_view, self.settings.width)
            self._underfoot = Underfoot(self.settings.width)
        return self._grid

    def _follow_stairs(self, found: Dict[str, Instance], nearest: float, time: float) -> None:
        if "stairs" in found and found["stairs"].distance < nearest + 1:
            self._ground.stairs_near(time)
        if self._ground.climb:
            stairs = found.get("stairs", Instance(0.0, 0.0))
            found["stairs"] = stairs._replace(climb=stairs.climb or self._ground.climb)

    def _path(self, way: Way, stairs: Optional[Instance], time: float) -> Event:
        self._command = command = phrases.command(way.direction, self._command) if way.pace else "stop"
        pace = min(way.pace, _ON_STAIRS) if stairs and stairs.distance < 2 else way.pace
        clear = way.ahead >= self.settings.within and command == "straight" and not stairs
        state = CLEAR if clear else DANGER if way.ahead < _DANGER or not pace else CAUTION
        say = None
        if command == "stop":
            side = phrases.command(way.direction, "")
            words = f"Stop: {way.cause}" + (f". Turn {side}" if side != "straight" else "")
            say = self._phrases.due("stop", "", time, words.replace("unseen", "no depth"))
        elif way.cause in ("drop", "water") and way.ahead < self.settings.within:
            words = f"{way.cause.capitalize()} ahead, {phrases.metres(way.ahead)}"
            say = self._phrases.due(way.cause, "", time, words)
        details = {"command": command, "pace": pace, "free": way.free, "cause": way.cause}
        line = way.line[len(way.line) // 2 % 3 :: 3]
        return Event("path", state, way.direction, way.ahead, say, 2, {**details, "line": line})

    def _instance(self, kind: str, found: Instance, time: float) -> Event:
        climb = _CLIMBS[found.climb]
        name = f"{kind} {climb}" if climb else kind
        words = f"{name.capitalize()}, {clock(found.bearing)} o'clock, {phrases.metres(found.distance)}"
        state = DANGER if found.distance < _DANGER else CAUTION
        details = {"climb": climb} if kind == "stairs" else None
        say = self._phrases.due(kind, name, time, words)
        return Event(kind, state, found.bearing, found.distance, say, 1, details)


def _cue(way: Way, found: Dict[str, Instance]) -> Cue:
    targets = {name: Target(one.bearing, one.distance) for name, one in found.items()}
    climb = found["stairs"].climb if "stairs" in found else 0
    ahead = way.ahead if way.pace else None
    return Cue(
        way.direction, ahead, targets.get("stairs"), climb, targets.get("person"), targets.get("vehicle")
    )
