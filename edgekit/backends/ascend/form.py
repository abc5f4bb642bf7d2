"""The ONNX dialect that ATC reads: AscendQuant, an integer layer, AscendDequant."""

import numpy as np
import onnx_ir as ir

from edgekit.backends.ascend.arithmetic import IntegerLayer
from edgekit.graph.edit import Builder, redirect, set_attribute, set_input


def write_integer_layer(integer: IntegerLayer) -> None:
    layer, node = integer.layer, integer.layer.node
    weight, bias, multiplier = integer.weight, integer.bias, integer.multiplier
    before, after = Builder(node), Builder(node, after=True)
    # ATC reads `scale` and `offset` as 0 unless they are floats.
    attributes = {
        "scale": integer.scale,
        "offset": float(integer.grid.zero),
        "dst_type": "INT8",
        "quant_bit": 8,
    }
    source = integer.clipped(before, layer.input)
    quantized = before.op("AscendQuant", source, **attributes)
    quantized.dtype, quantized.shape = ir.DataType.INT8, source.shape
    node.replace_input_with(0, quantized)
    if node.op_type == "Gemm":
        set_attribute(node, "transB", 0)
        weight = weight.T
    set_input(node, 1, weight)
    set_input(node, 2, bias)  # with no correction for the offset: ATC adds that

    total = layer.output
    # The low half of each word holds the bits of a float32. The high half, a shift and an offset, stays 0.
    result = after.op("AscendDequant", total, multiplier.view(np.uint32).astype(np.uint64))
    result.dtype, result.shape = ir.DataType.FLOAT, total.shape
    redirect(total, result, keep=[result.producer()])
    total.type = ir.TensorType(ir.DataType.INT32)
