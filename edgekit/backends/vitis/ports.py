"""What the runtime needs to know about the DPU's inputs and outputs."""

from pathlib import Path
from typing import Any

from edgekit.backends.vitis.legalise import head_of
from edgekit.backends.vitis.program import Program
from edgekit.backends.vitis.tail import write_tail
from edgekit.backends.vitis.xmodel import channels_last, op_names
from edgekit.compress.plan import Plan
from edgekit.graph.edit import graph_of
from edgekit.graph.nodes import input_of, is_op, name_of, shape_of
from edgekit.runtime.tail import Step


def input_entries(program: Program) -> list[dict[str, Any]]:
    """Each input as the engine takes it: with its channels moved last, unless the model had them so."""
    names = op_names(program)
    entering = {input_of(step.node): step for step in program.steps if step.kind == "data"}
    entries = []
    for source in graph_of(program.steps[0].node).inputs:
        head = head_of(source)
        if (step := entering.get(head[-1].outputs[0] if head else source)) is None or source.dtype is None:
            continue
        entry = {
            "name": source.name,
            "tensor": names[step],
            "feed": "tensor",
            "dtype": source.dtype.numpy().name,
        }
        if all(is_op(node, "Cast") for node in head):
            entries.append({**entry, "shape": channels_last(step.shape), "layout": "nhwc"})
        else:
            entries.append({**entry, "shape": list(shape_of(source))})
    return entries


def outputs_and_tail(plan: Plan, program: Program, bundle: Path) -> tuple[list[dict[str, Any]], list[Step]]:
    """The engine's outputs, and the steps from them to the model's."""
    names, graph = op_names(program), plan.model.graph
    leaving = {names[step]: step for step in program.outputs.values()}
    outputs = [
        {"name": name, "shape": channels_last(step.shape), "dtype": "float32"}
        for name, step in leaving.items()
    ]
    turns = [
        {
            "op": "Transpose",
            "inputs": [names[step]],
            "outputs": [name_of(value)],
            "attributes": {"perm": [0, 3, 1, 2]},
        }
        for value, step in program.outputs.items()
    ]
    head = {node for source in graph.inputs for node in head_of(source)}
    nodes = [node for node in graph if node.name in plan.host and node not in head]
    return outputs, [*turns, *write_tail(nodes, list(graph.outputs), bundle)]
