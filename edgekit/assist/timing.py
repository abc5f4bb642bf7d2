"""An aid under `edgekit bench`: the board's timing loops, with the aid in place of a model."""

import itertools
import json
import time
from typing import Any, Callable, Dict, List, Sequence, Tuple

from edgekit.assist.aid import Aid
from edgekit.assist.observation import Camera, Observation, Scan
from edgekit.assist.signals import RATE
from edgekit.runtime.board.timing import Loop
from edgekit.runtime.bundle import Tensors

# A few frames go round and round, which is no fault of a camera's.
LOOPED = {"frozen_after": 1e9}


def to_wire(observation: Observation) -> Tuple[List[Any], Tensors]:
    """The camera, which is plain JSON, and the arrays."""
    parts = {**observation._asdict(), **(observation.scan._asdict() if observation.scan else {})}
    names = ("image", "depth", "points", "laser", *Scan._fields)
    return list(observation.camera), {name: parts[name] for name in names if parts.get(name) is not None}


def from_wire(camera: Sequence[Any], arrays: Tensors) -> Observation:
    scan = Scan(arrays["angles"], arrays["ranges"]) if "ranges" in arrays else None
    lens = Camera((camera[0][0], camera[0][1]), *camera[1:])
    return Observation(
        0.0, arrays["image"], lens, arrays.get("depth"), scan, arrays.get("points"), arrays.get("laser")
    )


class AidStream(Loop):
    """Plays the observations forward and back, so that a tracker meets no jump. One lasts a whole run."""

    def __init__(
        self, aid: Aid, inputs: Sequence[Observation], rate: float, send: Callable[..., None]
    ) -> None:
        super().__init__(0, self._send_with_stages)
        self._aid, self._rate, self._send = aid, rate, send
        self._inputs = enumerate(itertools.cycle([*inputs, *inputs[-2:0:-1]]))
        self._stages: List[Dict[str, float]] = []
        self._unknown: List[str] = []

    def process(self) -> List[float]:
        aid, (number, observation) = self._aid, next(self._inputs)
        start = time.monotonic()
        events = aid.step(observation._replace(time=number / self._rate))
        with aid.stage("events"):
            json.dumps([event.to_json() for event in events])
        with aid.stage("sound"):
            aid.sound(round(RATE / self._rate))
        self._stages.append(aid.times)
        self._unknown += [aid.unknown] if aid.unknown else []
        return [start] * 4 + [time.monotonic()]

    def _send_with_stages(self, rows: bytes) -> None:
        self._send("frames", rows, stages=self._stages, unknown=self._unknown)
        self._stages, self._unknown = [], []
