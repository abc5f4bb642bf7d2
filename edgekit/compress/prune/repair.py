"""Refitting every layer after a cut, so that the channels left give what they gave before."""

import numpy as np
import onnx_ir as ir

from edgekit.compress.feeds import Feeds
from edgekit.compress.fit.problem import Problem
from edgekit.compress.fit.walk import Depth, walk
from edgekit.compress.prune.groups import Groups
from edgekit.graph.edit import Builder
from edgekit.graph.layers import as_layer, layers_of
from edgekit.graph.nodes import is_float, is_op, reads, shape_of

_DEPTH = Depth(samples=128, patches=4096, patches_per_column=4, columns=4608)


def narrowed_teacher(model: ir.Model, groups: Groups, keep: np.ndarray) -> ir.Model:
    """The uncut model, in which the name of a layer's or a sum's output leads to its kept channels only."""
    teacher = model.clone()
    for node in list(teacher.graph):
        value = node.outputs[0]
        if (as_layer(node) or is_op(node, "Add")) and is_float(value) and len(shape_of(value)) > 1:
            kept = keep[groups.channel_units(value)]
            if not kept.all():
                narrow = Builder(node, after=True).op("Gather", value, np.flatnonzero(kept), axis=1)
                narrow.name, value.name = value.name, narrow.name
    return teacher


def repair(student: ir.Model, teacher: ir.Model, feeds: Feeds, first: set[str]) -> None:
    """Refit the layers named in `first` and all that follow them."""
    affected: set[ir.Node | None] = set()
    for node in student.graph:
        if node.name in first or any(value.producer() in affected for value in reads(node)):
            affected.add(node)
    names = [layer.name for layer in layers_of(student) if layer.node in affected]
    for visit in walk(student, teacher, feeds.augmented(_DEPTH.samples), names, _DEPTH):
        problem = Problem(visit, visit.layer.filters, visit.layer.bias)
        for system, own in problem.stretches(_DEPTH.columns):
            problem.weights[:, own] += system.refit(problem.residual)
        problem.restore_spread()
        visit.layer.assign(problem.filters, problem.bias)
