"""Scaling channels so that those which share a grid fill it alike. The float result stays the same."""

import os
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from edgekit.compress.quantize.calibrate import Sketch
from edgekit.compress.quantize.grids import weight_limits
from edgekit.compress.quantize.noise import Term, best_scales
from edgekit.compress.quantize.place import grid_groups, group_bits, origins, rounded_values
from edgekit.compress.quantize.regions import Regions
from edgekit.compress.quantize.scaling import Scaling
from edgekit.compress.quantize.sensitivity import Sensitivity
from edgekit.graph.layers import Layer, layers_of
from edgekit.graph.nodes import name_of
from edgekit.target.quantization import Quantization

_WEIGHT_SHARE = float(os.environ.get("WS", 1.5))  # of the weights' rounding noise, what the fit leaves


def equalise(model: ir.Model, sketches: dict[str, Sketch], regions: Regions, rules: Quantization) -> None:
    """Rescale the model and its sketches in place."""
    scaling = Scaling(model, sketches)
    sensitivity = Sensitivity(scaling)
    groups = grid_groups(rounded_values(model, regions, rules), regions)
    # With one scale for a whole weight, a layer's rows and columns depend on each other.
    for _ in range(1 if "Conv" in rules.per_channel else 3):
        terms = [
            activation_term(origins(group, regions), group_bits(group, regions), sensitivity)
            for group in groups
        ]
        for layer in layers_of(model):
            if layer.name in regions.weight_bits:
                terms += _weight_terms(layer, regions, rules, sensitivity)
        scales = best_scales(terms, scaling.ceiling)
        scaling.apply(scales)
        sensitivity.rescale(scales)


def activation_term(values: list[ir.Value], bits: int, sensitivity: Sensitivity) -> Term:
    parts = [part for value in values for part in sensitivity.parts(value)]
    ids = np.concatenate([sensitivity.scaling.ids(part.value) for part in parts])
    size = np.concatenate([_reach(part.sketch, bits) for part in parts])
    harm = np.concatenate([part.importance for part in parts])
    signal = np.concatenate([part.sketch.variance for part in parts]) @ harm
    span = size.max() * (2 if any(part.sketch.lows.min() < -size.max() / 4 for part in parts) else 1)
    return Term(ids, 0 * ids, size, harm, _relative((span / 2**bits) ** 2 / 12 * harm.sum(), signal))


def _reach(sketch: Sketch, bits: int) -> np.ndarray:
    """How far a channel must be kept. A narrow grid clips the rare values anyway."""
    typical = np.maximum(sketch.highs.mean(axis=0), -sketch.lows.mean(axis=0)).astype(np.float64)
    reach = np.sqrt(typical * sketch.magnitude)
    return reach if bits > 4 else np.sqrt(reach * np.sqrt(np.square(sketch.rows).mean(axis=0)) * 3)


def _weight_terms(
    layer: Layer, regions: Regions, rules: Quantization, sensitivity: Sensitivity
) -> Iterator[Term]:
    integer, groups = layer.name in regions.integer, layer.groups
    per_channel = not integer or layer.node.op_type in rules.per_channel
    if per_channel and layer.filters.shape[2] == 1:
        return  # each weight scale already follows one channel
    inward, outward = sensitivity.scaling.ids(layer.input), sensitivity.scaling.ids(layer.output)
    variance = sensitivity.scaling.sketches[name_of(layer.input)].variance.reshape(groups, 1, -1)
    importance = sensitivity.importance(layer.output).reshape(groups, -1, 1)
    power, taps = layer.power, layer.filters.shape[3]
    signal = float((importance * (power @ variance.swapaxes(1, 2).astype(np.float32))).sum())
    filters = layer.filters
    rows = np.maximum(filters.max(axis=(2, 3)), -filters.min(axis=(2, 3)))[..., None].astype(np.float64)
    step = (rows if per_channel else rows.max()) / weight_limits(
        layer, regions.weight_bits[layer.name], rules, integer
    )[1]
    exposure = importance * taps * variance.sum(axis=2, keepdims=True)
    noise = _WEIGHT_SHARE * _relative(float((step**2 / 12 * exposure).sum()), signal)
    if layer.filters.shape[2] == 1:
        yield Term(outward, inward.repeat(len(outward) // groups), rows.ravel(), exposure.ravel(), noise)
    else:
        share = (1 / np.maximum(rows**2, 1e-20)).astype(np.float32).swapaxes(1, 2)
        columns = np.sqrt(share @ power) if per_channel else np.abs(filters).max(axis=(1, 3))
        yield Term(0 * inward, inward, columns.ravel().astype(np.float64), variance.ravel(), noise)
        if not per_channel:
            yield Term(outward, 0 * outward, rows.ravel(), importance.ravel(), noise)
    if integer and rules.bias == "int8":
        size = np.abs(layer.bias).astype(np.float64)
        noise = _relative((size.max() / 127) ** 2 / 12 * importance.sum(), signal)
        yield Term(outward, 0 * outward, size, importance.ravel(), noise)


def _relative(noise: float, signal: float) -> float:
    return float(noise / signal) if signal > 0 else 0.0
