"""Visiting the layers of a compressed network in order, each with the data to fit it to the float one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edgekit.compress.feeds import Feeds
from edgekit.compress.fit.patches import Patches
from edgekit.compress.fit.sweep import Sweep, sample_counts
from edgekit.graph.layers import Layer, layers_of
from edgekit.graph.nodes import clip_bounds, input_of, is_float, is_op, name_of, reads, sole_consumer
from edgekit.progress import track

MEMORY = 320 * 2**20  # for the activations held
_MAX_ELEMENTS = 2**26  # in one layer's patches


@dataclass(frozen=True)
class Depth:
    """How much data a fit uses."""

    samples: int
    patches: int  # for each layer, at least
    patches_per_column: int
    columns: int  # a wider layer is solved a stretch of columns at a time, so that H stays small

    def patch_count(self, layer: Layer) -> int:
        groups, outputs, channels, taps = layer.filters.shape
        wanted = max(self.patches, self.patches_per_column * min(channels * taps, self.columns))
        return max(1, min(wanted, _MAX_ELEMENTS // (groups * max(channels * taps, outputs))))


@dataclass(frozen=True)
class Visit:
    layer: Layer
    inputs: np.ndarray  # [group, patch, column], from the compressed network
    targets: np.ndarray | None  # [group, patch, output channel], if the float network has this output
    floor: np.ndarray | None  # where a rectifier follows: the outputs below which it gives 0


def walk(
    student: ir.Model, teacher: ir.Model, feeds: Feeds, names: Iterable[str], depth: Depth
) -> Iterator[Visit]:
    """Visit the named layers of `student`. What the caller assigns to one is what later ones see."""
    chosen, known = set(names), ir.convenience.create_value_mapping(teacher.graph)
    layers = [layer for layer in layers_of(student) if layer.name in chosen]
    if not layers:
        return
    layers, own = _shallowest_first(student, layers), ir.convenience.create_value_mapping(student.graph)
    behind = _last_layer_behind(student, layers)
    aims = [_aim(layer, known, behind) for layer in layers]
    ours = Sweep(
        student.graph, [[layer.input, *shortcut] for layer, (_, shortcut) in zip(layers, aims, strict=True)]
    )
    theirs = Sweep(teacher.graph, [goal for goal, _ in aims])
    counts = sample_counts(
        ours.sample_bytes() + theirs.sample_bytes(), min(len(feeds), depth.samples), MEMORY
    )
    for layer, (goal, shortcut), count in track(
        list(zip(layers, aims, counts, strict=True)), "Fitting layers"
    ):
        joining = feeds.subset(count, start=len(ours))
        for sweep in (ours, theirs):
            sweep.keep(count)
            sweep.advance()
            if joining:
                sweep.admit(joining)
        patches = Patches(layer, count, depth.patch_count(layer))
        targets = patches.outputs(theirs.arrays(goal[0])) if goal else None
        floor = np.zeros((), np.float32)
        if targets is not None and shortcut:
            floor = -patches.outputs(ours.arrays(shortcut[0]))
            targets = targets + floor
        rectified = bool(goal) and _is_rectified(own[name_of(goal[0])])
        yield Visit(layer, patches.inputs(ours.arrays(layer.input)), targets, floor if rectified else None)


def _is_rectified(value: ir.Value) -> bool:
    after = sole_consumer(value)
    if is_op(after, "Clip") and (bounds := clip_bounds(after)) is not None:
        return bounds[0] == 0
    return is_op(after, "Relu")


def _aim(
    layer: Layer, known: dict[str, ir.Value], behind: dict[ir.Node | None, int]
) -> tuple[list[ir.Value], list[ir.Value]]:
    """The teacher's value to match, and the student's shortcut that is added on the way to it.

    A layer that ends a residual branch aims at the sum, so that it also cancels the shortcut's error.
    """
    result, after = layer.output, sole_consumer(layer.output)
    while is_op(after, "QuantizeLinear", "DequantizeLinear"):
        result, after = after.outputs[0], sole_consumer(after.outputs[0])
    if is_op(after, "Add") and after.outputs[0].name in known:
        shortcut = input_of(after, 1 - after.inputs.index(result))
        settled = behind.get(shortcut.producer(), -1) < behind[layer.node]
        if is_float(shortcut) and shortcut.shape == result.shape and settled:
            return [known[after.outputs[0].name or ""]], [shortcut]
    if is_op(after, "Sigmoid", "HardSigmoid") and layer.filters.shape[1:] == (1, 1, 1):
        return [], []  # its input saturates where the gate is shut, and a refit would steepen it to make up
    twin = known.get(layer.output.name or "")
    return ([twin] if twin is not None and twin.shape == layer.output.shape else []), []


def _last_layer_behind(model: ir.Model, layers: Sequence[Layer]) -> dict[ir.Node | None, int]:
    """For each node, the place in `layers` of the last one that it depends on or is."""
    behind: dict[ir.Node | None, int] = {layer.node: index for index, layer in enumerate(layers)}
    for node in model.graph:
        if node not in behind:
            behind[node] = max((behind.get(value.producer(), -1) for value in reads(node)), default=-1)
    return behind


def _shallowest_first(model: ir.Model, layers: list[Layer]) -> list[Layer]:
    """So that a block's shortcut is settled before its longer branch, which can then make up for it."""
    own, depth = {layer.node for layer in layers}, dict[ir.Node | None, int]()
    for node in model.graph:
        depth[node] = max((depth.get(value.producer(), 0) for value in reads(node)), default=0) + (
            node in own
        )
    return sorted(layers, key=lambda layer: depth[layer.node])
