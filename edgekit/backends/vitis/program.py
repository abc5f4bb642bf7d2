"""A plan as the DPU's own integer steps. Both the xmodel and the simulation are written from these."""

import math
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from edgekit.backends.rules.convolutions import pool_pads, zero_pad_sides
from edgekit.backends.rules.resampling import spelling_of
from edgekit.backends.vitis.limits import MAX_WINDOW, fused_activation
from edgekit.backends.vitis.shifts import (
    GATE_POINT,
    MAX_CUT,
    RELU6_POINT,
    UNIT_POINT,
    operations,
    point_of,
    result_of,
)
from edgekit.compress.plan import Plan
from edgekit.graph.channels import data_inputs
from edgekit.graph.layers import Layer, as_layer
from edgekit.graph.nodes import attribute, constant, input_of, is_op, name_of, shape_of

CONVOLUTIONS = ("conv2d", "depthwise-conv2d", "transposed-conv2d")
_ACTIVATIONS = {"Relu": "relu", "Clip": "relu6", "LeakyRelu": "leaky-relu"}


@dataclass(frozen=True)
class Constant:
    integers: np.ndarray  # int8, in ONNX's layout
    point: int
    bits: int = 8


@dataclass(eq=False)
class Step:
    """One instruction. Its result is int8, and stands for that over 2**point."""

    kind: str  # XIR's name for the operator
    node: ir.Node  # where it comes from
    inputs: list[Step]
    shape: tuple[int, ...]  # channels first
    point: int
    activation: str = ""
    window: dict[str, list[int]] = field(default_factory=dict)  # under ONNX's names
    constants: tuple[Constant, ...] = ()  # weight and bias
    sampling: tuple[str, str] = ("", "")  # of a resize: ONNX's mode and coordinates


class Program:
    """`steps` are in order. `outputs` are the plan's values that leave the DPU."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._steps = plan, dict[ir.Value, Step]()
        self.steps: list[Step] = []
        for node, grid in plan.quantizers():
            producer, value = input_of(node).producer(), node.outputs[0]
            if producer is None or producer.name not in plan.integer:
                self._steps[value] = self._add(Step("data", node, [], shape_of(value), point_of(grid)))
        for node in operations(plan):
            result = result_of(node)
            point = point_of(plan.grids[name_of(result)])
            self._steps[result] = self._moved(self._step(node, point), point, node)
        # The compiler only hands out what nothing else reads, so a value that is also read gets a copy.
        read = {source for step in self.steps for source in step.inputs}
        self.outputs = {
            value: self._mean(step, (1, 1), step.point, step.node) if step in read else step
            for value, step in self._steps.items()
            if value.is_graph_output() or any(node.name in plan.host for node in value.consumers())
        }

    def _add(self, step: Step) -> Step:
        self.steps.append(step)
        return step

    def _step(self, node: ir.Node, point: int) -> Step:
        inputs = [self._steps[value] for value in data_inputs(node)]
        step = Step(node.op_type.lower(), node, inputs, shape_of(node.outputs[0]), point)
        if (after := fused_activation(node)) is not None:
            step.activation = _ACTIVATIONS[after.op_type]
        if (layer := as_layer(node)) is not None:
            self._describe_layer(step, layer)
            if step.activation == "relu6":
                return self._with_relu6(step)
        elif is_op(node, "GlobalAveragePool"):
            return self._average(inputs[0], point, node)
        elif is_op(node, "HardSigmoid"):
            step.kind, step.point = "hard-sigmoid", max(point, GATE_POINT)
            step.inputs = [self._moved(inputs[0], max(inputs[0].point, 0), node)]
        elif is_op(node, "MaxPool"):
            step.kind, strides = "maxpool2d", attribute(node, "strides", [1, 1])
            step.window = _window(attribute(node, "kernel_shape"), strides, pool_pads(node))
        elif is_op(node, "Resize"):
            step.sampling = spelling_of(node)[:2]
        elif is_op(node, "Pad") and (sides := zero_pad_sides(node)) is not None:
            step.window = {"pads": sides[:, 2:].reshape(-1).tolist()}
        return self._add(step)

    def _describe_layer(self, step: Step, layer: Layer) -> None:
        step.kind = CONVOLUTIONS[2 if layer.transposed else layer.depthwise]
        step.window = {**_window(layer.kernel, layer.strides, layer.pads), "dilations": layer.dilations}
        step.constants = tuple(self._constant(input_of(layer.node, index)) for index in (1, 2))

    def _with_relu6(self, step: Step) -> Step:
        """A sum cannot be shifted left, so one that is too coarse for ReLU6 is clamped in a second step."""
        finest = step.inputs[0].point + step.constants[0].point
        if finest >= RELU6_POINT:
            step.point = max(step.point, RELU6_POINT)
            return self._add(step)
        step.point, step.activation = finest, "relu"
        source = self._moved(self._add(step), max(finest, RELU6_POINT - UNIT_POINT), step.node)
        clamp = self._mean(source, (1, 1), RELU6_POINT, step.node)
        clamp.activation = "relu6"
        return clamp

    def _constant(self, value: ir.Value) -> Constant:
        grid, array = self._plan.grids[name_of(value)], constant(value)
        assert array is not None
        return Constant(grid.integers(array), point_of(grid), grid.bits)

    def _moved(self, source: Step, point: int, node: ir.Node) -> Step:
        """`source` at another fix point, where one operator's range and its neighbour's do not meet."""
        while source.point != point:
            reached = int(np.clip(point, source.point + UNIT_POINT - MAX_CUT, source.point + UNIT_POINT))
            source = self._mean(source, (1, 1), reached, node)
        return source

    def _average(self, source: Step, point: int, node: ir.Node) -> Step:
        """A pool would have to keep its input's fix point, and a mean is far smaller than a peak."""
        height, width = source.shape[2:]
        if height * width > MAX_WINDOW:
            source, width = self._mean(source, (1, width), source.point, node), 1
        return self._mean(source, (height, width), point, node)

    def _mean(self, source: Step, kernel: tuple[int, int], point: int, node: ir.Node) -> Step:
        """A depthwise convolution whose taps are as equal as whole numbers can be, and add up to 1."""
        (_, channels, height, width), area = source.shape, math.prod(kernel)
        shift = min((127 * area).bit_length() - 1, MAX_CUT + point - source.point)
        taps = np.diff((np.arange(area + 1) << shift) // area).astype(np.int8).reshape(kernel)
        weight = Constant(np.broadcast_to(taps, (channels, 1, *kernel)), shift)
        bias = Constant(np.zeros(channels, np.int8), source.point + shift)
        shape = (1, channels, height - kernel[0] + 1, width - kernel[1] + 1)
        window = {**_window(kernel, [1, 1], [0] * 4), "dilations": [1, 1]}
        return self._add(Step(CONVOLUTIONS[1], node, [source], shape, point, "", window, (weight, bias)))


def _window(kernel: tuple[int, ...], strides: list[int], pads: list[int]) -> dict[str, list[int]]:
    return {"kernel_shape": list(kernel), "strides": list(strides), "pads": pads}
