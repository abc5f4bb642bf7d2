"""A checker for files in ATC's dialect, which ONNX's own checker and ONNX Runtime both reject.

It reads the file as written, and looks above all for what ATC would take without a word and get wrong.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from edgekit.backends.ascend.limits import Limits
from edgekit.backends.half import HALF_MAX
from edgekit.graph.layers import LAYER_OPS
from edgekit.graph.nodes import attribute, constant_input, describe, input_of, is_op

_OWN_OPS = ("AscendQuant", "AscendDequant")


def faults_of(model: ir.Model, limits: Limits) -> list[str]:
    faults = []
    if dict(model.opset_imports) != {"": limits.opset}:
        faults.append(f"the file must import opset {limits.opset} alone, not {dict(model.opset_imports)}")
    known = {*model.graph.inputs, *model.graph.initializers.values()}
    for node in model.graph:
        faults += [f"{describe(node)} {fault}" for fault in _node_faults(node, limits, known)]
        known.update(node.outputs)
    return faults


def _node_faults(node: ir.Node, limits: Limits, known: set[ir.Value]) -> Iterator[str]:
    if unknown := [value.name for value in node.inputs if value is not None and value not in known]:
        yield f"reads '{unknown[0]}' before anything gives it"
    elif node.domain or node.op_type not in (*limits.supported, *_OWN_OPS):
        yield "has no parser"
    elif node.op_type == "AscendQuant":
        yield from _quant_faults(node)
    elif node.op_type == "AscendDequant":
        yield from _dequant_faults(node)
    elif node.op_type in LAYER_OPS and is_op(input_of(node).producer(), "AscendQuant"):
        yield from _layer_faults(node)


def _quant_faults(node: ir.Node) -> Iterator[str]:
    found = [node.attributes.get(name) for name in ("scale", "offset")]
    if any(item is None or item.type != ir.AttributeType.FLOAT for item in found):
        yield "needs a FLOAT scale and offset, or ATC reads them as 0"
        return
    scale, offset = attribute(node, "scale"), attribute(node, "offset")
    if not 0 < scale <= HALF_MAX * (1 + 1e-6):
        yield f"has the scale {scale:g}, outside float16"
    if offset not in range(-128, 128):
        yield f"has the offset {offset:g}, which is no int8"
    if node.outputs[0].is_graph_output() or not all(
        is_op(n, *LAYER_OPS) for n in node.outputs[0].consumers()
    ):
        yield "gives integers to something other than a layer"


def _layer_faults(node: ir.Node) -> Iterator[str]:
    weight, bias = constant_input(node, 1), constant_input(node, 2)
    if weight is None or weight.dtype != np.int8:
        yield "needs a constant int8 weight"
    if len(node.inputs) > 2 and (bias is None or bias.dtype != np.int32):
        yield "needs a constant int32 bias"
    if attribute(node, "transA") or attribute(node, "transB"):
        yield "may not transpose its operands"
    if [reader.op_type for reader in node.outputs[0].consumers()] != ["AscendDequant"]:
        yield "must be read by one AscendDequant alone"


def _dequant_faults(node: ir.Node) -> Iterator[str]:
    layer, words = input_of(node).producer(), constant_input(node, 1)
    weight = constant_input(layer, 1) if is_op(layer, *LAYER_OPS) else None
    if layer is None or weight is None or not is_op(input_of(layer).producer(), "AscendQuant"):
        yield "does not follow an integer layer"
    elif words is None or words.dtype != np.uint64 or words.ndim != 1:
        yield "needs a 1-D uint64 constant"
    elif len(words) not in (1, _most_multipliers(layer, weight)):
        yield f"has {len(words)} multipliers, which {describe(layer)} cannot take"
    elif (words >> np.uint64(32)).any():
        yield "has a shift or a weight offset in its upper bits"
    elif not (0 < (scales := words.astype(np.uint32).view(np.float32)).min() <= scales.max() <= HALF_MAX):
        yield "has a multiplier that is not a positive float16"


def _most_multipliers(layer: ir.Node, weight: np.ndarray) -> int:
    if layer.op_type == "ConvTranspose":
        return int(weight.shape[1] * attribute(layer, "group", 1))
    return len(weight) if layer.op_type == "Conv" else 1
