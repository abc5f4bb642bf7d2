"""The frame loop. It takes every frame of a recording, and a live source's newest, under a watchdog."""

import collections
import contextlib
import itertools
import math
import threading
import time
from typing import Callable, Dict, Iterable, Iterator, List, Optional, Tuple

from edgekit.assist.aid import Aid
from edgekit.assist.events import CLEAR, UNKNOWN, Event
from edgekit.assist.observation import Observation
from edgekit.assist.outputs import Outputs
from edgekit.runtime.errors import InputError

_TICK_S = 0.02
_SOUND_AHEAD_S, _SOUND_BEHIND_S = 0.06, 0.25
_FAREWELL_S = 1.2  # for which "unknown" sounds before a failure ends the run


class Loop:
    """Runs an aid once over some observations, and counts what happened."""

    def __init__(self, aid: Aid, outputs: Outputs, rate: float) -> None:
        self._aid, self._outputs, self._period = aid, outputs, 1 / rate
        self.frames = self.unknown = self.dropped = 0
        self.seconds: Dict[str, float] = collections.defaultdict(float)  # by stage, over all frames
        self._began = self._answered = 0.0  # on this machine's clock
        self._busy = False

    def replay(self, observations: Iterable[Observation]) -> None:
        """Every frame, as fast as it goes. A gap in the times is a stall, as it was when recorded."""
        start = last = math.nan
        patience = self._aid.safety.stall_after + self._period
        with self._unknown_on_failure(lambda: 0.0 if math.isnan(last) else last):
            for observation in observations:
                start = observation.time if math.isnan(start) else start
                if observation.time - last > patience:
                    self._outputs.sound_until(last + patience - start, start)
                    self._outputs.events([self._aid.cannot_tell("camera stalled", last + patience)])
                last = observation.time
                self._outputs.sound_until(last - start, start)
                self._publish(observation, self._step(observation))
        if self.frames:
            self._outputs.sound_until(last + self._period - start, start)

    def follow(self, observations: Iterable[Observation], frames: Optional[int] = None) -> None:
        """The newest frame each time, with sound in real time. It may block or fail; the user hears of it."""
        newest = _Newest(observations)
        self._began = self._answered = time.monotonic()
        watchdog, sound = _Repeating(lambda: self._watch(newest)), _Repeating(lambda: self._play(newest))
        try:
            with watchdog, sound, self._unknown_on_failure(newest.now, _FAREWELL_S):
                for observation, arrived in itertools.islice(newest, frames):
                    self._busy = True
                    events = self._fresh(self._step(observation), observation, arrived)
                    self._answered = time.monotonic()
                    self._publish(observation, events)
                    self._busy = False
                    watchdog.check()
                    sound.check()
        finally:
            self.dropped = newest.dropped
            newest.close()

    def _step(self, observation: Observation) -> List[Event]:
        if observation.image is None:
            return [self._aid.cannot_tell("unreadable frame", observation.time, observation.frame)]
        events = self._aid.step(observation)
        for stage, seconds in self._aid.times.items():
            self.seconds[stage] += seconds
        return events

    def _fresh(self, events: List[Event], observation: Observation, arrived: float) -> List[Event]:
        """A late warning is still a warning, but a late "clear" is no longer true."""
        if time.monotonic() - arrived <= self._aid.safety.stall_after or self._aid.unknown:
            return events
        late = self._aid.cannot_tell("too slow", observation.time, observation.frame)
        return [*(event for event in events if event.state != CLEAR), late]

    def _publish(self, observation: Observation, events: List[Event]) -> None:
        self.frames += 1
        self.unknown += any(event.state == UNKNOWN for event in events)
        self._outputs.events(events)
        self._outputs.picture(observation, events)

    def _watch(self, newest: "_Newest") -> None:
        if time.monotonic() - self._answered > self._aid.safety.stall_after:
            self._answered = time.monotonic()
            reason = "too slow" if self._busy else "camera stalled"
            self._outputs.events([self._aid.cannot_tell(reason, newest.now())])

    def _play(self, newest: "_Newest") -> None:
        elapsed = time.monotonic() - self._began
        self._outputs.skip_sound_to(elapsed - _SOUND_BEHIND_S)
        self._outputs.sound_until(elapsed + _SOUND_AHEAD_S, newest.now() - elapsed)

    @contextlib.contextmanager
    def _unknown_on_failure(self, now: Callable[[], float], linger: float = 0.0) -> Iterator[None]:
        """Whatever ends the run, the last word is not "clear"."""
        try:
            yield
        except BaseException as error:
            self._answered = math.inf
            if self.frames or not isinstance(error, InputError):
                with contextlib.suppress(Exception):  # the output may be what failed
                    self._outputs.events([self._aid.cannot_tell("stopped", now())])
                    time.sleep(linger if isinstance(error, Exception) else 0)
            raise


class _Newest:
    """Reads in a thread of its own, and keeps only the last observation and when it arrived."""

    def __init__(self, observations: Iterable[Observation]) -> None:
        self.dropped = 0
        self._changed = threading.Condition()
        self._held: Optional[Tuple[Observation, float]] = None
        self._ended = self._closed = False
        self._failure: Optional[Exception] = None
        self._lead = -time.monotonic()  # of the observations' clock over this machine's
        self._thread = threading.Thread(target=self._read, args=(observations,), daemon=True)
        self._thread.start()

    def now(self) -> float:
        return time.monotonic() + self._lead

    def __iter__(self) -> Iterator[Tuple[Observation, float]]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._held or self._ended)
                held, self._held = self._held, None
            if held is None:
                break
            yield held
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """A read that blocks for ever is left behind."""
        self._closed = True
        self._thread.join(0.5)

    def _read(self, observations: Iterable[Observation]) -> None:
        try:
            for observation in observations:
                if self._closed:
                    break
                with self._changed:
                    self.dropped += self._held is not None
                    self._held = observation, time.monotonic()
                    self._lead = observation.time - self._held[1]
                    self._changed.notify()
        except Exception as error:
            self._failure = error
        with self._changed:
            self._ended = True
            self._changed.notify()


class _Repeating:
    """Calls a function every tick, in a thread. `check` raises what it raised."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._failure: Optional[Exception] = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._repeat, args=(function,), daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(1.0)

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def _repeat(self, function: Callable[[], None]) -> None:
        try:
            while not self._stop.wait(_TICK_S):
                function()
        except Exception as error:
            self._failure = error


def paced(observations: Iterable[Observation]) -> Iterator[Observation]:
    """A recording's observations, each at its own time, as a camera would give them."""
    zero = None
    for observation in observations:
        zero = time.monotonic() - observation.time if zero is None else zero
        time.sleep(max(0.0, zero + observation.time - time.monotonic()))
        yield observation
