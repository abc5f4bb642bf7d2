"""Sigmoid and SiLU from the DPU's hard sigmoid, h(u) = clip(u / 6 + 1/2, 0, 1).

The constants are least-squares fits over bell-shaped inputs of several means and widths.
"""

import onnx_ir as ir

from edgekit.backends.rules.depthwise import scaled
from edgekit.graph.edit import Builder
from edgekit.graph.layers import Layer, as_layer
from edgekit.graph.nodes import input_of, is_op, sole_consumer

# Pairs (a, b) of h(a x + b).
_ALONE = (1.1, 0.09)
_FACTORS = ((1.17, 1.61), (0.78, 0.72))
_TERMS = ((1.8, 0.0), (0.8, 0.0))


def one_hard_sigmoid(node: ir.Node) -> bool:
    """A convolution applies this for free, so it only gets a better slope where that is free too."""
    build = Builder(node)
    build.replace(_gate(build, *_ALONE) if _product_before(node) else _hard(build, input_of(node)))
    return True


def two_hard_sigmoids(node: ir.Node) -> bool:
    """In a SiLU their product, which follows the dip below zero; elsewhere their mean, which is symmetric."""
    build = Builder(node)
    if _is_in_silu(node):
        build.replace(build.op("Mul", *(_gate(build, *line) for line in _FACTORS)))
    else:
        build.replace(scaled(build, build.op("Add", *(_gate(build, *line) for line in _TERMS)), 0.5))
    return True


def _is_in_silu(node: ir.Node) -> bool:
    product, layer = sole_consumer(node.outputs[0]), _product_before(node)
    return is_op(product, "Mul") and (layer.input if layer else input_of(node)) in product.inputs


def _product_before(node: ir.Node) -> Layer | None:
    """A per-channel product that only this gate reads, such as equalisation puts there."""
    layer = as_layer(input_of(node).producer())
    plain = layer is not None and layer.filters.shape[1:] == (1, 1, 1) and set(layer.strides) == {1}
    return layer if layer and plain and sole_consumer(layer.output) is node else None


def _gate(build: Builder, slope: float, offset: float) -> ir.Value:
    if (layer := _product_before(build.anchor)) is None:
        return _hard(build, scaled(build, input_of(build.anchor), slope, offset))
    return _hard(build, scaled(build, layer.input, slope * layer.weight, slope * layer.bias + offset))


def _hard(build: Builder, value: ir.Value) -> ir.Value:
    return build.op("HardSigmoid", value, alpha=1 / 6, beta=0.5)
