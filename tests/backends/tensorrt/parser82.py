"""What TensorRT 8.2's ONNX parser rejects, from NVIDIA's importer source. It imports nothing of edgekit.

`tensorrt-rtx` is far newer and takes much that 8.2 does not, so a file has to pass both.
"""

import onnx
from onnx import TensorProto, helper, numpy_helper

IMPORTED = """
Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Celu Clip
Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace DequantizeLinear Div Dropout
Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather GatherElements GatherND Gemm
GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual HardSigmoid Identity If ImageScaler
InstanceNormalization IsNaN LRN LSTM LeakyRelu Less LessOrEqual Log LogSoftmax Loop LpNormalization LpPool
MatMul Max MaxPool Mean Min Mul Neg NonMaxSuppression Not Or PRelu Pad ParametricSoftplus Pow QuantizeLinear
RNN RandomUniform RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ReverseSequence Round ScaledTanh
Scan Scatter ScatterElements ScatterND Selu Shape Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign
SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Unsqueeze Upsample Where
""".split()  # noqa: SIM905
CONSTANT_INPUTS = {
    "Squeeze": [1],
    "Unsqueeze": [1],
    "ReduceSum": [1],
    "CumSum": [1],
    "TopK": [1],
    "Slice": [3],
}
CONSTANT_INPUTS |= {"InstanceNormalization": [1, 2], "Conv": [2], "ConvTranspose": [2], "Resize": [2]}
COORDINATES = (b"half_pixel", b"pytorch_half_pixel", b"asymmetric", b"align_corners")


def assert_parses(path, has_int8):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [(entry.domain, entry.version) for entry in model.opset_import]) == (
        7,
        [("", 13)],
    )
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {
        value.name: value.type.tensor_type.elem_type
        for value in [*graph.input, *graph.value_info, *graph.output]
    }
    assert TensorProto.UINT8 not in types.values()
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    readers = [name for node in graph.node for name in node.input]
    for node in graph.node:
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        assert node.op_type in IMPORTED, node.op_type
        for index in CONSTANT_INPUTS.get(node.op_type, []):
            assert set(node.input[index : index + 1]) <= {"", *stored}, node.name
        if node.op_type in ("Conv", "ConvTranspose") and node.input[1] not in stored:
            dequantize = makers[node.input[1]]
            assert dequantize.op_type == "DequantizeLinear" and makers[dequantize.input[0]].input[0] in stored
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            assert has_int8, "error code 9: this GPU has no INT8"
            scale, zero = stored[node.input[1]], stored[node.input[2]]
            assert zero.dtype == "int8" and zero.shape == scale.shape and not zero.any() and (scale > 0).all()
            assert readers.count(node.output[0]) == 1
        if node.op_type == "QuantizeLinear":
            assert node.input[0] in stored or stored[node.input[1]].size == 1
        if node.op_type == "DequantizeLinear":
            assert makers[node.input[0]].op_type == "QuantizeLinear"
        if node.op_type == "Resize":
            assert attributes.get("mode") != b"cubic" and node.input[-1]
            assert attributes.get("coordinate_transformation_mode", b"half_pixel") in COORDINATES
        if node.op_type in ("MaxPool", "AveragePool"):
            assert len(attributes["kernel_shape"]) in (2, 3) and set(attributes.get("dilations", [1])) == {1}
            assert len(node.output) == 1
        if node.op_type in ("ArgMax", "ArgMin", "TopK"):
            assert types[node.input[0]] == TensorProto.FLOAT
