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


class Loop:
    """Something that processes frames, and the records of when it did."""

    def __init__(self, number: int, report: Report) -> None:
        self._number, self._report = number, report
        self._reported = time.monotonic()
        self._rows = array.array("d")

    def process(self) -> List[float]:
        """Process one frame, and return its `COLUMNS` from "start" on."""
        raise NotImplementedError

    def step(self, ready: float = 0.0) -> float:
        """Process one frame, and return when it was done."""
        times = self.process()
        self._rows.fromlist([self._number, ready or times[0], *times])
        if times[-1] - self._reported > _REPORT_EVERY_S:
            self.flush()
        return times[-1]

    def flush(self) -> None:
        """Report the records so far, as float64 rows of `COLUMNS`."""
        self._report(self._rows.tobytes())
        del self._rows[:]
        self._reported = time.monotonic()


class Stream(Loop):
    """One model that cycles through the inputs: frames, or tensors as the engine takes them."""

    def __init__(self, model: Model, inputs: Sequence[Any], number: int, report: Report) -> None:
        super().__init__(number, report)
        self._model = model
        self._inputs: Iterator[Any] = itertools.cycle(inputs)
        self._decodes = bool(model.bundle.manifest["processing"]["task"])

    def process(self) -> List[float]:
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
        return [start, preprocessed, inferred, tail_done, clock()]


def warm_up(stream: Loop, limit: float) -> bool:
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


def back_to_back(stream: Loop, seconds: float) -> None:
    stop = time.monotonic() + seconds
    while stream.step() < stop:
        pass
    stream.flush()


def pipelined(streams: Sequence[Loop], seconds: float) -> None:
    """Each stream in a thread of its own, so that one frame's processing overlaps another's inference."""
    failures: List[BaseException] = []

    def work(stream: Loop) -> None:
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


def at_camera_rate(stream: Loop, seconds: float, rate: float) -> int:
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
