"""Rewriting a network into one DPU subgraph, between a head and a tail that the CPU does."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from edgekit.backends.protocol import Finding, Legality
from edgekit.backends.rules import rules_named
from edgekit.backends.rules.movement import MOVES, is_map, trace
from edgekit.backends.vitis.limits import Limits, doubt, needs_approximation
from edgekit.backends.vitis.oversize import LONE_ACTIVATIONS, size_rules
from edgekit.backends.vitis.tail import tail_can_do
from edgekit.graph.layers import as_layer, layers_of
from edgekit.graph.nodes import (
    describe,
    is_float,
    is_op,
    is_static,
    name_of,
    reads,
    shape_of,
    size_of,
    sole_consumer,
)
from edgekit.graph.rewrite import Rewrite, Rule, rewrite
from edgekit.graph.tokens import NORMS

_HOST_SHARE = 0.02  # of the multiply-adds, the most that a tail may do
# These cost nothing, and give each part of a head's output its own fix point.
_ALSO_IN_DECODER = ("split-writer",)
_NEVER_ON_DPU = ("MatMul", "Attention", *NORMS)  # in whatever layout


def legalise(model: ir.Model, names: Sequence[str], limits: Limits) -> Legality:
    graph, rewrites = model.graph, []
    for name in names:
        rules = rules_named([name])
        rewrites += rewrite(model, rules) if name in _ALSO_IN_DECODER else _before_decoder(model, rules)
    rewrites += _before_decoder(model, size_rules(limits)) + _before_decoder(model, LONE_ACTIVATIONS)
    head = {node for value in graph.inputs for node in head_of(value)}
    faults = {node: fault for node in graph if node not in head and (fault := limits.fault(node))}
    tail = _tail(graph, faults)
    body = [node for node in graph if node not in head and node not in tail]
    if refused := _batch_findings(graph) or _splits(model, faults, tail, head):
        return Legality(rewrites, frozenset(map(name_of, head | _decoder(graph))), refused)
    remedy = "No AMD document confirms that the DPU does this; compile fails if vai_c_xir disagrees."
    doubts = [Finding(name_of(node), node.op_type, text, remedy) for node in body if (text := doubt(node))]
    return Legality(rewrites, frozenset(map(name_of, head | tail)), unconfirmed=doubts)


def head_of(source: ir.Value) -> list[ir.Node]:
    """The nodes after an input that need no work, since its bytes already lie as the DPU wants them."""
    cast = sole_consumer(source)
    head = [cast] if is_op(cast, "Cast") and is_float(cast.outputs[0]) else []
    start = value = head[0].outputs[0] if head else source
    moves = []
    while is_op(node := sole_consumer(value), *MOVES) and len(node.outputs) == 1:
        moves.append(node)
        value = node.outputs[0]
        index = trace(value, start) if is_map(value) else None
        if index is not None and np.array_equal(
            index.transpose(0, 2, 3, 1).ravel(), np.arange(size_of(start))
        ):
            return head + moves
    return head


def _closed_forward(graph: ir.Graph, allowed: Callable[[ir.Node], bool]) -> set[ir.Node]:
    """The allowed nodes from which only allowed nodes can be reached."""
    found: set[ir.Node] = set()
    for node in reversed(graph):
        if found.issuperset(node.successors()) and allowed(node):
            found.add(node)
    return found


def _decoder(graph: ir.Graph) -> set[ir.Node]:
    """What comes after the last layers, and can be left as it is because the tail can do it."""
    return _closed_forward(graph, lambda node: as_layer(node) is None and tail_can_do(node))


def _before_decoder(model: ir.Model, rules: Iterable[Rule]) -> list[Rewrite]:
    rules, present = list(rules), {node.op_type for node in model.graph}
    if not any(present.intersection(rule.ops) for rule in rules):
        return []
    spared = _decoder(model.graph)

    def guarded(rule: Rule) -> Rule:
        return replace(rule, apply=lambda node: node not in spared and rule.apply(node))

    return rewrite(model, list(map(guarded, rules)))


def _tail(graph: ir.Graph, faults: dict[ir.Node, str]) -> set[ir.Node]:
    """Whatever follows a node that the DPU cannot run, and the last nodes that it would run less exactly."""
    decoder = _decoder(graph)
    tail = set(faults) | set(filter(needs_approximation, decoder - set(faults)))
    for node in graph:
        if any(value.producer() in tail for value in reads(node)):
            tail.add(node)
    for node in reversed(graph):
        # A Concat would put boxes and scores on one grid, and a gate would round probabilities.
        lossy = is_op(node, "Concat", "HardSigmoid") or (node not in faults and needs_approximation(node))
        if lossy and tail.issuperset(node.successors()) and tail_can_do(node):
            tail.add(node)
    return tail


def _batch_findings(graph: ir.Graph) -> list[Finding]:
    return [
        Finding(
            name_of(node),
            node.op_type,
            f"reads a batch of {shape_of(value)[0]}, and the DPU takes one image at a time",
            "Export the model with a batch of 1, or an open one.",
        )
        for value in graph.inputs
        if is_static(value) and len(shape_of(value)) > 1 and shape_of(value)[0] != 1
        for node in value.consumers()[:1]
    ]


def _splits(
    model: ir.Model, faults: dict[ir.Node, str], tail: set[ir.Node], head: set[ir.Node]
) -> list[Finding]:
    """The nodes at fault, if the tail is more than the runtime can do after one run of the DPU."""
    layers = layers_of(model)
    light = sum(layer.macs for layer in layers if layer.node in tail) <= _HOST_SHARE * sum(
        layer.macs for layer in layers
    )

    def possible(node: ir.Node) -> bool:
        early = any(value.is_graph_input() or value.producer() in head for value in reads(node))
        return tail_can_do(node) and not early and (light or as_layer(node) is None)

    done = _closed_forward(model.graph, possible)
    stuck = [node for node in faults if node not in done]
    # A node that is only at fault for reading another's odd result is no further news.
    causes = [
        node
        for node in stuck
        if is_op(node, *_NEVER_ON_DPU)
        or not any(value.producer() in faults and not is_map(value) for value in reads(node))
    ]
    # A transformer's reshapes come first in the graph, but taking them out would mend nothing.
    causes.sort(key=lambda node: not is_op(node, *_NEVER_ON_DPU))
    return [_split_finding(node, faults[node]) for node in causes] or [
        Finding(
            name_of(node), node.op_type, "cannot be done by the CPU after the DPU", "End the model before it."
        )
        for node in model.graph
        if node in tail and not possible(node)
    ]


def _split_finding(node: ir.Node, fault: str) -> Finding:
    if is_op(node, *_NEVER_ON_DPU):
        remedy = "The DPU runs only convolutional networks with BatchNorm: compile this for another target."
        return Finding(name_of(node), node.op_type, "is no DPU operator, and would split the model", remedy)
    before = next(filter(None, (value.producer() for value in reads(node))), None)
    other = f"end the model at {describe(before)}" if before else "do it before the model"
    problem = f"{fault}, and would split the model between the DPU and the CPU"
    return Finding(name_of(node), node.op_type, problem, f"Replace it and retrain, or {other}.")
