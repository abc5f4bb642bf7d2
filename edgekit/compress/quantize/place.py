"""Putting quantizers into a graph, each with its grid."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from edgekit.compress.calibrate import Sketch
from edgekit.compress.plan import Grid, Plan
from edgekit.compress.quantize.grids import activation_grid, clip_cost
from edgekit.compress.quantize.regions import Regions, fused_activation, keeps_grid
from edgekit.compress.quantize.sensitivity import Sensitivity
from edgekit.graph.channels import data_inputs
from edgekit.graph.edit import Builder, graph_of, redirect, set_input
from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import constant, input_of, is_float, is_op, name_of, sole_consumer
from edgekit.graph.tokens import is_table
from edgekit.target.quantization import Quantization


def rounded_values(model: ir.Model, regions: Regions, rules: Quantization) -> dict[ir.Value, list[ir.Node]]:
    """Each computed value that is rounded, with the nodes that go on reading it unrounded."""
    integer = [node for node in model.graph if node.name in regions.integer]
    readers: dict[ir.Value, set[ir.Node]] = {}
    for node in integer:
        for value in filter(is_float, data_inputs(node)):
            readers.setdefault(value, set()).add(node)
        if rules.quantize_skips and (add := _residual_add(node)) is not None:
            skip = input_of(add, 1 - add.inputs.index(node.outputs[0]))
            if not any(add in readers.get(value, ()) for value in data_inputs(add)):
                readers.setdefault(skip, set()).add(add)
    rounded = {
        value: [node for node in value.consumers() if node not in own] for value, own in readers.items()
    }
    for node in integer if rules.placement == "tensors" else ():
        if (fused := fused_activation(node, rules)) is not None and fused.name in regions.integer:
            del rounded[node.outputs[0]]
        elif not (is_op(node, "Gemm") and rules.float_layers and node.outputs[0] not in readers):
            rounded.update({value: [] for value in node.outputs})
    return rounded


def grid_groups(rounded: Mapping[ir.Value, object], regions: Regions) -> list[list[ir.Value]]:
    """Rounded values that share one grid, because integer nodes only move numbers between them."""
    groups = {value: [value] for value in rounded}
    for value in rounded:
        node = value.producer()
        if node is not None and node.name in regions.integer and keeps_grid(node):
            for source in data_inputs(node):
                if (other := groups[source]) is not groups[value]:
                    groups[value].extend(other)
                    groups.update(dict.fromkeys(other, groups[value]))
    return list({id(group): group for group in groups.values()}.values())


def origins(group: list[ir.Value], regions: Regions) -> list[ir.Value]:
    """The members of a group where numbers enter it."""
    return [
        value
        for value in group
        if (node := value.producer()) is None or node.name not in regions.integer or not keeps_grid(node)
    ]


def group_bits(group: list[ir.Value], regions: Regions) -> int:
    """4 where only layers with 4-bit inputs compute from a group, apart from shortcuts; otherwise 8."""
    layers = [
        node
        for value in group
        for node in value.consumers()
        if node.name in regions.integer and as_layer(node)
    ]
    return 4 if layers and all(node.name in regions.narrow_inputs for node in layers) else 8


def place_quantizers(
    plan: Plan,
    regions: Regions,
    rules: Quantization,
    sensitivity: Sensitivity,
) -> None:
    rounded = rounded_values(plan.model, regions, rules)
    grids: dict[ir.Value, Grid] = {}
    for group in grid_groups(rounded, regions):
        parts, bits = sensitivity.weighed(origins(group, regions)), group_bits(group, regions)
        grid = activation_grid(parts, bits, rules, clip_cost(bits, rules, any(map(is_table, group))))
        grids.update(dict.fromkeys(group, grid))
    for value, grid in grids.items():
        producer = value.producer()
        build = Builder(producer or graph_of(value)[0], after=producer is not None)
        snapped = build.op("Identity", value)
        if producer is not None and producer.name in regions.integer and rules.placement == "tensors":
            redirect(value, snapped, keep=[snapped.producer()])
        else:
            for node, index in list(value.uses()):
                if node not in (*rounded[value], snapped.producer()):
                    node.replace_input_with(index, snapped)
        plan.grids[name_of(snapped)] = grid
    _round_operands(plan, rules)


def _round_operands(plan: Plan, rules: Quantization) -> None:
    """The constants that integer nodes add or multiply by are integers too."""
    for node in plan.model.graph:
        for index, value in enumerate(data_inputs(node) if node.name in plan.integer else ()):
            if (array := constant(value)) is not None:
                grid = activation_grid([(Sketch.of(array), np.ones(1))], 8, rules)
                set_input(node, index, grid.snap(array))
                plan.grids[name_of(input_of(node, index))] = grid


def _residual_add(node: ir.Node) -> ir.Node | None:
    add = sole_consumer(node.outputs[0])
    if not is_op(add, "Add") or not all(map(is_float, add.inputs)) or add.inputs[0] is add.inputs[1]:
        return None
    return add if input_of(add, 0).shape == input_of(add, 1).shape else None
