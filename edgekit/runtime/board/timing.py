"""The timing loops. They only record times; the host works out the figures."""

import array
import itertools
import math
import statistics
import threading
import time
from typing import Any, Callable, Iterator, List, Sequence

from edgekit.runtime.model import Model

# A frame's record: its stream, when it was there to be processed, and the clock around each stage.
COLUMNS = ("stream", "ready", "start", "preprocessed", "inferred", "tail_done", "end")

_REPORT_EVERY_S = 0.25
_WINDOW_S, _WINDOW_FRAMES = 0.2, 3
_STEADY_WITHIN = 0.03

Report = Callable[[bytes], None]


class Stream:
    """One model that cycles through the inputs: frames, or tensors as the engine takes them."""

    def __init__(self, model: Model, inputs: Sequence[Any], number: int, report: Report) -> None:
        self._model, self._number, self._report = model, number, report
        self._reported = time.monotonic()
        self._inputs: Iterator[Any] = itertools.cycle(inputs)
        self._decodes = bool(model.bundle.manifest["processing"]["task"])
        self._rows = array.array("d")

    def step(self, ready: float = 0.0) -> float:
        """Process one frame, and return when it was done."""
        model, clock, item = self._model, time.monotonic, next(self._inputs)
        start = clock()
        feeds, placement = (item, None) if isinstance(item, dict) else model.preprocess(item)
        preprocessed = clock()
        outputs = model.engine.run(feeds)
        inferred = clock()
        outputs = model.tail(outputs)
        tail_done = clock()
        if self._decodes:
            model.postprocess(outputs, placement)
        end = clock()
        self._rows.fromlist([self._number, ready or start, start, preprocessed, inferred, tail_done, end])
        if end - self._reported > _REPORT_EVERY_S:
            self.flush()
        return end

    def flush(self) -> None:
        """Report the records so far, as float64 rows of `COLUMNS`."""
        self._report(self._rows.tobytes())
        del self._rows[:]
        self._reported = time.monotonic()


def warm_up(stream: Stream, limit: float) -> bool:
    """Run until three windows in a row have the same median latency, or for `limit` seconds."""
    give_up = time.monotonic() + limit
    medians: List[float] = []
    while True:
        times = [time.monotonic()]
        while len(times) <= _WINDOW_FRAMES or times[-1] - times[0] < _WINDOW_S:
            times.append(stream.step())
        stream.flush()
        medians = [*medians[-2:], statistics.median(b - a for a, b in zip(times, times[1:]))]
        if len(medians) == 3 and max(medians) <= min(medians) * (1 + _STEADY_WITHIN):
            return True
        if times[-1] > give_up:
            return False


def back_to_back(stream: Stream, seconds: float) -> None:
    stop = time.monotonic() + seconds
    while stream.step() < stop:
        pass
    stream.flush()


def pipelined(streams: Sequence[Stream], seconds: float) -> None:
    """Each stream in a thread of its own, so that one frame's processing overlaps another's inference."""
    failures: List[BaseException] = []

    def work(stream: Stream) -> None:
        try:
            back_to_back(stream, seconds)
        except BaseException as error:
            failures.append(error)
        finished.release()

    finished = threading.Semaphore(0)
    for stream in streams:
        threading.Thread(target=work, args=(stream,), daemon=True).start()
    for _ in streams:
        finished.acquire()
        if failures:
            raise failures[0]


def at_camera_rate(stream: Stream, seconds: float, rate: float) -> int:
    """Frames arrive on a fixed grid, and a late model takes the newest. Returns how many arrived."""
    start = time.monotonic()
    offered, index = max(1, round(seconds * rate)), 0
    while index < offered:
        due = start + index / rate
        time.sleep(max(0.0, due - time.monotonic()))
        now = stream.step(due)
        index = max(index + 1, math.floor((now - start) * rate))
    time.sleep(
        max(0.0, start + offered / rate - time.monotonic())
    )  # the last frame's rest counts in the power
    stream.flush()
    return offered
