"""What ATC and the chip take: the profile's `[operators]` table, applied to one node."""

import onnx_ir as ir

from edgekit.backends.parsers import Parser
from edgekit.backends.rules.resampling import ATC, is_plain, spelling_of
from edgekit.graph.layers import Layer
from edgekit.graph.nodes import attribute, input_of, is_op, shape_of


class Limits(Parser):
    max_kernel: int
    max_dilation: int
    max_stride: int
    max_pad: int
    max_width: int
    max_height: int

    def beyond(self, node: ir.Node) -> str | None:
        if any(value.name and 0 in shape_of(value) for value in node.outputs):
            return "gives an empty tensor, which ATC does not allow"
        if is_op(node, "Conv", "ConvTranspose"):
            return self._beyond_convolution(Layer(node))
        if is_op(node, "MaxPool") and attribute(node, "storage_order"):
            return "has storage_order = 1, and ATC takes only 0"
        if is_op(node, "Resize") and not is_plain(node, ATC):
            return f"resizes in a way that ATC would misread ({' '.join(spelling_of(node)).strip()})"
        if is_op(node, "Gemm") and (attribute(node, "alpha", 1.0), attribute(node, "beta", 1.0)) != (1, 1):
            return "has an alpha or beta, which ATC would drop"
        return None

    def _beyond_convolution(self, layer: Layer) -> str | None:
        size = shape_of(input_of(layer.node))[2:]
        for what, found, limit in (
            ("a kernel", layer.kernel, self.max_kernel),
            ("a dilation", layer.dilations, self.max_dilation),
            ("a stride", layer.strides, self.max_stride),
            ("padding", layer.pads, self.max_pad),
            ("an input width", size[-1:], self.max_width),
            ("an input height", size[-2:-1], self.max_height),
        ):
            if max(found, default=0) > limit:
                return f"has {what} of {max(found)}, and the chip's limit is {limit}"
        return None


def can_quantize(layer: Layer) -> bool:
    if layer.transposed and max(layer.dilations) > 1:
        return False
    return len(layer.kernel) in (0, 2)
