"""Visiting the layers of a compressed network in order, each with the data to fit it to the float one."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edgekit.compress.feeds import Feeds
from edgekit.compress.fit.patches import Patches
from edgekit.compress.fit.sweep import Sweep, sample_counts
from edgekit.graph.layers import Layer, layers_of
from edgekit.graph.nodes import input_of, is_float, is_op, reads, shape_of, sole_consumer
from edgekit.progress import track

MAX_SAMPLES = 128
MEMORY = 600 * 2**20  # for the activations held
_MAX_ELEMENTS = 2**25  # in one layer's patches
PN = int(os.environ.get("PN", 16))
PMIN = int(os.environ.get("PMIN", 4096))
SKIP = int(os.environ.get("SKIP", 1))


@dataclass(frozen=True)
class Visit:
    layer: Layer
    inputs: np.ndarray  # [group, patch, column], from the compressed network
    targets: np.ndarray | None  # [group, patch, output channel], if the float network has this output


def walk(student: ir.Model, teacher: ir.Model, feeds: Feeds, names: Iterable[str]) -> Iterator[Visit]:
    """Visit the named layers of `student`. What the caller assigns to one is what later ones see."""
    chosen, known = set(names), ir.convenience.create_value_mapping(teacher.graph)
    layers = [layer for layer in layers_of(student) if layer.name in chosen]
    if not layers:
        return
    depth = _last_layer_behind(student, layers)
    aims = [_aim(layer, known, depth) for layer in layers]
    ours = Sweep(
        student.graph, [[layer.input, *shortcut] for layer, (_, shortcut) in zip(layers, aims, strict=True)]
    )
    theirs = Sweep(teacher.graph, [goal for goal, _ in aims])
    counts = sample_counts(ours.sample_bytes() + theirs.sample_bytes(), min(len(feeds), MAX_SAMPLES), MEMORY)
    for layer, (goal, shortcut), count in track(
        list(zip(layers, aims, counts, strict=True)), "Fitting layers"
    ):
        joining = feeds.subset(count, start=len(ours))
        for sweep in (ours, theirs):
            sweep.keep(count)
            sweep.advance()
            if joining:
                sweep.admit(joining)
        patches = Patches(layer, count, _patch_count(layer))
        targets = patches.outputs(theirs.arrays(goal[0])) if goal else None
        if targets is not None and shortcut:
            targets = targets - patches.outputs(ours.arrays(shortcut[0]))
        yield Visit(layer, patches.inputs(ours.arrays(layer.input)), targets)


def _patch_count(layer: Layer) -> int:
    groups, _, channels, taps = layer.filters.shape
    return max(1, min(max(PMIN, PN * channels * taps), 20_000, _MAX_ELEMENTS // (groups * channels * taps)))


def _aim(
    layer: Layer, known: dict[str, ir.Value], depth: dict[ir.Node | None, int]
) -> tuple[list[ir.Value], list[ir.Value]]:
    """The teacher's value to match, and the student's shortcut that is added on the way to it.

    A layer that ends a residual branch aims at the sum, so that it also cancels the shortcut's error.
    """
    result, after = layer.output, sole_consumer(layer.output)
    while is_op(after, "QuantizeLinear", "DequantizeLinear"):
        result, after = after.outputs[0], sole_consumer(after.outputs[0])
    if SKIP and is_op(after, "Add") and after.outputs[0].name in known:
        shortcut = input_of(after, 1 - after.inputs.index(result))
        settled = depth.get(shortcut.producer(), -1) < depth[layer.node]
        if is_float(shortcut) and shortcut.shape == result.shape and settled:
            return [known[after.outputs[0].name or ""]], [shortcut]
    twin = known.get(layer.output.name or "")
    return ([twin] if twin is not None and twin.shape == layer.output.shape else []), []


def _last_layer_behind(model: ir.Model, layers: Sequence[Layer]) -> dict[ir.Node | None, int]:
    """For each node, the place in `layers` of the last one that it depends on or is."""
    depth: dict[ir.Node | None, int] = {layer.node: index for index, layer in enumerate(layers)}
    for node in model.graph:
        if node not in depth:
            depth[node] = max((depth.get(value.producer(), -1) for value in reads(node)), default=-1)
    return depth
