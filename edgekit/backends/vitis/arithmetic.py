"""The DPU's integer arithmetic as standard ONNX.

Integers travel as floats, and every scale is a power of two, so each operator is exact in any order of
summing as long as it needs no more than float32's 24 bits; the few that need more finish in float64.
There is no QuantizeLinear, which rounds ties the other way and invites a runtime to use kernels of its own.
"""

import math

import numpy as np
import onnx_ir as ir

from edgekit.backends.storage import allow_packing, store_as_integers
from edgekit.backends.vitis.limits import LEAKY_SLOPE
from edgekit.backends.vitis.program import CONVOLUTIONS, Program, Step
from edgekit.compress.plan import Grid, Plan
from edgekit.graph.edit import Builder, add_constant, redirect, tidy
from edgekit.graph.nodes import input_of, name_of

ONE_SIXTH = 2731 / 16384  # as the DPU has it
_EXACT = 2**24


def simulated(plan: Plan) -> ir.Model:
    plan = plan.copy()
    program, writer = Program(plan), _Writer(plan)
    for step in program.steps:
        writer.write(step)
    for value, step in program.outputs.items():
        quantizer = value.producer()
        assert quantizer is not None
        redirect(value, Builder(quantizer).op("Mul", writer.values[step], 2.0**-step.point), keep=[])
    tidy(plan.model)
    allow_packing(plan)
    store_as_integers(plan)
    return plan.model


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.values = plan, dict[Step, ir.Value]()
        self._numbers: dict[tuple[float, ir.DataType | None], ir.Value] = {}

    def write(self, step: Step) -> None:
        self._build = build = Builder(step.node)
        inputs = [self.values[source] for source in step.inputs]
        shifts = [step.point - source.point for source in step.inputs]
        if step.kind == "data":
            result = self._round(self._times(input_of(step.node), 2.0**step.point), step)
        elif step.kind in CONVOLUTIONS:
            result = self._convolve(step, inputs[0])
        elif step.kind == "add":
            terms = (self._times(value, 2.0**shift) for value, shift in zip(inputs, shifts, strict=True))
            result = self._round(build.op("Add", *terms), step)
        elif step.kind == "mul":
            result = self._round(
                self._times(build.op("Mul", *inputs), 2.0 ** (sum(shifts) - step.point)), step
            )
        elif step.kind == "hard-sigmoid":
            value = inputs[0] if step.inputs[0].point <= 10 else self._wide(inputs[0])
            slope = self._times(value, ONE_SIXTH * 2.0 ** shifts[0])
            result = self._floor(self._with("Add", slope, 3 * ONE_SIXTH * 2**step.point + 0.5), 0, 127)
        elif step.kind == "resize":
            modes = dict(zip(("mode", "coordinate_transformation_mode"), step.sampling, strict=True))
            result = build.op("Resize", inputs[0], None, None, step.shape, nearest_mode="floor", **modes)
            if step.sampling[0] != "nearest":
                result = self._round(self._times(result, 2.0 ** shifts[0]), step)
        elif step.kind == "maxpool2d":
            result = build.op("MaxPool", inputs[0], **step.window)
        elif step.kind == "pad":
            result = build.op("Pad", inputs[0], step.node.inputs[1])
        else:
            result = build.op("Concat", *inputs, axis=1)
        self.values[step] = result

    def _convolve(self, step: Step, source: ir.Value) -> ir.Value:
        weight, bias = step.constants
        cut = step.inputs[0].point + weight.point - step.point
        offset = bias.integers * 2.0 ** (step.point - bias.point)
        transposed, depthwise = step.kind == CONVOLUTIONS[2], step.kind == CONVOLUTIONS[1]
        filters = weight.integers.swapaxes(0, 1) if transposed else weight.integers
        # What each input channel can add to each filter's sum, at the most.
        reach = 128 * np.abs(filters.astype(np.int16)).sum(axis=(2, 3), dtype=np.int64)

        def product(value: ir.Value, channels: slice, *added: np.ndarray) -> ir.Value:
            integers = filters[:, channels].swapaxes(0, 1) if transposed else filters[:, channels]
            stored = add_constant(
                self._build.graph, f"{step.node.name}/weight", integers * np.float32(2.0**-cut)
            )
            limit = 2 ** (weight.bits - 1)
            self.plan.grids[name_of(stored)] = Grid(np.asarray(2.0**-cut, np.float32), 0, -limit, limit - 1)
            op, group = "ConvTranspose" if transposed else "Conv", len(filters) if depthwise else 1
            return self._build.op(op, value, stored, *added, group=group, **step.window)

        # One bit is kept for the half that rounding adds.
        narrow = (reach.sum(axis=1) + (np.abs(offset) + 1) * 2**cut).max() < _EXACT // (1 if cut else 2)
        if narrow and step.activation != "leaky-relu":
            return self._floor(
                product(source, slice(None), (offset + 0.5).astype(np.float32)), *_bounds(step)
            )
        total = add_constant(self._build.graph, f"{step.node.name}/bias", offset.reshape(-1, 1, 1))
        stretches = _stretches(reach)
        for own in stretches:
            part = (
                source
                if len(stretches) == 1
                else self._build.op("Slice", source, [own.start], [own.stop], [1])
            )
            total = self._build.op("Add", self._wide(product(part, own)), total)
        if step.activation == "leaky-relu":
            total = self._build.op("Max", total, self._times(total, LEAKY_SLOPE))
        return self._round(total, step)

    def _round(self, value: ir.Value, step: Step) -> ir.Value:
        """Ties go up, and then the result saturates."""
        return self._floor(self._with("Add", value, 0.5), *_bounds(step))

    def _floor(self, value: ir.Value, low: int, high: int) -> ir.Value:
        whole = self._build.op("Floor", self._with("Clip", value, low, high))
        return (
            whole if whole.dtype == ir.DataType.FLOAT else self._build.op("Cast", whole, to=ir.DataType.FLOAT)
        )

    def _wide(self, value: ir.Value) -> ir.Value:
        return self._build.op("Cast", value, to=ir.DataType.DOUBLE)

    def _times(self, value: ir.Value, factor: float) -> ir.Value:
        return value if factor == 1 else self._with("Mul", value, factor)

    def _with(self, op_type: str, value: ir.Value, *numbers: float) -> ir.Value:
        assert value.dtype is not None
        for number in numbers:
            if (number, value.dtype) not in self._numbers:
                array = np.asarray(number, value.dtype.numpy())
                self._numbers[number, value.dtype] = add_constant(self._build.graph, "number", array)
        return self._build.op(op_type, value, *(self._numbers[number, value.dtype] for number in numbers))


def _bounds(step: Step) -> tuple[int, int]:
    low = 0 if step.activation in ("relu", "relu6") else -128
    return low, min(127, 6 * 2**step.point) if step.activation == "relu6" else 127


def _stretches(reach: np.ndarray) -> list[slice]:
    """Runs of input channels whose sums are each exact in float32."""
    channels = reach.shape[1]
    for count in range(1, channels):
        starts = np.arange(0, channels, math.ceil(channels / count)).tolist()
        if np.add.reduceat(reach, starts, axis=1).max() <= _EXACT:
            return list(map(slice, starts, [*starts[1:], channels], strict=True))
    return [slice(channel, channel + 1) for channel in range(channels)]
