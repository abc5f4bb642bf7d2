"""Where an aid's results go: JSON Lines, sound, speech and annotated frames."""

import collections
import contextlib
import functools
import json
import logging
import os
import shutil
import sys
import threading
import wave
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, Deque, List, NamedTuple, Optional, Sequence, Union

import cv2
import numpy as np

from edgekit.assist import speech
from edgekit.assist.aid import Aid
from edgekit.assist.events import CLEAR, COLOURS, STATES, UNKNOWN, Event
from edgekit.assist.observation import Observation
from edgekit.assist.signals import RATE
from edgekit.runtime import overlay
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import PathLike

log = logging.getLogger(__name__)

STDOUT = "-"

_BLOCK = RATE // 10
_FULLEST_WAV = 2**30 - 2 * _BLOCK  # samples
_VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv")
_FRAME_NAME = ".annotated.jpg"
_FRAMES_WAITING = 4
_CAPTION_S = 2.0


class Destinations(NamedTuple):
    events: Optional[PathLike] = None  # a file, or "-" for stdout
    sound: Optional[PathLike] = None  # a .wav file; or "-", a pipe or a .raw file for 16-bit samples
    video: Optional[PathLike] = None  # a video file, or a folder for one JPEG a frame
    speak: bool = False
    on_event: Optional[Callable[[Event], None]] = None

    def check(self, inputs: Sequence[Any]) -> None:
        """Refuse, before anything is written, what cannot be written or would replace another's file."""
        given = {f"--{key}": str(getattr(self, key)) for key in self._fields[:3] if getattr(self, key)}
        if len({os.path.realpath(name) for name in given.values()}) < len(given):
            raise InputError(f"{' and '.join(given)} each need a place of their own.")
        for option, name in given.items():
            if name != STDOUT or option == "--video":
                _check_path(option, Path(name), [Path(str(each)) for each in inputs if each])


def _check_path(option: str, path: Path, inputs: List[Path]) -> None:
    real, ending = Path(os.path.realpath(str(path))), path.suffix.lower()
    folder = option == "--video" and (not ending or path.is_dir())
    for source in (Path(os.path.realpath(str(each))) for each in inputs):
        if source == real or (folder and source in real.parents):
            raise InputError(f"{option} {path} would write into the input. Choose another place.")
    endings = {"--events": (".jsonl", ".ndjson", ".json", ".log"), "--sound": (".wav", ".raw", ".pcm")}
    allowed = endings.get(option, _VIDEOS)
    special = path.exists() and not (path.is_file() or path.is_dir()) and option != "--video"
    if not (folder or special or ending in allowed) or str(path) == STDOUT:
        raise InputError(f"{option} {path} should end in {', '.join(allowed[:-1])} or {allowed[-1]}.")
    nearest = next(place for place in (path, *real.parents) if place.exists())
    if not os.access(str(nearest), os.W_OK) or nearest.is_dir() != (folder or nearest != path):
        raise InputError(f"{option} {path} cannot be written. Choose another place.")


class Outputs:
    """`events` may be called from any thread; `sound_until` and `picture` each from one."""

    def __init__(self, aid: Aid, to: Destinations, rate: float, live: bool) -> None:
        self._aid, self._on_event, self._lock = aid, to.on_event, threading.Lock()
        self._samples = 0
        self._speech: Union[speech.Aloud, speech.Mixed, None] = None
        with contextlib.ExitStack() as cleanup:
            self._lines = _writer(to.events, cleanup) if to.events else None
            self._play = _writer(to.sound, cleanup) if to.sound else None
            self._video = _Video(Path(to.video), rate, live, cleanup) if to.video else None
            if to.speak and shutil.which(speech.PROGRAM):
                self._speech = speech.Mixed(wait=not live) if to.sound else speech.Aloud()
                cleanup.callback(self._speech.close, 2.0)
            elif to.speak:
                log.warning("%s is not installed, so nothing is spoken.", speech.PROGRAM)
            self.close = cleanup.pop_all().close

    def events(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.say and self._speech:
                self._speech.add(event)
        with self._lock:
            if self._lines and events:
                self._lines("".join(json.dumps(event.to_json()) + "\n" for event in events).encode())
            if self._on_event:
                for event in events:
                    self._on_event(event)

    def sound_until(self, seconds: float, start: float) -> None:
        """Write the sound up to `seconds` after the first observation, whose time was `start`."""
        if isinstance(self._speech, speech.Aloud):
            self._speech.tick(start + seconds)
        while self._play and self._samples < round(seconds * RATE):
            block = self._aid.sound(min(_BLOCK, round(seconds * RATE) - self._samples))
            if isinstance(self._speech, speech.Mixed):
                block = self._speech.over(block, start + self._samples / RATE)
            self._samples += len(block)
            self._play((np.clip(block, -1, 1) * 32767).astype("<i2").tobytes())

    def skip_sound_to(self, seconds: float) -> None:
        """Sound that a stuck player did not take in time is left out, so that it never lags."""
        self._samples = max(self._samples, round(seconds * RATE))

    def picture(self, observation: Observation, events: Sequence[Event]) -> None:
        if self._video:
            image, size = observation.image, observation.camera.size
            picture = np.zeros((*size, 3), np.uint8) if image is None else self._aid.draw(image)
            self._video.add(picture, observation, events)


def _writer(where: PathLike, cleanup: contextlib.ExitStack) -> Callable[[bytes], None]:
    """Opens the file with its first content, so that an aid that refuses its first frame replaces nothing."""
    path, opened = Path(where), cleanup.enter_context(contextlib.ExitStack())

    @functools.lru_cache(maxsize=None)
    def file() -> Any:
        if str(where) == STDOUT:
            return sys.stdout.buffer
        path.parent.mkdir(parents=True, exist_ok=True)
        stream = opened.enter_context(path.open("wb"))
        if path.suffix.lower() != ".wav":
            return stream
        wav = opened.enter_context(wave.Wave_write(stream))
        wav.setparams((2, 2, RATE, 0, "NONE", ""))
        return wav

    def write(content: bytes) -> None:
        if not isinstance(file(), wave.Wave_write):
            file().write(content)
            file().flush()
        elif file().tell() < _FULLEST_WAV:  # a full file, after nearly seven hours, must not end the guidance
            file().writeframes(content)

    return write


class _Video:
    """Encodes in a thread. A frame stays on screen until the next, so the video keeps time with the sound."""

    def __init__(self, path: Path, rate: float, live: bool, cleanup: contextlib.ExitStack) -> None:
        self._path, self._rate, self._live = path, rate, live
        self._stills = not path.suffix or path.is_dir()
        self._writer: Any = None
        self._last: np.ndarray = np.zeros(0, np.uint8)
        self._start, self._written = 0.0, 0
        self._state, self._said = UNKNOWN, Event("", CLEAR)
        self._thread = ThreadPoolExecutor(1)
        self._waiting: Deque[Future[None]] = collections.deque()
        cleanup.callback(self._close)

    def add(self, picture: np.ndarray, observation: Observation, events: Sequence[Event]) -> None:
        self._caption(picture, observation.time, events)
        while self._waiting and self._waiting[0].done():
            self._waiting.popleft().result()
        if len(self._waiting) >= _FRAMES_WAITING:
            if self._live:
                return
            self._waiting.popleft().result()
        self._waiting.append(self._thread.submit(self._write, picture, observation))

    def _caption(self, picture: np.ndarray, now: float, events: Sequence[Event]) -> None:
        if events:
            self._state = max((event.state for event in events), key=STATES.index)
        spoken = [event for event in events if event.say]
        self._said = max(spoken, key=lambda e: (STATES.index(e.state), e.priority), default=self._said)
        words = (
            self._said.say
            if now - self._said.time <= _CAPTION_S and self._said.state == self._state
            else None
        )
        reasons = [(event.details or {}).get("reason") for event in events if event.state == UNKNOWN]
        text = "  ".join(
            filter(None, [f"{now:.1f} s", self._state.upper(), reasons[0] if reasons else words])
        )
        overlay.label(picture, text, (0, picture.shape[0]), COLOURS[self._state])

    def _write(self, picture: np.ndarray, observation: Observation) -> None:
        if not self._written:
            (self._path if self._stills else self._path.parent).mkdir(parents=True, exist_ok=True)
        if self._stills:
            number = self._written if observation.frame is None else observation.frame
            (self._path / f"{number:06}{_FRAME_NAME}").write_bytes(cv2.imencode(".jpg", picture)[1].tobytes())
            self._written += 1
            return
        if self._writer is None:
            self._writer = overlay.open_video(self._path, self._rate, picture)
            self._start, self._last = observation.time, picture
        due = round((observation.time - self._start) * self._rate)
        while self._written <= due:
            if self._written == due:
                self._last = cv2.resize(picture, self._last.shape[1::-1])
            self._writer.write(self._last)
            self._written += 1

    def _close(self) -> None:
        self._thread.shutdown()
        if self._writer is not None:
            self._writer.release()
        for future in self._waiting:
            future.result()
