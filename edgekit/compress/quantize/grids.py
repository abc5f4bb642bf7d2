"""Choosing grids: the range of an activation by its error, the scales of a weight and a bias."""

from collections.abc import Sequence

import numpy as np

from edgekit.compress.calibrate import Sketch
from edgekit.compress.plan import Grid
from edgekit.graph.layers import Layer
from edgekit.target.quantization import Quantization

SMALLEST_SCALE = 1e-12  # for tensors that are all zero; products of two still fit a float32
BIAS_ROOM = 2**30  # the other half of a 32-bit accumulator is left for the products
_BINS = 512
_NEIGHBOURS = 8  # elements that an extreme stands for, since feature maps are smooth


def clip_cost(bits: int, rules: Quantization, tokens: bool = False) -> float:
    """What an error from clipping counts for, against the same error from rounding."""
    if bits <= 4 or rules.scales == "power-of-two":  # these clip common values too
        return 1.0
    # A rare large value harms a map less than its square says. Among tokens, it may be the class token's.
    return 30.0 if tokens else 0.5


def activation_grid(
    sketches: Sequence[tuple[Sketch, np.ndarray]], bits: int, rules: Quantization, cost: float | None = None
) -> Grid:
    """The grid with the least expected error over some sketches, each with its channels' importance."""
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    above = _Tail([(sketch.highs, sketch.rows, sketch, weight) for sketch, weight in sketches])
    below = _Tail([(-sketch.lows, -sketch.rows, sketch, weight) for sketch, weight in sketches])
    moving = sum(float((sketch.rows != 0).mean(axis=0) @ weight) for sketch, weight in sketches) + 1e-6
    shrink = np.geomspace(1, 1 / 16, 48)
    if rules.symmetric:
        widest = max(above.top / high, below.top / -low, SMALLEST_SCALE)
        power = rules.scales == "power-of-two"
        scale = 2 ** (np.ceil(np.log2(widest)) - np.arange(5)) if power else widest * shrink
        zero = np.zeros(len(scale))
    else:
        tops, bottoms = (side.ravel() for side in np.meshgrid(above.top * shrink, below.top * shrink))
        scale = np.maximum((tops + bottoms) / (high - low), SMALLEST_SCALE)
        zero = low + np.rint(bottoms / scale)
    clipping = above.error((high - zero) * scale) + below.error((zero - low) * scale)
    best = int(np.argmin(moving * scale**2 / 12 + (cost or clip_cost(bits, rules)) * clipping))
    return Grid(np.asarray(scale[best], np.float32), int(zero[best]), low, high)


class _Tail:
    """One side of a distribution. The random rows tell its bulk; the extremes tell what the rows missed."""

    def __init__(self, parts: Sequence[tuple[np.ndarray, np.ndarray, Sketch, np.ndarray]]) -> None:
        self.top = max(0.0, *(float(extremes.max()) for extremes, *_ in parts))
        self._edges = np.linspace(0, self.top, _BINS + 1)
        mass = np.zeros((2, _BINS + 1))
        for extremes, rows, sketch, weight in parts if self.top else ():
            mass[0] += self._histogram(rows, weight) / len(rows)
            mass[1] += self._histogram(extremes, weight) * min(_NEIGHBOURS, sketch.area) / sketch.seen
        count, first, second = (
            np.cumsum((mass * self._edges**power)[:, ::-1], axis=1)[:, ::-1] for power in range(3)
        )
        self._errors = (second - 2 * self._edges * first + self._edges**2 * count).max(axis=0)

    def _histogram(self, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        bins = (np.maximum(values, 0).astype(np.float64) * (_BINS / self.top) + 0.5).astype(np.intp)
        return np.bincount(bins.ravel(), np.broadcast_to(weight, bins.shape).ravel(), _BINS + 1)

    def error(self, limits: np.ndarray) -> np.ndarray:
        """The mean square lost by clipping at each limit."""
        return np.asarray(np.interp(limits, self._edges, self._errors))


def weight_limits(layer: Layer, bits: int, rules: Quantization, integer: bool) -> tuple[int, int]:
    if bits < 8:
        return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    limit = rules.weight_limit if integer and not layer.depthwise else 127
    return (-128 if rules.scales == "power-of-two" else -limit), limit


def weight_grid(
    layer: Layer,
    filters: np.ndarray,
    energy: np.ndarray,
    limits: tuple[int, int],
    rules: Quantization,
    source: Grid | None,
) -> Grid:
    """The grid for a layer's `filters`, given the energy of each input as [group, 1, channel, tap or 1]."""
    low, high = limits
    # ONNX has no way to give each output of a grouped ConvTranspose a scale, unless it is depthwise.
    tangled = layer.transposed and layer.groups > 1 and filters.shape[1:3] != (1, 1)
    per_channel = source is None or layer.node.op_type in rules.per_channel
    axes = (2, 3) if per_channel and not tangled else (0, 1, 2, 3)
    widest = np.maximum(filters.max(axes, keepdims=True) / high, filters.min(axes, keepdims=True) / low)
    floor = np.full_like(widest, SMALLEST_SCALE)
    if source is not None and rules.bias == "int32":
        reach = np.abs(layer.bias).reshape(layer.groups, -1, 1, 1).max(axes, keepdims=True)
        floor = np.maximum(floor, reach / source.scale / BIAS_ROOM)
    widest = np.maximum(widest, floor)
    if rules.scales == "power-of-two":
        scales = [2 ** (np.ceil(np.log2(widest)) - step) for step in range(3)]
    else:
        scales = [
            np.maximum(widest * share, floor)
            for share in np.linspace(1, 0.4, 11 if high < 16 else 1, dtype=np.float32)
        ]
    scale = scales[0] if len(scales) == 1 else _least_error(filters, energy, scales, limits, axes)
    return Grid(_in_weight_layout(layer, scale.astype(np.float32)), 0, low, high)


def _least_error(
    filters: np.ndarray,
    energy: np.ndarray,
    scales: list[np.ndarray],
    limits: tuple[int, int],
    axes: tuple[int, ...],
) -> np.ndarray:
    errors = []
    for scale in scales:
        miss = filters / scale
        miss -= np.rint(miss).clip(*limits)
        miss *= miss
        miss *= energy
        errors.append(miss.sum(axes, keepdims=True) * scale**2)
    return np.asarray(np.take_along_axis(np.stack(scales), np.argmin(errors, axis=0)[None], axis=0)[0])


def _in_weight_layout(layer: Layer, scale: np.ndarray) -> np.ndarray:
    if scale.size == 1:
        return scale.reshape(())
    shape = [1] * layer.weight.ndim
    shape[int(layer.transposed and layer.groups == 1)] = -1
    return scale.reshape(shape)


def bias_grid(bias: np.ndarray, source: Grid, weight: Grid, rules: Quantization) -> Grid | None:
    if rules.bias == "float":
        return None
    if rules.bias == "int32":
        scale = source.scale * (weight.scale.reshape(-1) if weight.scale.ndim else weight.scale)
        return Grid(np.asarray(scale, np.float32), 0, -(2**31), 2**31 - 1)
    # No finer than the accumulator, which could not hold the difference.
    needed = max(bias.max() / 127.5, bias.min() / -128.5, float(source.scale * weight.scale))
    return Grid(np.asarray(2 ** np.ceil(np.log2(needed)), np.float32), 0, -128, 127)
