"""Sigmoid and SiLU from the DPU's hard sigmoid."""

import onnx_ir as ir

from edgekit.graph.edit import Builder
from edgekit.graph.nodes import input_of


def sigmoid(node: ir.Node) -> bool:
    build = Builder(node)
    build.replace(build.op("HardSigmoid", input_of(node), alpha=1 / 6, beta=0.5))
    return True
