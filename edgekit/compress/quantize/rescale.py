"""Cheap per-channel products that let equalisation work across activations which no scale can pass."""

import numpy as np
import onnx_ir as ir

from edgekit.compress.calibrate import Sketch
from edgekit.compress.quantize.equalise import activation_term
from edgekit.compress.quantize.place import group_bits, rounded_values
from edgekit.compress.quantize.regions import GATES, Regions
from edgekit.compress.quantize.scaling import Scaling
from edgekit.compress.quantize.sensitivity import Sensitivity
from edgekit.graph.edit import Builder
from edgekit.graph.nodes import along_channels, attribute, input_of, is_op, name_of, shape_of, sole_consumer
from edgekit.graph.tokens import is_table
from edgekit.target.quantization import Quantization


def worth_rescaling(
    model: ir.Model, sketches: dict[str, Sketch], regions: Regions, rules: Quantization
) -> list[ir.Value]:
    """The pinned values whose channels differ so much that a product to equalise them pays."""
    if not regions.integer:
        return []
    sensitivity = Sensitivity(Scaling(model, sketches))

    def gain(value: ir.Value) -> float:
        term = activation_term([value], group_bits([value], regions), sensitivity)
        filled = term.harm @ term.size**2 / (term.harm.sum() * term.size.max() ** 2) if term.noise else 1
        signal = sum(part.sketch.variance @ part.gain for part in sensitivity.parts(value))
        return float(term.noise / signal * (1 - filled)) if filled < 0.7 and signal else 0.0

    gains = {
        value: gain(value)
        for value in rounded_values(model, regions, rules)
        if _comes_in_float(value, regions, rules) and np.mean(sensitivity.scaling.ids(value) == 0) > 0.1
    }
    gains |= {
        input_of(gate): gain(input_of(gate)) + gain(product.outputs[0])
        for gate in model.graph
        if (product := gated_product(gate))
        and product.name in regions.integer
        and len(shape_of(input_of(gate))) == 4
    }
    return [value for value, own in gains.items() if own > rules.rescale_gain]


def _comes_in_float(value: ir.Value, regions: Regions, rules: Quantization) -> bool:
    """Whether a product can go in front of a value's quantizer. Between maps, that would slow a CPU."""
    if (producer := value.producer()) is None:
        return False
    return rules.placement == "layers" or (is_table(value) and producer.name not in regions.integer)


def add_rescaling(
    model: ir.Model,
    values: list[ir.Value],
    sketches: dict[str, Sketch],
    regions: Regions,
    rules: Quantization,
) -> None:
    """Add products by 1, which equalisation then sets."""
    rounded = rounded_values(model, regions, rules)
    for value in values:
        if value in rounded and _comes_in_float(value, regions, rules):
            _before_quantizer(value, rounded[value], sketches)
            continue
        for gate in value.consumers():
            if gated_product(gate) and gate.name in regions.integer:
                _before_gate(gate, sketches, regions)


def gated_product(gate: ir.Node) -> ir.Node | None:
    """The Mul of x * gate(x): SiLU or hard-swish."""
    product = sole_consumer(gate.outputs[0])
    return (
        product
        if is_op(gate, *GATES) and is_op(product, "Mul") and gate.inputs[0] in product.inputs
        else None
    )


def _before_quantizer(value: ir.Value, unrounded: list[ir.Node], sketches: dict[str, Sketch]) -> None:
    producer, shape = value.producer(), shape_of(value)
    assert producer is not None
    uses = [(node, index) for node, index in value.uses() if node not in unrounded]
    scaled = Builder(producer, after=True).op("Mul", value, along_channels(np.ones(shape[1]), len(shape)))
    for node, index in uses:
        node.replace_input_with(index, scaled)
    if value.name in sketches:
        sketches[name_of(scaled)] = sketches[name_of(value)]


def _before_gate(gate: ir.Node, sketches: dict[str, Sketch], regions: Regions) -> None:
    """x * gate(x) becomes x' * gate(x' / s) with x' = s x, so that x' and the product carry the scale."""
    source, channels = input_of(gate), shape_of(input_of(gate))[1]
    weight, bias = np.ones((channels, 1, 1, 1), np.float32), np.zeros(channels, np.float32)
    restore = Builder(gate).node("Conv", [source, weight, bias], {"group": channels, "kernel_shape": [1, 1]})
    gate.replace_input_with(0, restore.outputs[0])
    sketches[name_of(restore.outputs[0])] = sketches[name_of(source)].clipped(*active_range(gate))
    regions.integer.add(name_of(restore))
    regions.weight_bits[name_of(restore)] = 8


def active_range(gate: ir.Node) -> tuple[float, float]:
    """Outside this, a gate's 8-bit output is 0 or 1."""
    if gate.op_type == "Sigmoid":
        return -6.5, 6.5
    slope, middle = attribute(gate, "alpha", 0.2), attribute(gate, "beta", 0.5)
    return (-middle / slope, (1 - middle) / slope) if slope > 0 else (-np.inf, np.inf)
