"""Changing a graph while its names stay unique, its nodes sorted and its shapes known."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import onnx_ir as ir

from edgekit.graph.nodes import name_of, reads
from edgekit.graph.shapes import has_schema, infer

Operand = ir.Value | np.ndarray | np.generic | float | Sequence[int] | None

# Each name in use, with the last number that was tried behind it.
_TAKEN: WeakKeyDictionary[ir.Graph, dict[str | None, int]] = WeakKeyDictionary()


def graph_of(item: ir.Node | ir.Value) -> ir.Graph:
    assert item.graph is not None
    return item.graph


def fresh_name(graph: ir.Graph, stem: str) -> str:
    """A name that no node or value of the graph has."""
    if graph not in _TAKEN:
        names = [value.name for value in [*graph.inputs, *graph.initializers.values()]]
        for node in graph.all_nodes():
            names += [node.name, *(value.name for value in node.outputs)]
        _TAKEN[graph] = dict.fromkeys(names, 1)
    taken = _TAKEN[graph]
    name = stem
    while name in taken:
        taken[stem] += 1
        name = f"{stem}_{taken[stem]}"
    taken[name] = 1
    return name


def store(value: ir.Value, array: np.ndarray) -> None:
    """Make `array` the content of an initializer."""
    value.const_value = ir.Tensor(np.asarray(array, order="C"), name=value.name)
    # A clone shares its type object with the original, so it is replaced and not changed.
    value.type, value.shape = ir.TensorType(value.const_value.dtype), ir.Shape(array.shape)


def add_constant(graph: ir.Graph, stem: str, array: np.ndarray) -> ir.Value:
    value = ir.Value(name=fresh_name(graph, stem))
    store(value, array)
    graph.register_initializer(value)
    return value


def set_input(node: ir.Node, index: int, array: np.ndarray) -> None:
    """Give a node a constant input. Other readers of the old constant keep the old one."""
    if index >= len(node.inputs):
        node.resize_inputs(index + 1)
    old = node.inputs[index]
    if old is not None and old.is_initializer() and len(old.uses()) == 1 and not old.is_graph_output():
        store(old, array)
    else:
        node.replace_input_with(index, add_constant(graph_of(node), f"{node.name}/c{index}", array))


def set_attribute(node: ir.Node, name: str, value: Any) -> None:
    node.attributes[name] = ir.convenience.convert_attribute(name, value)


class Builder:
    """Adds nodes just before `anchor` (or just after it), named after it, with their shapes inferred.

    As operands, a float stands for a float32 scalar and a list of ints for an int64 vector.
    """

    def __init__(self, anchor: ir.Node, *, after: bool = False) -> None:
        self.anchor = anchor
        self.graph = graph_of(anchor)
        self._last = anchor if after else None
        self.made: list[ir.Node] = []

    def op(self, op_type: str, *operands: Operand, **attributes: Any) -> ir.Value:
        return self.node(op_type, operands, attributes).outputs[0]

    def reduce(self, op_type: str, value: ir.Value, axes: Sequence[int], *, keep: bool = False) -> ir.Value:
        """A reduction, with its axes where this opset wants them."""
        if op_type == "ReduceSum" or self.graph.opset_imports[""] >= 18:
            return self.op(op_type, value, axes, keepdims=int(keep))
        return self.op(op_type, value, axes=list(axes), keepdims=int(keep))

    def node(
        self,
        op_type: str,
        operands: Sequence[Operand],
        attributes: dict[str, Any],
        *,
        outputs: int = 1,
        domain: str = "",
    ) -> ir.Node:
        name = fresh_name(self.graph, f"{self.anchor.name}/{op_type}")
        inputs = [self._value(operand, f"{name}/c{index}") for index, operand in enumerate(operands)]
        values = [ir.Value(name=fresh_name(self.graph, f"{name}:{index}")) for index in range(outputs)]
        node = ir.node(op_type, inputs, attributes, domain=domain, outputs=values, name=name)
        if self._last is None:
            self.graph.insert_before(self.anchor, node)
        else:
            self.graph.insert_after(self._last, node)
            self._last = node
        if has_schema(node):
            infer(node)
        self.made.append(node)
        return node

    def replace(self, *results: ir.Value) -> None:
        """Remove the anchor. `results` stand for its outputs; new ones take over its names."""
        for old, new in zip(self.anchor.outputs, results, strict=False):
            if new.producer() not in self.made and old.is_graph_output():
                new = self.op("Identity", new)
            old.replace_all_uses_with(new, replace_graph_outputs=True)
            if (producer := new.producer()) in self.made:
                new.name, old.name = old.name, new.name
                if old is self.anchor.outputs[0]:
                    producer.name = self.anchor.name
        remove_dead(self.anchor)

    def _value(self, operand: Operand, stem: str) -> ir.Value | None:
        if operand is None or isinstance(operand, ir.Value):
            return operand
        if isinstance(operand, np.ndarray | np.generic):
            return add_constant(self.graph, stem, np.asarray(operand))
        dtype = np.int64 if isinstance(operand, Sequence) else np.float32
        return add_constant(self.graph, stem, np.asarray(operand, dtype))


def redirect(old: ir.Value, new: ir.Value, keep: Sequence[ir.Node | None]) -> None:
    """Make every reader of `old` but those in `keep` read `new`. A graph output keeps its name."""
    for node, index in list(old.uses()):
        if node not in keep:
            node.replace_input_with(index, new)
    if old.is_graph_output():
        outputs = graph_of(old).outputs
        for index in [index for index, output in enumerate(outputs) if output is old]:
            outputs[index] = new
        new.name, old.name = old.name, new.name


def remove_dead(node: ir.Node) -> None:
    """Remove a node whose outputs nothing reads, and then whatever only it read."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node.graph is None or any(value.uses() or value.is_graph_output() for value in node.outputs):
            continue
        graph, inputs = node.graph, reads(node)
        for inner in ir.traversal.RecursiveGraphIterator([node]):  # type: ignore[arg-type]
            inner.resize_inputs(0)
        graph.remove(node)
        for value in inputs:
            if (producer := value.producer()) is not None:
                pending.append(producer)
            elif value.is_initializer() and not value.uses() and not value.is_graph_output():
                del graph_of(value).initializers[name_of(value)]


def tidy(model: ir.Model) -> None:
    """Drop the nodes and constants that no output needs."""
    graph = model.graph
    for node in reversed(graph):
        remove_dead(node)
    for name, value in list(graph.initializers.items()):
        if not value.uses() and not value.is_graph_output():
            del graph.initializers[name]
