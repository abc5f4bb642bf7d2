"""Scaling channels so that those which share a grid fill it alike. The float result stays the same."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from edgekit.compress.calibrate import Sketch
from edgekit.compress.quantize.align import Need, aligning_scales
from edgekit.compress.quantize.grids import activation_grid, weight_limits
from edgekit.compress.quantize.noise import Term, best_scales
from edgekit.compress.quantize.place import grid_groups, group_bits, origins, rounded_values
from edgekit.compress.quantize.regions import Regions
from edgekit.compress.quantize.scaling import Scaling
from edgekit.compress.quantize.sensitivity import Part, Sensitivity
from edgekit.graph.layers import Layer, layers_of
from edgekit.graph.nodes import name_of
from edgekit.graph.tokens import is_table
from edgekit.target.quantization import Quantization

_WEIGHT_SHARE = 1.5  # what a weight's rounding noise counts for, against an activation's
_BIAS_SHARE = 0.25  # the same for a bias, whose error the fit mostly takes up
_BURST_SHARE = 0.6  # of the loudest burst, which every channel of a transformer's hidden layer has room for


def equalise(model: ir.Model, sketches: dict[str, Sketch], regions: Regions, rules: Quantization) -> None:
    """Rescale the model and its sketches in place."""
    scaling = Scaling(model, sketches)
    sensitivity = Sensitivity(scaling)
    groups = grid_groups(rounded_values(model, regions, rules), regions)
    grids = [(origins(group, regions), group_bits(group, regions)) for group in groups]
    layers = [layer for layer in layers_of(model) if layer.name in regions.weight_bits]
    # With one scale for a whole weight, a layer's rows and columns depend on each other.
    for _ in range(1 if "Conv" in rules.per_channel else 3):
        terms = [activation_term(values, bits, sensitivity, rules.symmetric) for values, bits in grids]
        terms += [term for layer in layers for term in _weight_terms(layer, regions, rules, sensitivity)]
        scales = best_scales(terms, scaling.ceiling)
        scaling.apply(scales)
        sensitivity.rescale(scales)
    if rules.scales == "power-of-two" and not rules.per_channel:
        needs = [_activation_need(values, bits, rules, sensitivity) for values, bits in grids]
        needs += [need for layer in layers for need in _layer_needs(layer, regions, rules, sensitivity)]
        scaling.apply(aligning_scales(needs, scaling.count))


def activation_term(
    values: list[ir.Value], bits: int, sensitivity: Sensitivity, symmetric: bool = False
) -> Term:
    parts = [part for value in values for part in sensitivity.parts(value)]
    ids = np.concatenate([sensitivity.scaling.ids(part.value) for part in parts])
    size = np.concatenate([_reach(part, bits) for part in parts])
    # A zero rounds to itself.
    harm = np.concatenate([part.gain * (np.mean(part.sketch.rows != 0, axis=0) + 0.01) for part in parts])
    signed = symmetric or any(part.sketch.lows.min() < -size.max() / 4 for part in parts)
    step = size.max() * (2 if signed else 1) / 2**bits
    return Term(ids, 0 * ids, size, harm, float(step**2 / 12 * harm.sum()))


def _reach(part: Part, bits: int) -> np.ndarray:
    """How far a channel must be kept. A narrow grid clips the rare values anyway."""
    sketch = part.sketch
    typical = np.maximum(sketch.highs.mean(axis=0), -sketch.lows.mean(axis=0)).astype(np.float64)
    reach = np.sqrt(typical * sketch.magnitude)
    if is_table(part.value):  # a transformer's quiet neuron is only waiting for its kind of picture
        reach = np.maximum(reach, max(np.percentile(reach, 80), _BURST_SHARE * _loudest_burst(sketch)))
    return np.asarray(
        reach if bits > 4 else np.sqrt(reach * np.sqrt(np.square(sketch.rows).mean(axis=0)) * 3)
    )


def _loudest_burst(sketch: Sketch) -> float:
    """The peak among rectified channels that are loud in few samples. Any other may fire as hard, unseen."""
    if sketch.lows.min() < -sketch.highs.max() / 4:
        return 0.0
    peaks = sketch.highs.max(axis=0)
    return float(peaks.max(where=sketch.highs.min(axis=0) < peaks / 2, initial=0))


def _weight_terms(
    layer: Layer, regions: Regions, rules: Quantization, sensitivity: Sensitivity
) -> Iterator[Term]:
    integer, groups, filters = layer.name in regions.integer, layer.groups, layer.filters
    per_channel = not integer or layer.node.op_type in rules.per_channel
    if per_channel and filters.shape[2] == 1:
        return  # each weight scale already follows one channel
    inward, outward = sensitivity.scaling.ids(layer.input), sensitivity.scaling.ids(layer.output)
    variance, gain = (
        _input_variance(layer, sensitivity),
        sensitivity.gain(layer.output).reshape(groups, -1, 1),
    )
    rows = np.maximum(filters.max(axis=(2, 3)), -filters.min(axis=(2, 3)))[..., None].astype(np.float64)
    limit = weight_limits(layer, regions.weight_bits[layer.name], rules, integer)[1]
    step = (rows if per_channel else rows.max()) / limit
    exposure = gain * filters.shape[3] * variance.sum(axis=2, keepdims=True)
    noise = _WEIGHT_SHARE * float((step**2 / 12 * exposure).sum())
    if filters.shape[2] == 1:
        yield Term(outward, inward.repeat(len(outward) // groups), rows.ravel(), exposure.ravel(), noise)
    else:
        share = (1 / np.maximum(rows**2, 1e-20)).astype(np.float32).swapaxes(1, 2)
        columns = np.sqrt(share @ layer.power) if per_channel else np.abs(filters).max(axis=(1, 3))
        yield Term(0 * inward, inward, columns.ravel().astype(np.float64), variance.ravel(), noise)
        if not per_channel:
            yield Term(outward, 0 * outward, rows.ravel(), gain.ravel(), noise)
    if integer and rules.bias == "int8":
        size = np.abs(layer.bias).astype(np.float64)
        noise = _BIAS_SHARE * float((size.max() / 127) ** 2 / 12 * gain.sum())
        yield Term(outward, 0 * outward, size, gain.ravel(), noise)


def _input_variance(layer: Layer, sensitivity: Sensitivity) -> np.ndarray:
    """As [group, 1, channel]. For a product before a gate, only of the range that the gate tells apart."""
    sketches = sensitivity.scaling.sketches
    variance = sketches[name_of(layer.input)].variance.reshape(layer.groups, 1, -1)
    if layer.filters.shape[1:] == (1, 1, 1) and (seen := sketches.get(name_of(layer.output))):
        return np.asarray(np.minimum(variance, seen.variance.reshape(-1, 1, 1) / (layer.power + 1e-30)))
    return variance


def _activation_need(
    values: list[ir.Value], bits: int, rules: Quantization, sensitivity: Sensitivity
) -> Need:
    free = activation_grid(sensitivity.weighed(values), bits, rules.model_copy(update={"scales": "any"}))
    return Need(activation_term(values, bits, sensitivity, rules.symmetric), float(free.scale))


def _layer_needs(
    layer: Layer, regions: Regions, rules: Quantization, sensitivity: Sensitivity
) -> Iterator[Need]:
    terms = list(_weight_terms(layer, regions, rules, sensitivity))
    inward, outward = sensitivity.scaling.ids(layer.input), sensitivity.scaling.ids(layer.output)
    limit = weight_limits(layer, regions.weight_bits[layer.name], rules, True)[1]
    for term in terms[:1]:  # the fit makes up for much of a coarse weight grid
        whole = replace(term, up=outward, down=inward, noise=term.noise / 2)
        yield Need(whole, float(np.abs(layer.weight).max()) / limit)
