"""An integer interpreter of xmodel files, written from AMD's description of the DPU's arithmetic.

It reads the quantized form, which the stand-in compiler keeps, and fails on any shift out of range.
"""

import re
from collections import namedtuple

import numpy as np

from tests.backends.vitis import wire

Fixed = namedtuple("Fixed", "whole point")  # whole / 2**point, exactly
Port = namedtuple("Port", "name dims fix_point")
CONVOLUTIONS = ("conv2d", "depthwise-conv2d", "transposed-conv2d")
RECTIFIERS = ("relu", "relu6", "leaky-relu")


class Xmodel:
    """`run` takes and gives int8 NHWC arrays, in the order of `inputs` and `outputs`."""

    def __init__(self, path):
        self.ops, self.subgraphs = wire.read(path)
        self.readers = {name: [] for name in self.ops}
        for op in self.ops.values():
            for name in (name for names in op.args.values() for name in names):
                self.readers[name].append(op)
        fixes = [op for op in self.ops.values() if op.type == "fix"]
        self._entering = [op for op in fixes if self.source(op).type == "data"]
        self._leaving = [op for op in fixes if not self.readers[op.name]]
        self.inputs = [Port(self.source(op).name, op.dims, op.attrs["fix_point"]) for op in self._entering]
        self.outputs = [Port(op.name, op.dims, op.attrs["fix_point"]) for op in self._leaving]

    def source(self, op, role="input", index=0):
        return self.ops[op.args[role][index]]

    def points(self, op, role="input"):
        sources = [self.ops[name] for name in op.args[role]]
        assert all(source.type == "fix" for source in sources), f"{op.name} reads a float"
        return [source.attrs["fix_point"] for source in sources]

    def is_factor(self, op):
        """The Mul by a constant that AMD's exporter writes after a hard sigmoid."""
        return op.type == "mul" and self.source(op).type == "hard-sigmoid"

    def check(self):
        known = set()
        for op in self.ops.values():
            assert re.fullmatch(r"\w+", op.name, re.ASCII), f"{op.name} is no plain name"
            assert op.dtype == (4, 32), f"{op.name} is not FLOAT32"
            assert known.issuperset(name for names in op.args.values() for name in names), "unsorted"
            known.add(op.name)
            if op.type == "fix":
                expected = {"bit_width": 8, "if_signed": True, "round_mode": "DPU_ROUND"}
                assert expected.items() <= op.attrs.items(), op.name
                self._check_shifts(op)

    def _check_shifts(self, fix):
        op, out, activation = self.source(fix), fix.attrs["fix_point"], None
        if op.type in RECTIFIERS:
            op, activation = self.source(op), op.type
        ranges = {"ReLU6 fix point": (4, out, 99)} if activation == "relu6" else {}
        if op.type in CONVOLUTIONS:
            total = self.points(op)[0] + self.points(op, "weights")[0]
            lowest = 0 if activation == "leaky-relu" else min(0, total - out - 16)
            ranges["shift_cut"] = (0, total - out, 16)
            ranges["shift_bias"] = (lowest, total - self.points(op, "bias")[0], 15)
        elif op.type == "add":
            low, high = min(self.points(op)), max(self.points(op))
            ranges.update(shift_read=(0, high - low, 7), shift_write=(-7, low - out, 15))
        elif self.is_factor(op):
            (given,) = self.points(self.source(op))
            ranges.update(input=(0, given, 15), output=(7, out, 99), shift=(0, 14 + given - out, 31))
        elif op.type == "mul":
            gates = [
                self.ops[name] for name in op.args["input"] if self.is_factor(self.source(self.ops[name]))
            ]
            swish = [
                gate for gate in gates if self.source(self.source(gate)).args["input"][0] in op.args["input"]
            ]
            ranges["shift_mul"] = (0, sum(self.points(op)) - out, 15 if swish else 32)
            ranges.update({gate.name: (7, gate.attrs["fix_point"], 7) for gate in swish})
        elif op.type in ("concat", "maxpool2d", "pad"):
            assert set(self.points(op)) == {out}, f"{op.name} does not keep one fix point"
        for what, (low, value, high) in ranges.items():
            assert low <= value <= high, f"{op.name}: {what} is {value}"

    def run(self, arrays):
        values = {}
        for port, array in zip(self.inputs, arrays):  # noqa: B905  boards have Python 3.6
            assert array.dtype == np.int8 and list(array.shape) == port.dims
            values[port.name] = Fixed(array.astype(np.int64), port.fix_point)
        for op in self.ops.values():
            if op.type != "data":
                operands = [
                    values[name] for role in ("input", "weights", "bias") for name in op.args.get(role, [])
                ]
                values[op.name] = OPS[op.type](op.attrs, *operands)
                assert list(values[op.name].whole.shape) == op.dims, f"{op.name} has other dims than it says"
        return [values[port.name].whole.astype(np.int8) for port in self.outputs]


def const(attrs):
    array = np.frombuffer(attrs["data"], "<f4").reshape(attrs["shape"]).astype(np.float64)
    point = 30 - int(np.frexp(np.abs(array).max())[1])
    whole = array * 2.0**point
    assert (whole == np.floor(whole)).all(), "a constant is off its grid"
    return Fixed(whole.astype(np.int64), point)


def at_point(value, point):
    assert 0 <= point - value.point < 50
    return value.whole << (point - value.point)


def fix(attrs, value):
    drop = value.point - attrs["fix_point"]
    whole = (value.whole + (1 << (drop - 1))) >> drop if drop > 0 else value.whole << -drop
    return Fixed(whole.clip(-128, 127), attrs["fix_point"])


def add(attrs, *values):
    point = max(value.point for value in values)
    return Fixed(sum(at_point(value, point) for value in values), point)


def mul(attrs, first, second):
    if isinstance(first, Sixths):
        assert second.whole / 2**second.point == [6 * 2731 / 16384], "not the DPU's factor"
        return Fixed(first.whole * 2731, first.point + 14)
    return Fixed(first.whole * second.whole, first.point + second.point)


class Sixths(Fixed):
    """A hard sigmoid before its division by 6, which the DPU does as 2731/16384."""


def relu6(attrs, value):
    point = max(value.point, 0)
    return Fixed(at_point(value, point).clip(0, 6 << point), point)


def leaky_relu(attrs, value):
    assert attrs["alpha"] == 26 / 256
    return Fixed(value.whole * np.where(value.whole < 0, 26, 256), value.point + 8)


def taps(attrs, image, fill=0):
    """For each tap of the window: its row and column, and the pixels that it meets."""
    assert attrs["pad_mode"] == "FLOOR"
    (kw, kh), (sw, sh), (dw, dh) = attrs["kernel"], attrs["stride"], attrs.get("dilation", [1, 1])
    left, right, top, bottom = attrs["pad"]
    image = np.pad(image, [(0, 0), (top, bottom), (left, right), (0, 0)], "constant", constant_values=fill)
    rows, columns = image.shape[1] - (kh - 1) * dh, image.shape[2] - (kw - 1) * dw
    for row, column in np.ndindex(kh, kw):
        yield row, column, image[:, row * dh : row * dh + rows : sh, column * dw : column * dw + columns : sw]


def with_bias(total, x, weights, bias):
    return add({}, Fixed(total.astype(np.int64), x.point + weights.point), bias)


def conv(attrs, x, weights, bias):
    assert list(weights.whole.shape[1:]) == [*attrs["kernel"][::-1], x.whole.shape[3]]
    kernel = weights.whole.astype(np.float64)  # whole numbers far under 2**53, multiplied by BLAS
    total = sum(
        part @ kernel[:, row, column].T for row, column, part in taps(attrs, x.whole.astype(np.float64))
    )
    return with_bias(total, x, weights, bias)


def depthwise_conv(attrs, x, weights, bias):
    assert list(weights.whole.shape) == [1, *attrs["kernel"][::-1], x.whole.shape[3]]
    total = sum(part * weights.whole[0, row, column] for row, column, part in taps(attrs, x.whole))
    return with_bias(total, x, weights, bias)


def transposed_conv(attrs, x, weights, bias):
    """A plain convolution over the input with zeros between its pixels; the stored kernel is flipped."""
    (_, height, width, channels), (sw, sh), (kw, kh) = x.whole.shape, attrs["stride"], attrs["kernel"]
    spread = np.zeros((1, (height - 1) * sh + 1, (width - 1) * sw + 1, channels), np.int64)
    spread[:, ::sh, ::sw] = x.whole
    full = conv(
        dict(attrs, stride=[1, 1], pad=[kw - 1, kw - 1, kh - 1, kh - 1]),
        Fixed(spread, x.point),
        weights,
        bias,
    )
    left, right, top, bottom = attrs["pad"]
    return Fixed(
        full.whole[:, top : full.whole.shape[1] - bottom, left : full.whole.shape[2] - right], full.point
    )


def resize(attrs, x):
    whole, point = x
    for axis, factor in ((2, int(attrs["scale"][0])), (1, int(attrs["scale"][1]))):
        if attrs["mode"] == "NEAREST":
            whole = whole.repeat(factor, axis)
            continue
        last, steps = whole.shape[axis] - 1, 2 * factor
        place = 2 * np.arange((last + 1) * factor) + (1 - factor if attrs["half_pixel_centers"] else 0)
        low, share = np.divmod(place.clip(0, last * steps), steps)
        share = share.reshape([-1] + [1] * (3 - axis))
        whole = whole.take(low, axis) * (steps - share) + whole.take(np.minimum(low + 1, last), axis) * share
        point += steps.bit_length() - 1
    return Fixed(whole, point)


OPS = {
    "const": const,
    "fix": fix,
    "conv2d": conv,
    "depthwise-conv2d": depthwise_conv,
    "transposed-conv2d": transposed_conv,
    "add": add,
    "mul": mul,
    "relu": lambda attrs, x: Fixed(np.maximum(x.whole, 0), x.point),
    "relu6": relu6,
    "leaky-relu": leaky_relu,
    "hard-sigmoid": lambda attrs, x: Sixths(*relu6({}, add({}, x, Fixed(np.int64(3), 0)))),
    "maxpool2d": lambda attrs, x: Fixed(
        np.max([part for *_, part in taps(attrs, x.whole, -128)], 0), x.point
    ),
    "concat": lambda attrs, *parts: Fixed(
        np.concatenate([x.whole for x in parts], attrs["axis"]), parts[0].point
    ),
    "pad": lambda attrs, x: Fixed(
        np.pad(x.whole, np.reshape(attrs["paddings"], (4, 2)), "constant"), x.point
    ),
    "resize": resize,
}
