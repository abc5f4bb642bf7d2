"""Per-channel arithmetic and activations, spelled in depthwise convolutions, ReLU, ReLU6 and Add."""

import numpy as np
import onnx_ir as ir

from edgekit.backends.rules.movement import is_map
from edgekit.graph.absorb import AFFINE_OPS, INTO_LAYERS, INTO_NEXT_LAYER
from edgekit.graph.edit import Builder
from edgekit.graph.nodes import (
    attribute,
    channel_affine,
    channel_vector,
    clip_bounds,
    constant_input,
    input_of,
    shape_of,
    sole_consumer,
)
from edgekit.graph.rewrite import Rule

PerChannel = np.ndarray | float


def depthwise(
    build: Builder, source: ir.Value, taps: np.ndarray, shift: PerChannel = 0.0, **attributes: list[int]
) -> ir.Value:
    """A depthwise Conv, whose `taps` broadcast to [channel, 1, row, column]."""
    channels = shape_of(source)[1]
    weight = np.broadcast_to(taps, (channels, 1, *taps.shape[-2:])).astype(np.float32)
    bias = np.broadcast_to(shift, channels).astype(np.float32)
    return build.op("Conv", source, weight, bias, group=channels, **attributes)


def scaled(build: Builder, source: ir.Value, scale: PerChannel = 1.0, shift: PerChannel = 0.0) -> ir.Value:
    """source * scale + shift, as a depthwise Conv."""
    return depthwise(build, source, np.reshape(scale, (-1, 1, 1, 1)), shift)


def _affine(build: Builder, source: ir.Value, scale: float, shift: float = 0.0) -> ir.Value:
    """The same as Mul and Add, which may yet fold into a layer."""
    product = source if scale == 1 else build.op("Mul", source, float(scale))
    return build.op("Add", product, float(shift)) if shift else product


def _lone_affine(node: ir.Node) -> bool:
    affine = channel_affine(node)
    if affine is None or not is_map(affine[0]):
        return False
    build = Builder(node)
    build.replace(scaled(build, *affine))
    return True


def prelu(node: ir.Node) -> bool:
    """a x + (1 - a) relu(x), where neither term is much larger than the result, so that each rounds finely.

    The factor goes inside the ReLU, and so does a BatchNorm before it. A slope over 1 needs its sign after.
    """
    source = input_of(node)
    leaky = node.op_type == "LeakyRelu"
    given = np.array(attribute(node, "alpha", 0.01)) if leaky else constant_input(node, 1)
    if given is None or not is_map(source) or (slope := channel_vector(given, shape_of(source))) is None:
        return False
    before = source.producer()
    affine = channel_affine(before) if before is not None and sole_consumer(source) is node else None
    build, (source, gain, shift) = Builder(node), affine or (source, 1.0, 0.0)
    bend = build.op("Relu", scaled(build, source, abs(1 - slope) * gain, abs(1 - slope) * shift))
    if slope.max() > 1:
        bend = scaled(build, bend, np.where(slope > 1, -1, 1))
    # The straight term comes last, so that a layerwise fit lets it make up for the other's error.
    build.replace(build.op("Add", bend, scaled(build, source, slope * gain, slope * shift)))
    return True


def _clip(node: ir.Node) -> bool:
    bounds = clip_bounds(node)
    if bounds is None or bounds == (0, 6) or not is_map(node.inputs[0]) or bounds[0] >= bounds[1]:
        return False
    build, source, (low, high) = Builder(node), input_of(node), bounds
    if high - low < 1e4:
        step = (high - low) / 6
        result = _affine(
            build, build.op("Clip", _affine(build, source, 1 / step, -low / step), 0.0, 6.0), step, low
        )
    elif high > 1e30 and abs(low) < 1e4:
        result = _affine(build, build.op("Relu", _affine(build, source, 1, -low)), 1, low)
    elif low < -1e30 and abs(high) < 1e4:
        result = _affine(build, build.op("Relu", _affine(build, source, -1, high)), -1, high)
    else:
        return False
    build.replace(result)
    return True


def is_standard_gate(node: ir.Node) -> bool:
    """Whether a HardSigmoid is relu6(x + 3) / 6."""
    return bool(np.allclose([attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5)], [1 / 6, 0.5]))


def _hard_sigmoid(node: ir.Node) -> bool:
    if is_standard_gate(node) or not is_map(node.inputs[0]):
        return False
    build, slope, middle = Builder(node), attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5)
    moved = _affine(build, input_of(node), 6 * slope, 6 * middle - 3)
    build.replace(build.op("HardSigmoid", moved, alpha=1 / 6, beta=0.5))
    return True


def _tanh(node: ir.Node) -> bool:
    if not is_map(node.inputs[0]):
        return False
    build = Builder(node)
    build.replace(_affine(build, build.op("Sigmoid", _affine(build, input_of(node), 2)), 2, -1))
    return True


def _as_sum(node: ir.Node) -> bool:
    if not all(map(is_map, node.inputs)):
        return False
    build, terms = Builder(node), list(filter(None, node.inputs))
    if node.op_type in ("Sub", "Neg"):
        terms[-1] = _affine(build, terms[-1], -1)
    total = terms[0]
    for term in terms[1:]:
        total = build.op("Add", total, term)
    build.replace(total)
    return True


_FOLDS = (*INTO_LAYERS, *INTO_NEXT_LAYER)
RULES = {
    "prelu": (Rule("PRelu as ReLU and depthwise Conv", ("PRelu",), prelu),),
    "plain-activations": (
        Rule("Clip as ReLU or ReLU6", ("Clip",), _clip),
        Rule("HardSigmoid with a slope of 1/6", ("HardSigmoid",), _hard_sigmoid),
        Rule("Tanh as Sigmoid", ("Tanh",), _tanh),
        Rule("difference or sum as Add", ("Sub", "Neg", "Sum"), _as_sum),
    ),
    "fold": _FOLDS,
    "affine-as-conv": (*_FOLDS, Rule("constant arithmetic as a depthwise Conv", AFFINE_OPS, _lone_affine)),
}
