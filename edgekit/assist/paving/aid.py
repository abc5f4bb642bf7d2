"""The paving aid's events, sound and picture."""

import collections
import math
import statistics
from typing import Deque, Dict, List, NamedTuple, Optional

import cv2
import numpy as np

from edgekit.assist import phrases
from edgekit.assist.aid import Aid, Need
from edgekit.assist.events import CAUTION, CLEAR, Event, clock
from edgekit.assist.observation import Camera, Observation
from edgekit.assist.paving.outline import RANGE, Floor, Polygon, pitch_of, polygons
from edgekit.assist.paving.shapes import Band, read_crossing, read_path
from edgekit.assist.sound import Cue, GuidanceSound, Target

_USUAL_HEIGHT, _USUAL_PITCH = 1.4, math.radians(20)  # a camera on the chest
_WIDEST = 160  # a wider mask is thinned
_SCRAP = 0.3  # square metres: less paving than this does not lead away from a crossing
_COLOURS = {"paving": (0, 220, 255), "crossing": (255, 200, 0)}


class Settings(NamedTuple):
    look_ahead: float = 2.5  # metres along the path to the point that is steered for
    end_within: float = 5.0  # metres within which the path's end is told


class Paving(Aid):
    name = "paving"
    needs = (Need("segment"),)
    settings: Settings = Settings()
    limits = {"look_ahead": (0.5, RANGE), "end_within": (0, RANGE)}

    def setup(self) -> None:
        self.roles.require("paving", "crossing")
        self._classes = {role: self.roles.ids(role) for role in _COLOURS}
        self._sound = GuidanceSound()
        self._pitches: Deque[float] = collections.deque(maxlen=5)
        self._shapes: Dict[str, List[Polygon]] = {}
        self._bands: Dict[str, Optional[Band]] = {}
        self.forget()

    def forget(self) -> None:
        self._phrases, self._command = phrases.Phrases(), ""
        self._sound.cue = Cue()
        self._pitches.clear()

    def process(self, observation: Observation) -> List[Event]:
        mask = self.predict("segment", observation.image).mask
        with self.stage("paving"):
            if mask.shape[1] > _WIDEST:
                size = _WIDEST, max(1, mask.shape[0] * _WIDEST // mask.shape[1])
                mask = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)
            self._shapes = {role: polygons(mask, classes) for role, classes in self._classes.items()}
            self._floor = floor = Floor(self._mounted(observation.camera.resized(mask.shape)))
            paving, zebra = self._shapes["paving"], self._shapes["crossing"]
            path = read_path(floor.edges(paving[0]), map(floor.edges, paving[1:])) if paving else None
            crossing = read_crossing(floor.edges(zebra[0])) if zebra else None
            self._bands = {"paving": path, "crossing": crossing}
            return self._tell(path, crossing, observation.time)

    def synthesize(self, count: int) -> np.ndarray:
        return self._sound.render(count)

    def annotate(self, picture: np.ndarray) -> None:
        scale = np.divide(picture.shape[1::-1], self._floor.camera.size[::-1])
        thickness = max(1, picture.shape[1] // 320)
        for role, band in self._bands.items():
            outlines = [((np.array(piece) + 0.5) * scale).astype(np.int32) for piece in self._shapes[role]]
            cv2.polylines(picture, outlines, True, _COLOURS[role], thickness, cv2.LINE_AA)
            if band:
                ends = [
                    (self._floor.pixel(band.point(along)) + 0.5) * scale for along in (band.start, band.end)
                ]
                start, end = (tuple(pixel) for pixel in np.clip(ends, -9999, 9999).astype(int).tolist())
                if role == "crossing" or not band.is_patch:
                    cv2.arrowedLine(picture, start, end, (0, 255, 0), thickness, cv2.LINE_AA, tipLength=0.05)
                if band.ends:
                    cv2.circle(picture, end, 4 * thickness, (0, 0, 255), -1, cv2.LINE_AA)

    def _mounted(self, camera: Camera) -> Camera:
        """With no pitch given, the shapes in view tell it. Any guess makes the distances rough."""
        pitch = camera.pitch
        self._rough = camera.assumed or pitch is None or not camera.height
        if pitch is None:
            shown = (pitch_of(pieces[0], camera) for pieces in self._shapes.values() if pieces)
            self._pitches.extend(angle for angle in shown if angle is not None)
            pitch = statistics.median(self._pitches) if self._pitches else _USUAL_PITCH
        return camera._replace(height=camera.height or _USUAL_HEIGHT, pitch=pitch)

    def _tell(self, path: Optional[Band], crossing: Optional[Band], time: float) -> List[Event]:
        strip = path if path and not path.is_patch else None
        at_hand = strip and strip.entered and strip.area > _SCRAP
        followed = crossing if crossing and (crossing.underfoot or not at_hand) else strip
        events = [self._steering(followed, "tactile path" if followed is strip else "crossing", time)]
        if path and path.is_patch:
            events.append(self._landmark("patch", "Tactile tiles", path, path.start, time))
        elif path and path.ends and path.end < self.settings.end_within:
            words = "Path turns " + " and ".join(path.turns) if path.turns else "Path ends"
            events.append(self._landmark("end", words, path, path.end, time))
        if crossing:
            events.append(self._landmark("crossing", "Crossing", crossing, crossing.start, time))
        marks = {e.kind: Target(e.bearing or 0.0, e.distance or 0.0) for e in events[1:]}
        # Droplets invite the user onward, and nothing here has looked for traffic.
        ahead = strip.end if strip and followed is strip else None
        tiles = marks.get("end") or marks.get("patch")
        self._sound.cue = Cue(events[0].bearing, ahead, bell=marks.get("crossing"), xylophone=tiles)
        return events

    def _steering(self, band: Optional[Band], name: str, time: float) -> Event:
        if band is None:
            self._command = "lost"
            say = self._phrases.due("steer", "lost", time, "No tactile path")
            return Event("steer", CAUTION, say=say, details={"command": "lost"})
        aim = band.start if band.starts else max(band.start, min(self.settings.look_ahead, band.end))
        bearing = band.toward(aim)[0]
        self._command = command = phrases.command(bearing, self._command)
        goes_on = name != "crossing" and not (band.ends and band.end < self.settings.look_ahead)
        state = CLEAR if band.underfoot and command == "straight" and goes_on else CAUTION
        say = self._phrases.due("steer", command, time, command.capitalize())
        details = {"command": command, "follows": name, "on_it": band.underfoot, **_figures(band)}
        return Event("steer", state, bearing, band.end, say, 0, details)

    def _landmark(self, kind: str, name: str, band: Band, along: float, time: float) -> Event:
        bearing, distance = band.toward(along)
        words = f"{name}, {clock(bearing)} o'clock, {'about ' * self._rough}{phrases.metres(distance)}"
        details = {**_figures(band), "turns": band.turns} if kind == "end" else _figures(band)
        return Event(kind, CAUTION, bearing, distance, self._phrases.due(kind, name, time, words), 1, details)


def _figures(band: Band) -> Dict[str, float]:
    return {"offset": band.offset, "heading": math.degrees(band.heading), "width": band.width}
