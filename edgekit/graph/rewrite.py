"""Tables of rewrite rules, and the loop that applies them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from edgekit.graph.edit import tidy
from edgekit.graph.nodes import is_static, reads


@dataclass(frozen=True)
class Rule:
    """`apply` rewrites the graph at a node of one of `ops` and says whether it did."""

    name: str
    ops: tuple[str, ...]
    apply: Callable[[ir.Node], bool]
    exact: bool = True


@dataclass(frozen=True)
class Rewrite:
    rule: str
    node: str
    op: str
    exact: bool


def rewrite(model: ir.Model, rules: Sequence[Rule]) -> list[Rewrite]:
    """Apply the rules in place until none fits. They only meet nodes whose shapes are all known."""
    done: list[Rewrite] = []
    while True:
        before = len(done)
        for node in model.graph:
            fitting = [rule for rule in rules if node.op_type in rule.ops and node.domain == ""]
            if fitting and node.graph is not None and all(map(is_static, [*reads(node), node.outputs[0]])):
                name, op = node.name or "", node.op_type
                if rule := next((rule for rule in fitting if rule.apply(node)), None):
                    done.append(Rewrite(rule.name, name, op, rule.exact))
        if len(done) == before:
            tidy(model)
            return done
