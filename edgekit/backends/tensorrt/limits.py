"""What TensorRT 8.2's parser takes: the profile's `[operators]` table, applied to one node."""

import onnx_ir as ir

from edgekit.backends.parsers import Parser
from edgekit.backends.rules.resampling import TENSORRT, is_plain, spelling_of
from edgekit.graph.nodes import attribute, constant_input, input_of, is_op, optional_input, shape_of

_TYPE = ir.DataType
# The parser narrows the 64-bit types itself.
_TYPES = (_TYPE.FLOAT, _TYPE.FLOAT16, _TYPE.DOUBLE, _TYPE.INT8, _TYPE.INT32, _TYPE.INT64, _TYPE.BOOL)
_STORED_INPUTS = {
    **dict.fromkeys(("Conv", "ConvTranspose", "InstanceNormalization"), (1, 2)),
    **dict.fromkeys(("Squeeze", "Unsqueeze", "ReduceSum", "CumSum", "TopK"), (1,)),
    "Slice": (3,),
}


class Limits(Parser):
    max_top_k: int
    workspace_mb: int

    def beyond(self, node: ir.Node) -> str | None:
        for value in [*node.inputs, *node.outputs]:
            if value is not None and value.dtype is not None and value.dtype not in _TYPES:
                kind = value.dtype.name.lower()
                return f"uses the {kind} tensor '{value.name}', and {self.parser} takes float32 but no {kind}"
        for index in _STORED_INPUTS.get(node.op_type, ()):
            if (value := optional_input(node, index)) is not None and value.const_value is None:
                return f"computes '{value.name}', which {self.parser} takes only as a constant"
        if is_op(node, "MaxPool", "AveragePool", "LpPool"):
            return _beyond_pool(node)
        if is_op(node, "TopK") and (count := constant_input(node, 1)) is not None and count > self.max_top_k:
            return f"keeps {count.item()} values, and the limit is {self.max_top_k}"
        return _beyond_others(node)


def _beyond_pool(node: ir.Node) -> str | None:
    if len(attribute(node, "kernel_shape")) not in (2, 3):
        return "is neither 2-D nor 3-D"
    if max(attribute(node, "dilations", [1])) > 1:
        return "is dilated, which TensorRT's pooling is not"
    return (
        "gives indices, which TensorRT's pooling does not" if any(v.name for v in node.outputs[1:]) else None
    )


def _beyond_others(node: ir.Node) -> str | None:
    match node.op_type:
        case "Resize" | "ArgMax" | "ArgMin" | "TopK" if input_of(node).dtype not in _TYPES[:3]:
            return "works on integers, and TensorRT does it for floats only"
        case "Resize" if not is_plain(node, TENSORRT):
            return f"resizes in a way that TensorRT lacks ({' '.join(spelling_of(node)).strip()})"
        case "ConvTranspose" if min(attribute(node, "pads", [0])) < 0:
            return "has negative padding"
        case "InstanceNormalization" if not 3 <= len(shape_of(input_of(node))) <= 5:
            return "needs an input of 3 to 5 axes"
        case "Einsum":
            return _beyond_einsum(node)
    return None


def _beyond_einsum(node: ir.Node) -> str | None:
    terms = attribute(node, "equation").replace(" ", "").partition("->")[0].split(",")
    if any("." in term or len(set(term)) < len(term) for term in terms):
        return "has an ellipsis or a diagonal, which TensorRT's Einsum lacks"
    sizes = {
        pair for i, term in enumerate(terms) for pair in zip(term, shape_of(input_of(node, i)), strict=True)
    }
    return "broadcasts, which TensorRT's Einsum does not" if len(sizes) > len(dict(sizes)) else None
