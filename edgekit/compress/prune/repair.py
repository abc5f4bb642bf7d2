"""Refitting every layer after a cut, so that the channels left give what they gave before."""

from collections.abc import Container

import numpy as np
import onnx_ir as ir

from edgekit.compress.feeds import Feeds
from edgekit.compress.fit.algebra import product
from edgekit.compress.fit.problem import Problem
from edgekit.compress.fit.walk import Depth, walk
from edgekit.compress.prune.groups import Groups
from edgekit.graph.edit import Builder
from edgekit.graph.layers import as_layer, layers_of
from edgekit.graph.nodes import is_float, is_op, reads, shape_of

_DEPTH = Depth(samples=128, patches=4096, patches_per_column=4, columns=4608)
_ROUNDS = 3
_LONGEST_STRIDE = 3.0


def narrowed_teacher(model: ir.Model, groups: Groups, keep: np.ndarray) -> ir.Model:
    """The uncut model, in which the name of a sum, or of a layer's input or output, gives kept channels."""
    teacher = model.clone()
    for node in list(teacher.graph):
        value = node.outputs[0]
        read = any(as_layer(reader) or is_op(reader, "GlobalAveragePool") for reader in value.consumers())
        if (read or as_layer(node) or is_op(node, "Add")) and is_float(value) and len(shape_of(value)) > 1:
            kept = keep[groups.channel_units(value)]
            if not kept.all():
                narrow = Builder(node, after=True).op("Gather", value, np.flatnonzero(kept), axis=1)
                narrow.name, value.name = value.name, narrow.name
    return teacher


def downstream(model: ir.Model, first: Container[str]) -> list[ir.Node]:
    """The nodes named in `first` and all that depend on them, in order."""
    affected: dict[ir.Node, None] = {}
    for node in model.graph:
        if node.name in first or any(value.producer() in affected for value in reads(node)):
            affected[node] = None
    return list(affected)


def repair(student: ir.Model, teacher: ir.Model, feeds: Feeds, first: set[str]) -> None:
    """Refit the layers named in `first` and all that follow them."""
    affected = set(downstream(student, first))
    names = [layer.name for layer in layers_of(student) if layer.node in affected]
    for visit in walk(student, teacher, feeds.augmented(_DEPTH.samples), names, _DEPTH):
        problem = Problem(visit, visit.layer.filters, visit.layer.bias)
        if visit.floor is None:
            for system, own in problem.stretches(_DEPTH.columns):
                problem.weights[:, own] += system.refit(problem.residual)
            problem.restore_spread()
        else:
            _fit_rectified(problem, problem.targets + problem.target_mean - visit.floor)
        visit.layer.assign(problem.filters, problem.bias)


def _fit_rectified(problem: Problem, wanted: np.ndarray) -> None:
    """Least squares in which an output that should be below 0 may be anywhere there.

    Most are, so a plain fit spends the channels that are left on values that the rectifier discards.
    `wanted` is the rectifier's input in the float network.
    """
    for system, own in problem.stretches(_DEPTH.columns):
        got, shift = wanted - problem.residual, np.zeros_like(problem.target_mean)
        for _ in range(_ROUNDS):
            counted = (wanted > 0) | (got > 0)
            miss = (np.maximum(wanted, 0) - got) * counted
            level = miss.mean(axis=1, keepdims=True)
            change = system.refit(miss - level)
            effect = product(problem.inputs[..., own], change) + level
            # Only the outputs that count resist a change, so each channel can take a longer step.
            stride = (_dot(miss, effect) / (_dot(effect * counted, effect) + 1e-30)).clip(0, _LONGEST_STRIDE)
            problem.weights[:, own] += change * stride
            shift += level * stride
            got += effect * stride
        problem.target_mean += shift
        problem.residual -= shift


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("gno,gno->go", first, second)[:, None])
