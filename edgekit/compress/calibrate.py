"""One streaming pass over the samples that keeps a small sketch of every channel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from edgekit.compress.feeds import Feeds
from edgekit.data.threads import each_ahead
from edgekit.graph.edit import Builder, fresh_name
from edgekit.graph.nodes import name_of, shape_of, size_of
from edgekit.graph.session import Excerpt, Feed, Session
from edgekit.progress import track
from edgekit.runtime.errors import InputError

EXTREMES = 8  # samples whose extremes a channel keeps
ROWS = 256
_THIN = 128  # a value with fewer channels gets more rows, to as many elements


@dataclass(frozen=True)
class Sketch:
    """What calibration saw of one value. Each array has a column per channel, so that it can be rescaled."""

    highs: np.ndarray  # the largest per-sample maxima
    lows: np.ndarray  # the smallest per-sample minima
    rows: np.ndarray  # elements drawn at random
    seen: int  # elements per channel, over all samples
    area: int  # elements per channel in one sample

    @property
    def magnitude(self) -> np.ndarray:
        return np.asarray(np.maximum(self.highs.max(axis=0), -self.lows.min(axis=0)))

    @property
    def variance(self) -> np.ndarray:
        return np.asarray(self.rows.var(axis=0), np.float64)

    def scaled(self, factor: np.ndarray) -> Sketch:
        if (factor == 1).all():
            return self
        factor = factor.astype(np.float32)
        return replace(self, highs=self.highs * factor, lows=self.lows * factor, rows=self.rows * factor)

    def clipped(self, low: float, high: float) -> Sketch:
        if (low, high) == (-np.inf, np.inf):
            return self
        highs, lows, rows = (array.clip(low, high) for array in (self.highs, self.lows, self.rows))
        return replace(self, highs=highs, lows=lows, rows=rows)

    @staticmethod
    def of(array: np.ndarray, channels: int = 1) -> Sketch:
        """The sketch of channels that each hold the same known numbers."""
        rows = array.astype(np.float32).reshape(-1, 1).repeat(channels, axis=1)
        return Sketch(rows.max(axis=0, keepdims=True), rows.min(axis=0, keepdims=True), rows, len(rows), 1)


def channels_of(value: ir.Value) -> int:
    return shape_of(value)[1] if len(shape_of(value)) > 1 else 1


def calibrate(model: ir.Model, names: Sequence[str], feeds: Feeds, *, rows: int = ROWS) -> list[Sketch]:
    """Sketch the named values, with about `rows` rows each. Memory does not grow with the feeds."""
    if not names:
        return []
    count = len(feeds)
    probe = _Probe(model, names, count, rows)
    highs = lows = np.empty((0, sum(probe.channels)), np.float32)
    drawn = np.empty((-(-count // probe.stride), np.dot(probe.channels, probe.draws)), np.float32)
    for index, (high, low, some) in enumerate(
        track(each_ahead(probe.run, enumerate(feeds)), "Calibrating", count)
    ):
        probe.refuse_non_finite(high + low)
        highs, lows = np.vstack([highs, high]), np.vstack([lows, low])
        if len(highs) == 4 * EXTREMES or index == count - 1:
            highs, lows = np.sort(highs, axis=0)[-EXTREMES:], np.sort(lows, axis=0)[:EXTREMES]
        if index % probe.stride == 0:
            drawn[index // probe.stride] = some
    return probe.sketches(highs, lows, drawn)


class _Probe:
    """The model with reductions added, so that ONNX Runtime hands back one vector and no feature map."""

    def __init__(self, model: ir.Model, names: Sequence[str], count: int, rows: int) -> None:
        model = model.clone()
        graph = model.graph
        known = ir.convenience.create_value_mapping(graph)
        self.values = [known[name] for name in names]
        self.count, self.stride = count, -(-count // min(rows, ROWS))
        self.channels = [channels_of(value) for value in self.values]
        self.areas = [size_of(value) // channels_of(value) for value in self.values]
        kept = -(-count // self.stride)
        self.draws = [
            min(area, -(-max(rows, rows * _THIN // channels) // kept))
            for area, channels in zip(self.areas, self.channels, strict=True)
        ]
        self.places: dict[tuple[int, int], ir.Value] = {}
        # ONNX Runtime works back from the output, always to the latest node first. Listed last to first and
        # joined once, each value is measured as soon as it exists, while it is in the cache, and then freed.
        build = Builder(graph[-1], after=True)
        items = list(zip(self.values, self.areas, self.draws, strict=True))
        parts = [self._measure(build, *item) for item in reversed(items)][::-1]
        joined = build.op("Concat", *(part for column in zip(*parts, strict=True) for part in column), axis=0)
        self.session = Session(Excerpt(list(graph), [joined]), threads=1)

    def _measure(self, build: Builder, value: ir.Value, area: int, draws: int) -> tuple[ir.Value, ...]:
        shape = shape_of(value)
        if len(shape) > 1 and shape[0] > 1:
            value = build.op("Transpose", value, perm=[1, 0, *range(2, len(shape))])
        table = build.op("Reshape", value, [-1, area])
        if (area, draws) not in self.places:
            self.places[area, draws] = ir.val(fresh_name(build.graph, "places"), ir.DataType.INT64, [draws])
        rows = build.op("Reshape", build.op("Gather", table, self.places[area, draws], axis=1), [-1])
        return build.reduce("ReduceMax", table, [1]), build.reduce("ReduceMin", table, [1]), rows

    def run(self, item: tuple[int, Feed]) -> list[np.ndarray]:
        index, feed = item
        random = np.random.default_rng(index)
        places = {
            name_of(value): random.choice(area, draws, replace=False)
            for (area, draws), value in self.places.items()
        }
        return np.split(self.session({**feed, **places})[0], [sum(self.channels), 2 * sum(self.channels)])

    def refuse_non_finite(self, per_channel: np.ndarray) -> None:
        if not (finite := np.isfinite(per_channel)).all():
            value = self.values[int(np.searchsorted(np.cumsum(self.channels), finite.argmin(), side="right"))]
            raise InputError(
                f"Tensor '{value.name}' is NaN or infinite on the calibration data, before any compression. "
                "Check the pre-processing under [input]."
            )

    def sketches(self, highs: np.ndarray, lows: np.ndarray, drawn: np.ndarray) -> list[Sketch]:
        sketches, column, start = [], 0, 0
        for channels, area, draws in zip(self.channels, self.areas, self.draws, strict=True):
            rows = drawn[:, start : start + channels * draws].reshape(-1, channels, draws).swapaxes(1, 2)
            own = slice(column, column + channels)
            sketches.append(
                Sketch(highs[:, own], lows[:, own], rows.reshape(-1, channels), area * self.count, area)
            )
            column, start = column + channels, start + channels * draws
        return sketches
