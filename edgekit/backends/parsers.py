"""What the backends share whose vendor reads ONNX: legalising against a parser's list of operators."""

from collections.abc import Callable
from typing import Any

import onnx_ir as ir

from edgekit.backends.folding import fold_argmax
from edgekit.backends.opset import lower_opset
from edgekit.backends.protocol import Finding, Legality
from edgekit.backends.rules import apply_in_order
from edgekit.graph.load import signature_of
from edgekit.graph.nodes import is_static, name_of, reads, subgraphs
from edgekit.runtime.errors import InputError
from edgekit.target import Target
from edgekit.target.table import Table


class Parser(Table):
    """The part of a profile's `[operators]` table that every ONNX parser has."""

    parser: str  # its name, for messages
    opset: int
    supported: frozenset[str]


def legalise_for(
    parser: Parser, model: ir.Model, target: Target, beyond_limits: Callable[[ir.Node], str | None]
) -> Legality:
    """Apply the profile's rules, and refuse what the parser still could not take.

    `beyond_limits` says what is wrong with a supported node of known shapes, if anything.
    """
    rewrites, refused = apply_in_order(model, target.rules), {}
    for node in model.graph:
        if fault := _fault(parser, node, beyond_limits):
            refused[node.name] = Finding(name_of(node), node.op_type, *fault)
    # Whatever follows a tensor of open shape is no further news.
    follow = {node.name for node in model.graph if not all(map(is_static, reads(node)))}
    for finding in lower_opset(model.clone(), parser.opset):
        if finding.node not in follow:
            refused.setdefault(finding.node, finding)
    return Legality(rewrites, refused=list(refused.values()))


def _fault(
    parser: Parser, node: ir.Node, beyond_limits: Callable[[ir.Node], str | None]
) -> tuple[str, str] | None:
    if node.domain or node.op_type not in parser.supported:
        return (
            f"is unknown to {parser.parser}",
            "Replace it, or end the model before it and do the rest in a decoder.",
        )
    if any(subgraphs(node)):
        return "branches or loops on the data", "Export the model by tracing it."
    if not all(map(is_static, reads(node))):
        return None
    if not all(is_static(value) for value in node.outputs if value.name):
        return (
            "gives a tensor whose shape depends on the data",
            "End the model before it, and do the rest in a decoder.",
        )
    if problem := beyond_limits(node):
        return problem, "Change that in the model, and export it again."
    return None


def spell_for(parser: Parser, model: ir.Model, processing: dict[str, Any]) -> bool:
    """Bring a legal graph to the parser's opset, in place. Says whether it now ends in a class map."""
    argmax = fold_argmax(model, processing)
    if stuck := lower_opset(model, parser.opset):
        raise InputError("\n".join(map(str, stuck)))
    return argmax


def deploy_table(model: ir.Model, argmax: bool) -> dict[str, Any]:
    signature = signature_of(model)
    inputs, outputs = (
        [{"name": spec.name, "shape": list(spec.shape), "dtype": spec.dtype} for spec in specs]
        for specs in (signature.inputs, signature.outputs)
    )
    inputs = [{**entry, "feed": "tensor"} for entry in inputs]
    return {"model": "deploy/model.onnx", "inputs": inputs, "outputs": outputs, "argmax": argmax}
