"""What ATC accepts and what the Ascend 310 computes, from Huawei's sources. It imports nothing of edgekit."""

import json
import re
import zipfile

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

PARSED = """
Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization BitShift Cast Ceil
Celu Clip Compress Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace Det Div
Dropout Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather GatherElements GatherND Gemm
GlobalAveragePool GlobalLpPool GlobalMaxPool Greater HardSigmoid Hardmax Identity If InstanceNormalization
IsInf IsNaN LRN LSTM LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization LpPool MatMul Max MaxPool
MaxRoiPool MaxUnpool Mean MeanVarianceNormalization Min Mod Mul Multinomial Neg NonMaxSuppression NonZero Not
OneHot Or PRelu Pad Pow RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range Reciprocal
ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
ReduceSumSquare Relu Reshape Resize ReverseSequence RoiAlign Round ScatterElements ScatterND Selu Shape Shrink
Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh
TfIdfVectorizer ThresholdedRelu Tile TopK Transpose Unsqueeze Upsample Where Xor AscendQuant AscendDequant
""".split()  # noqa: SIM905


def half(array):
    with np.errstate(over="ignore"):
        return np.asarray(array).astype(np.float16).astype(np.float32)


def attributes_of(node):
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def evaluate(model, feed, float16=False):
    """Outputs of a file in ATC's dialect, read as ATC reads it. With `float16`, rounded as on the 310."""
    narrow = half if float16 else np.float32
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer} | dict(feed)
    offsets = {}
    for node in model.graph.node:
        inputs = [values[name] if name else None for name in node.input]
        if node.op_type == "AscendQuant":
            floats = {a.name: a.f for a in node.attribute if a.type == onnx.AttributeProto.FLOAT}
            scale, offset = floats.get("scale", 0.0), floats.get("offset", 0.0)
            shifted = narrow(narrow(narrow(inputs[0]) * narrow(scale)) + np.float32(offset))
            results, offsets[node.output[0]] = [np.rint(shifted).clip(-128, 127).astype(np.int8)], offset
        elif node.op_type == "AscendDequant":
            results = [narrow(_dequantized(*inputs, float16))]
        elif node.input and node.input[0] in offsets:
            wide = [
                inputs[0] - np.float32(offsets[node.input[0]]),
                *(x.astype(np.float32) for x in inputs[1:]),
            ]
            results = [_standard(model, node, wide)[0].astype(np.int32)]
        else:
            if node.op_type != "Resize":  # whose other inputs are settings
                inputs = [narrow(x) if _is_float(x) else x for x in inputs]
            results = [narrow(y) if _is_float(y) else y for y in _standard(model, node, inputs)]
        values.update(zip(node.output, results, strict=True))
    return [values[output.name] for output in model.graph.output]


def _is_float(array):
    return array is not None and array.dtype == np.float32


def _dequantized(total, words, float16):
    multiplier = (words & np.uint64(0xFFFFFFFF)).astype(np.uint32).view(np.float32)
    if float16:
        multiplier = np.where(multiplier < 2.0**-14, half(np.sqrt(multiplier)) ** 2, half(multiplier))
    return total.astype(np.float32) * multiplier.reshape(-1, *[1] * (total.ndim - 2))


def _standard(model, node, inputs):
    """One standard node in ONNX Runtime, less the attributes that ATC's parser drops."""
    attributes = attributes_of(node)
    if node.op_type == "Gemm":
        attributes.update(alpha=1.0, beta=1.0)
    if node.op_type == "Resize":
        flagged = attributes.get("coordinate_transformation_mode") in (
            b"align_corners",
            b"pytorch_half_pixel",
        )
        attributes["nearest_mode"] = "round_prefer_ceil" if flagged else "floor"
        attributes.update({} if flagged else {"coordinate_transformation_mode": "asymmetric"})
    names = ["" if array is None else f"in{index}" for index, array in enumerate(inputs)]
    feed = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    # Stored weights take the kernels that they take in a whole model, and so its order of adding.
    stored = [numpy_helper.from_array(feed.pop(name), name) for name in names[1:] if name]
    typed = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feed.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
    graph = helper.make_graph(
        [helper.make_node(node.op_type, names, node.output, **attributes)], "n", typed, outputs, stored
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    one = helper.make_model(graph, opset_imports=model.opset_import, ir_version=7)
    return ort.InferenceSession(one.SerializeToString(), options).run(None, feed)


def read_aipp(text):
    block = re.fullmatch(r"\s*aipp_op\s*\{(.*)\}\s*", text, re.S)[1]
    return dict(
        re.fullmatch(r"\s*(\w+)\s*:\s*(\S+)\s*", line).groups() for line in block.strip().splitlines()
    )


def apply_aipp(settings, pixels):
    """uint8 NHWC to the graph's NCHW input."""
    assert pixels.dtype == np.uint8
    assert pixels.shape[1:] == (int(settings["src_image_size_h"]), int(settings["src_image_size_w"]), 3)
    pixels = pixels[..., ::-1] if settings.get("rbuv_swap_switch") == "true" else pixels
    mean, low, gain = (
        np.float32([settings.get(f"{key}_chn_{channel}", default) for channel in range(3)])
        for key, default in (("mean", 0), ("min", 0), ("var_reci", 1))
    )
    return ((pixels - mean - low) * gain).transpose(0, 3, 1, 2)


class OfflineModel:
    """An .om file of the stand-in `atc`. `inputs` and `outputs` are lists of (name, shape, dtype)."""

    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.model = onnx.load_from_string(archive.read("model.onnx"))
            header = json.loads(archive.read("header.json"))
        self.soc_version, self.aipp = header["soc_version"], header["aipp"]
        self.inputs, self.outputs = (
            list(map(_port, side)) for side in (self.model.graph.input, self.model.graph.output)
        )
        if self.aipp:
            name, (batch, channels, height, width), _ = self.inputs[0]
            self.inputs[0] = name, (batch, height, width, channels), np.dtype(np.uint8)

    def run(self, arrays):
        arrays = [apply_aipp(self.aipp, arrays[0]), *arrays[1:]] if self.aipp else arrays
        feed = {port[0]: array for port, array in zip(self.inputs, arrays, strict=True)}
        return evaluate(self.model, feed, float16=True)


def _port(value):
    tensor = value.type.tensor_type
    shape = tuple(dim.dim_value for dim in tensor.shape.dim)
    return value.name, shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type)
