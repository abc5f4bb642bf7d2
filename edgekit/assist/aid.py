"""The base of every aid: observations in, events out, and "unknown" whenever it cannot tell."""

import contextlib
import logging
import math
import time
from typing import Any, Dict, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Tuple

import cv2
import numpy as np

from edgekit.assist import guard
from edgekit.assist.events import UNKNOWN, Event, Unknown
from edgekit.assist.observation import Observation
from edgekit.assist.roles import Roles
from edgekit.assist.settings import Limits, changed
from edgekit.assist.signals import Beeps, UnknownSignal
from edgekit.runtime.bundle import Bundle
from edgekit.runtime.errors import InputError
from edgekit.runtime.model import Model
from edgekit.runtime.preprocess import Placement

log = logging.getLogger(__name__)

_REMIND_EVERY_S = 10.0
_AGAIN_AFTER_S = 3.0  # a sensor that comes and goes must not fill the ear with words


class Need(NamedTuple):
    """A bundle that an aid runs. Bundles are told apart by their task, so users give them in any order."""

    task: str  # as in edgekit.toml
    required: bool = True
    frames: bool = True  # it reads frames, not ready tensors
    note: str = ""  # where its task alone does not tell a user what to give

    def words(self) -> str:
        note = f" ({self.note})" if self.note else ""
        return f"{'a' if self.required else 'an optional'} {self.task} bundle{note}"


class NoSettings(NamedTuple):
    pass


class Aid:
    """A subclass sets the attributes below and writes `setup` and `process`.

        aid = Obstacles([Model("build/yolox-cpu")], settings={"danger": 1.0})
        events = aid.step(observation)

    Predictions may be fed in under their task's name, and then no bundle is needed:

        aid = Obstacles(classes=["person", "car"])
        events = aid.step(observation, detect=Detections(boxes, scores, classes))
    """

    name = ""
    needs: Tuple[Need, ...] = ()  # the roles are those of the first one's classes
    sensors: Tuple[str, ...] = ()  # of "depth", "scan" and "points": without any of them, all is unknown
    optional_sensors: Tuple[str, ...] = ()  # needed only from when the source has first given one
    settings: Any = NoSettings()  # a NamedTuple of defaults: float, int, bool, str, or None for a number
    limits: Limits = {}  # a number with none is at least 0

    def __init__(
        self,
        models: Sequence[Model] = (),
        settings: Optional[Mapping[str, Any]] = None,
        classes: Optional[Sequence[str]] = None,
        roles: Optional[Mapping[str, Any]] = None,
    ) -> None:
        limits = {**guard.LIMITS, **self.limits}
        self.settings, self.safety = changed([self.settings, guard.Safety()], settings or {}, limits)
        self.models = dict(zip(self.tasks_of([model.bundle for model in models], complete=False), models))
        self.roles = self._roles(classes, roles or {})
        self.times: Dict[str, float] = {}  # the last step's seconds, by stage
        self.unknown: Optional[str] = "starting"  # why the aid cannot tell at present
        self._guard, self._signal, self._beeps = guard.Guard(self.safety), UnknownSignal(), Beeps()
        self._fed: Dict[str, Any] = {}
        self._inner = 0.0
        # When "unknown" was last spoken, and how long until it is again.
        self._told, self._pause = -math.inf, 0.0
        self._failure = ""
        self.setup()

    # What a subclass writes.

    def setup(self) -> None:
        """Check the settings, roles and models (raise InputError), and make the aid's state."""

    def process(self, observation: Observation) -> List[Event]:
        """The events for an observation that passed the safety checks. Raise Unknown where it cannot tell."""
        raise NotImplementedError

    def forget(self) -> None:
        """Called when the aid comes back from "unknown": drop what is stale, and announce afresh."""

    def annotate(self, picture: np.ndarray) -> None:
        """Draw the last `process` on a copy of its image."""

    def synthesize(self, count: int) -> np.ndarray:
        """The next `count` samples, float32 [count, 2] at `signals.RATE`. By default, announcements beep.

        With a live source another thread calls this, so `process` hands its result over in one assignment.
        """
        return self._beeps.render(count)

    # What a subclass calls.

    def predict(self, task: str, image: Optional[np.ndarray]) -> Any:
        """What was fed in for this task, or else the bundle's prediction.

        Boxes are in the image's pixels. A mask or depth map covers the image at the model's own resolution.
        """
        if task in self._fed:
            return self._fed[task]
        if task not in self.models or image is None:
            raise InputError(f"{self.name} needs a {task} bundle and an image, or `step(..., {task}=...)`.")
        model = self.models[task]
        with self.running(task):
            with self.stage(task + " input"):
                feeds, placement = model.preprocess(image)
            with self.stage(task + " network"):
                outputs = model.tail(model.engine.run(feeds))
            with self.stage(task + " decode"):
                # NaN decodes as "nothing there". It spreads through a network, so a sample shows it.
                if any(np.isnan(output.flat[::97]).any() for output in outputs.values()):
                    raise ArithmeticError("its output is not a number")
                return model.postprocess(outputs, placement if task == "detect" else _unscaled(placement))

    @contextlib.contextmanager
    def running(self, task: str) -> Iterator[None]:
        """Any error in the block is that task's model failing, and makes the aid's state "unknown"."""
        try:
            yield
        except Exception as error:
            self._log_once(f"{self.models[task].bundle.folder} failed: {error}")
            raise Unknown("model failed") from error

    def can_predict(self, task: str) -> bool:
        return task in self._fed or task in self.models

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Count the block's time under `name`, less that of the stages within it."""
        outer, self._inner, start = self._inner, 0.0, time.perf_counter()
        try:
            yield
        finally:
            spent = time.perf_counter() - start
            self.times[name] = self.times.get(name, 0.0) + spent - self._inner
            self._inner = outer + spent

    # What a user, the frame loop or a simulated walker calls.

    @classmethod
    def tasks_of(cls, bundles: Sequence[Bundle], complete: bool = True) -> List[str]:
        """Each bundle's task, if these are the bundles that the aid takes."""
        tasks = [bundle.manifest["processing"]["task"] for bundle in bundles]
        wanted = " and ".join(need.words() for need in cls.needs)
        takes = f"{cls.name} takes {wanted or 'no bundle'}"
        for index, (bundle, task) in enumerate(zip(bundles, tasks)):
            if task not in [need.task for need in cls.needs] or task in tasks[:index]:
                raise InputError(f"{takes}, so it cannot use {bundle.folder}, whose task is {task}.")
            reads_frames = any(need.frames for need in cls.needs if need.task == task)
            if reads_frames and not bundle.manifest["processing"]["image"]:
                raise InputError(f"{bundle.folder} cannot read frames. Set [input] and compile it again.")
        if complete and any(need.required and need.task not in tasks for need in cls.needs):
            raise InputError(f"{takes}. Make one with `edgekit compile`.")
        return tasks

    def step(self, observation: Observation, **predictions: Any) -> List[Event]:
        """One observation's events. If it cannot be trusted, one event whose state is "unknown"."""
        self.times, self._fed = {}, predictions
        with self.stage("other"):
            try:
                with self.stage("safety"):
                    observation = _with_clean_depth(observation)
                    self._guard.check(observation, self.sensors, self.optional_sensors)
                if self.unknown and self.unknown != "starting":
                    self.forget()
                events = self.process(observation)
            except Unknown as reason:
                return [self.cannot_tell(str(reason), observation.time, observation.frame)]
            self.unknown, self._pause = None, _AGAIN_AFTER_S
            for event in events:
                if event.say:
                    self._beeps.add(event)
            return [e._replace(time=observation.time, frame=observation.frame, aid=self.name) for e in events]

    def cannot_tell(self, reason: str, now: float, frame: Optional[int] = None) -> Event:
        """Enter the state "unknown", or stay in it. It is spoken at first, and then now and again."""
        self.unknown, say = reason, None
        if now - self._told >= self._pause:
            self._told, self._pause, say = now, _REMIND_EVERY_S, f"Unknown: {reason}"
        return Event("status", UNKNOWN, None, None, say, 0, {"reason": reason}, now, frame, self.name)

    def sound(self, count: int) -> np.ndarray:
        """The next `count` samples: the aid's own sound, or the buzz of "unknown" in its place."""
        return self._signal.over(self.synthesize(count), self.unknown is not None)

    def draw(self, image: np.ndarray) -> np.ndarray:
        """A copy of the last observation's image, with what the aid made of it."""
        picture = image.copy()
        if self.unknown is None:
            self.annotate(picture)
        return picture

    def _roles(self, classes: Optional[Sequence[str]], chosen: Mapping[str, Any]) -> Roles:
        model = self.models.get(self.needs[0].task) if self.needs else None
        if model is None:
            return Roles(classes or [], chosen)
        manifest = model.bundle.manifest
        count = manifest["processing"]["output"].get("class_count")
        return Roles(classes or model.classes, {**manifest.get("roles", {}), **chosen}, count)

    def _log_once(self, failure: str) -> None:
        if failure != self._failure:
            log.warning("%s", failure)
        self._failure = failure


def _unscaled(placement: Placement) -> Placement:
    """Enlarging a map to the frame's size would cost more than the rest of an aid, and add nothing."""
    height, width = round(placement.height * placement.scale_y), round(placement.width * placement.scale_x)
    return placement._replace(height=height, width=width, scale_x=1.0, scale_y=1.0)


def _with_clean_depth(observation: Observation) -> Observation:
    """NaN is nearer than nothing, so it would read as free space."""
    depth = observation.depth
    if depth is None:
        return observation
    if depth.dtype.kind != "f" or depth.ndim != 2:
        raise InputError(
            f"Depth is a float array [height, width] in metres, not {depth.dtype} {depth.shape}."
        )
    if depth.dtype == np.float32 and np.isfinite(cv2.sumElems(depth)[0]):
        return observation
    return observation._replace(depth=np.where(np.isfinite(depth), depth, 0).astype(np.float32))
