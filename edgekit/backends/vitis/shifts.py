"""The DPU scales by shifting, and each shift has a range. This moves fix points until all are in range.

A value with fix point p is q / 2**p. Apart from two first steps, points are only ever lowered, which
cannot clip anything and must come to an end.
"""

import math
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from edgekit.backends.rules.resampling import spelling_of
from edgekit.backends.vitis.limits import fused_activation
from edgekit.compress.plan import Grid, Plan
from edgekit.graph.channels import data_inputs
from edgekit.graph.edit import store
from edgekit.graph.layers import Layer, as_layer
from edgekit.graph.nodes import constant, input_of, is_op, name_of, sole_consumer

GATE_POINT = 7
RELU6_POINT = 4  # the DPU clamps at 96 for any lower one, which is not 6
MAX_CUT = 16
MAX_BIAS_SHIFT = 15
UNIT_POINT = 6  # of a weight that is 1


def point_of(grid: Grid) -> int:
    return -round(math.log2(grid.scale))


def result_of(node: ir.Node) -> ir.Value:
    """A node's rounded output, behind any activation that it applies."""
    quantizer = sole_consumer((fused_activation(node) or node).outputs[0])
    assert is_op(quantizer, "Identity"), "every integer node is followed by its quantizer"
    return quantizer.outputs[0]


def shares_point(node: ir.Node) -> bool:
    return is_op(node, "Concat", "MaxPool", "Pad") or (
        is_op(node, "Resize") and spelling_of(node)[0] == "nearest"
    )


def operations(plan: Plan) -> list[ir.Node]:
    """The nodes that are one DPU instruction each."""
    nodes = [node for node in plan.model.graph if node.name in plan.integer]
    fused = set(map(fused_activation, nodes))
    return [node for node in nodes if node not in fused]


def constrain(plan: Plan) -> None:
    points, nodes = _Points(plan), operations(plan)
    for node in nodes:
        if is_op(fused_activation(node), "Clip"):
            points.move(result_of(node), max(points[result_of(node)], RELU6_POINT))
        elif is_op(node, "HardSigmoid"):
            result = result_of(node)
            points.move(
                result, GATE_POINT if gates_itself(sole_consumer(result)) else max(points[result], GATE_POINT)
            )
    while True:
        before = points.moves
        for node in nodes:
            _constrain_node(node, points)
        if points.moves == before:
            break
    points.round_constants()


def gates_itself(node: ir.Node | None) -> bool:
    """Whether a Mul is a hard-swish."""
    gates = [_gate_behind(value) for value in data_inputs(node)] if is_op(node, "Mul") else []
    return any(gate is not None and node is not None and gate.inputs[0] in node.inputs for gate in gates)


def _gate_behind(value: ir.Value) -> ir.Node | None:
    quantizer = value.producer()
    node = input_of(quantizer).producer() if quantizer else None
    return node if is_op(node, "HardSigmoid") else None


class _Points:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.moves = plan, 0
        self._constants: set[ir.Value] = set()

    def __getitem__(self, value: ir.Value) -> int:
        return point_of(self.plan.grids[name_of(value)])

    def move(self, value: ir.Value, point: int) -> None:
        if point != self[value]:
            grid = self.plan.grids[name_of(value)]
            self.plan.grids[name_of(value)] = replace(grid, scale=np.asarray(2.0**-point, np.float32))
            self.moves += 1
            self._constants.add(value)

    def cap(self, value: ir.Value, point: int) -> None:
        self.move(value, min(point, self[value]))

    def round_constants(self) -> None:
        for value in self._constants:
            if (array := constant(value)) is not None:
                store(value, self.plan.grids[name_of(value)].snap(array))


def _constrain_node(node: ir.Node, points: _Points) -> None:
    inputs, result = data_inputs(node), result_of(node)
    if layer := as_layer(node):
        _constrain_layer(layer, result, points)
    elif shares_point(node):
        lowest = min(points[value] for value in [*inputs, result])
        for value in [*inputs, result]:
            points.cap(value, lowest)
    elif node.op_type == "Add":
        coarse, fine = sorted(inputs, key=points.__getitem__)
        points.cap(coarse, points[result] + 15)
        points.cap(fine, points[coarse] + 7)
        points.cap(result, points[coarse] + 7)
    elif node.op_type == "Mul":
        swish = gates_itself(node)
        other, moved = sorted(
            inputs, key=lambda value: _gate_behind(value) is None if swish else points[value]
        )
        points.cap(moved, points[result] + (15 if swish else 32) - points[other])
        points.cap(result, points[moved] + points[other])
    elif node.op_type == "HardSigmoid":
        points.cap(inputs[0], 15)
        points.cap(result, 14)
    else:  # an average or a bilinear Resize, whose weights add up to 1
        points.cap(result, points[inputs[0]] + UNIT_POINT)
        points.cap(inputs[0], points[result] + MAX_CUT - 2 * UNIT_POINT + 1)


def _constrain_layer(layer: Layer, result: ir.Value, points: _Points) -> None:
    source, weight, bias = (input_of(layer.node, index) for index in range(3))
    points.cap(weight, points[result] + MAX_CUT - points[source])
    points.cap(weight, points[bias] + MAX_BIAS_SHIFT - points[source])
    # Neither can use more bits than the sum of products has.
    finest = points[source] + points[weight]
    points.cap(bias, finest)
    points.cap(result, max(finest, RELU6_POINT) if is_op(fused_activation(layer.node), "Clip") else finest)
