"""What differs when `edgekit bench` times a navigation aid, and not a model."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgekit.assist.catalog import aid_class
from edgekit.assist.observation import Observation
from edgekit.assist.sources import Recording
from edgekit.assist.timing import to_wire
from edgekit.lab.figures import Figures, frames_of
from edgekit.lab.link import LOADING_PATIENCE_S, Link
from edgekit.lab.recording import Phase
from edgekit.runtime.board.wire import pack
from edgekit.runtime.bundle import Bundle
from edgekit.runtime.errors import InputError

WORKER = "edgekit.assist.worker"

_FRAMES = 24  # which a board holds in memory


@dataclass(frozen=True)
class AidJob:
    name: str
    settings: dict[str, Any]
    roles: dict[str, Any]
    observations: list[Observation]
    rate: float
    description: str

    def start_on(self, link: Link) -> None:
        """Its bundles are loaded by now."""
        for camera, arrays in map(to_wire, self.observations):
            link.request("observation", pack(arrays), camera=camera)
        link.request("aid", patience=LOADING_PATIENCE_S, rate=self.rate, **self.to_json())

    def to_json(self) -> Figures:
        return {"name": self.name, "settings": self.settings, "roles": self.roles}


def aid_job(
    name: str,
    bundles: Sequence[Bundle],
    source: str | Path | None,
    settings: Mapping[str, Any] | None,
    roles: Mapping[str, Any] | None,
    calibration: str | Path | None,
    camera: Mapping[str, Any] | None,
) -> AidJob:
    aid_class(name).tasks_of(bundles)
    if source is None:
        raise InputError("An aid's time depends on what it sees. Give --input a recording to time it on.")
    recording = Recording(source, calibration, camera)
    readable = (observation for observation in recording if observation.image is not None)
    observations = list(itertools.islice(readable, _FRAMES))
    height, width = observations[0].camera.size
    description = f"{len(observations)} frames of {recording.where} ({width}x{height})"
    return AidJob(name, dict(settings or {}), dict(roles or {}), observations, recording.rate, description)


def answered_gate(phases: Sequence[Phase]) -> Figures:
    """An aid that cannot tell skips most of its work, so its speed would flatter it."""
    reasons, frames = Counter(reason for phase in phases for reason in phase.unknown), frames_of(phases)
    why = f" ({', '.join(reasons)})" * bool(reasons)
    detail = f"{reasons.total()} of {frames} timed frames were unknown{why}"
    return {"name": "answered", "passed": reasons.total() <= frames / 4, "detail": detail}
