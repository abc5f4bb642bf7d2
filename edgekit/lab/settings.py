"""What a measurement is asked to do."""

import math
from dataclasses import dataclass

from edgekit.runtime.errors import InputError


@dataclass(frozen=True)
class Settings:
    duration: float
    repeat: int
    period: float
    rate: float | None
    streams: int | None
    threads: int | None
    timeout: float
    min_fps: float | None
    max_watts: float | None
    max_drop: float | None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = {"period": 0.001, "timeout": 1, "max_drop": 0, "min_fps": 0}.get(name)
            if value is not None and not (
                math.isfinite(value) and (value > 0 if least is None else value >= least)
            ):
                limit = "above 0" if least is None else f"at least {least:g}"
                raise InputError(f"--{name.replace('_', '-')} must be {limit}, not {value:g}.")

    @property
    def warm_up_limit(self) -> float:
        return min(max(self.duration, 0.5), 30.0)

    @property
    def idle_seconds(self) -> float:
        return min(max(self.duration / 2, 10 * self.period), 10.0)
