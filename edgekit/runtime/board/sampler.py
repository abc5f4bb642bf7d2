"""Calling a function at a fixed period, in a thread."""

import math
import threading
import time
from typing import Callable, List, Optional

from edgekit.runtime.board.sensors import Sensor

# A sensor may fail now and then. One that gives nothing for this long has failed for good.
SENSOR_PATIENCE_S = 2.0


class Ticker:
    """Calls `tick` at start + n * period. A late call delays no later one; missed ones are skipped."""

    def __init__(self, period: float, tick: Callable[[], None]) -> None:
        self._period, self._tick = period, tick
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._loop, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(SENSOR_PATIENCE_S)

    def _loop(self) -> None:
        start, count = time.monotonic(), 0
        while not self._stopped.wait(start + count * self._period - time.monotonic()):
            self._tick()
            count = max(count + 1, math.floor((time.monotonic() - start) / self._period + 0.5))


class PowerSampler:
    """Collects rows of [time, watts of each rail]. The time is the middle of the sweep over the rails."""

    def __init__(self, sensor: Sensor, period: float) -> None:
        self._sensor = sensor
        self._patience = SENSOR_PATIENCE_S + period
        self._rows: List[List[float]] = []
        self._last_reading = time.monotonic()
        self._cause = "it does not answer"
        self._ticker = Ticker(period, self._sample)

    def take(self) -> List[List[float]]:
        """The rows since the last call."""
        rows = self._rows[:]
        del self._rows[: len(rows)]
        return rows

    def failure(self) -> Optional[str]:
        if time.monotonic() - self._last_reading < self._patience:
            return None
        return (
            f"The {self._sensor.name} power sensor gave no reading for {SENSOR_PATIENCE_S:g} s: {self._cause}"
        )

    def stop(self) -> None:
        self._ticker.stop()

    def _sample(self) -> None:
        before = time.monotonic()
        try:
            watts = self._sensor.read()
        except (OSError, ValueError) as error:
            self._cause = str(error)
            return
        self._last_reading = time.monotonic()
        self._rows.append([(before + self._last_reading) / 2, *watts])
