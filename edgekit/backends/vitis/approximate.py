"""The inexact rules: what the DPU cannot compute, replaced by the nearest thing that it can."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from edgekit.backends.rules.convolutions import average_as_conv, enlarged
from edgekit.backends.vitis.gates import one_hard_sigmoid, two_hard_sigmoids
from edgekit.backends.vitis.limits import LEAKY_SLOPE, needs_approximation, resize_factors
from edgekit.graph.edit import Builder, set_attribute
from edgekit.graph.nodes import attribute, input_of, shape_of
from edgekit.graph.rewrite import Rewrite, Rule, rewrite


def _leaky_slope(node: ir.Node) -> bool:
    if attribute(node, "alpha") == LEAKY_SLOPE:
        return False
    set_attribute(node, "alpha", LEAKY_SLOPE)
    return True


def _resize(node: ir.Node) -> bool:
    """Bilinear steps of 4 and 2, and repeated pixels for what is left."""
    if not needs_approximation(node) or (factors := resize_factors(node)) is None:
        return False
    build, result, left = Builder(node), input_of(node), np.array(factors)
    for step in (4, 4, 2) if attribute(node, "mode", "nearest") != "nearest" else ():
        if not (left % step).any():
            shape, left = np.multiply(shape_of(result), [1, 1, step, step]).tolist(), left // step
            result = build.op("Resize", result, None, None, shape, mode="linear")
    build.replace(enlarged(build, result, shape_of(node.outputs[0])) if left.max() > 1 else result)
    return True


def _zero_pad(node: ir.Node) -> bool:
    if not needs_approximation(node):
        return False
    set_attribute(node, "mode", "constant")
    return True


_SIGMOID = {
    1: Rule("Sigmoid or SiLU by one hard sigmoid", ("Sigmoid",), one_hard_sigmoid),
    2: Rule("Sigmoid or SiLU by two hard sigmoids", ("Sigmoid",), two_hard_sigmoids),
}
_RULES = (
    Rule("LeakyRelu's slope as 26/256", ("LeakyRelu",), _leaky_slope),
    Rule("AveragePool counts its padding", ("AveragePool",), average_as_conv),
    Rule("Resize in the DPU's modes", ("Resize",), _resize),
    Rule("Pad with zeros", ("Pad",), _zero_pad),
)


def approximate(model: ir.Model, host: frozenset[str], hard_sigmoids: int) -> list[Rewrite]:
    def on_dpu(rule: Rule) -> Rule:
        return replace(rule, apply=lambda node: node.name not in host and rule.apply(node), exact=False)

    return rewrite(model, list(map(on_dpu, (_SIGMOID[hard_sigmoids], *_RULES))))
