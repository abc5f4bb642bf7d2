"""Speaking events through espeak-ng. Nothing here waits for it, unless a recording's sound is written."""

import contextlib
import logging
import re
import subprocess
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import List, Optional, Tuple

import numpy as np

from edgekit.assist.events import CAUTION, DANGER, UNKNOWN, Event
from edgekit.assist.signals import RATE

PROGRAM = "espeak-ng"

_COMMAND = [PROGRAM, "-b", "1", "-s", "210", "-z", "--stdin"]
_GRAVITY = {CAUTION: 1, UNKNOWN: 2, DANGER: 2}
_STALE_S = 2.5
_PATIENCE_S = 5.0
_HEADER = 44  # bytes of a WAV file
_DUCKED = 0.35


class _Waiting:
    """What is yet to be said. The gravest goes first, and what has gone stale is never said."""

    def __init__(self) -> None:
        self._events: List[Event] = []
        self._lock = threading.Lock()
        self._speaking: Tuple[int, int] = (0, 0)

    def add(self, event: Event) -> None:
        with self._lock:
            self._events.append(event)

    def take(self, now: float, busy: bool) -> Optional[bytes]:
        """The next words. While others are spoken, only graver danger or "unknown" breaks in."""
        with self._lock:
            self._events = [event for event in self._events if now - event.time <= _STALE_S]
            best = max(self._events, key=_rank, default=None)
            if best is None or (busy and (_rank(best)[0] < 2 or _rank(best)[0] <= self._speaking[0])):
                return None
            self._events = [event for event in self._events if event is not best]
        self._speaking = _rank(best)
        # espeak-ng reads [[...]] as phonemes, and control characters as commands.
        return re.sub(r"[\x00-\x1f\[\]]", " ", best.say or "")[:300].encode("utf-8", "replace")


def _rank(event: Event) -> Tuple[int, int]:
    return _GRAVITY.get(event.state, 0), event.priority


class Aloud(_Waiting):
    """espeak-ng plays the words on the system's own audio device."""

    def __init__(self) -> None:
        super().__init__()
        self._process: Optional[subprocess.Popen[bytes]] = None

    def tick(self, now: float) -> None:
        words = self.take(now, self._process is not None and self._process.poll() is None)
        if words:
            self.close()
            self._process = subprocess.Popen(
                _COMMAND, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0
            )
            assert self._process.stdin
            with contextlib.suppress(BrokenPipeError), self._process.stdin as pipe:
                pipe.write(words)

    def close(self, patience: float = 0.0) -> None:
        if self._process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
            self._process.kill()
            self._process.wait()


class Mixed(_Waiting):
    """The words go into the aid's own sound, which is lowered under them."""

    def __init__(self, wait: bool) -> None:
        super().__init__()
        self._wait, self._thread = wait, ThreadPoolExecutor(1)
        self._coming: Optional[Future[np.ndarray]] = None
        self._playing = np.zeros(0, np.float32)
        self._gain = 1.0

    def over(self, block: np.ndarray, now: float) -> np.ndarray:
        words = self.take(now, bool(self._coming or len(self._playing)))
        if words:
            self._coming = self._thread.submit(_synthesized, words)
        if self._coming and (self._wait or self._coming.done()):
            self._playing, self._coming = self._coming.result(), None
        voice, self._playing = self._playing[: len(block)], self._playing[len(block) :]
        steps = np.arange(1, len(block) + 1) * ((-100 if len(voice) else 10) / RATE)
        gain = np.clip(self._gain + steps, _DUCKED, 1)
        self._gain = float(gain[-1])
        mixed = block * gain[:, None]
        mixed[: len(voice)] += (1 - _DUCKED) * voice[:, None]
        return np.asarray(mixed)

    def close(self, patience: float = 0.0) -> None:
        self._thread.shutdown(wait=False)


def _synthesized(words: bytes) -> np.ndarray:
    try:
        wav = subprocess.check_output([*_COMMAND, "--stdout"], input=words, timeout=_PATIENCE_S)
        samples = np.frombuffer(wav, "<i2", offset=_HEADER) / 32768
        step = int.from_bytes(wav[24:28], "little") / RATE
        return np.asarray(np.interp(np.arange(0, len(samples), step), np.arange(len(samples)), samples))
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        logging.getLogger(__name__).warning("%s failed: %s", PROGRAM, error)
        return np.zeros(0)
