"""Small graphs built in a line or two, and ONNX Runtime as the judge of what they compute."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
from onnx import helper, numpy_helper

from edgekit.graph.load import fix_shapes


class Net:
    """Builds ONNX with onnx.helper alone. Any operator is a method: `net.Relu(net.conv(net.x, 3, 8))`."""

    def __init__(self, shape=(1, 3, 16, 16), opset=13, seed=0):
        self.rng = np.random.default_rng(seed)
        self.opset, self.nodes, self.initializers, self.inputs = opset, [], [], []
        self.x = self.input("x", shape)

    def input(self, name, shape):
        self.inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def const(self, array, name=None):
        array = np.asarray(array)
        name = name or f"c{len(self.initializers)}"
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def op(self, op_type, *inputs, outputs=1, name=None, **attributes):
        name = name or f"{op_type.lower()}{len(self.nodes)}"
        inputs = [item if isinstance(item, str) else self.const(item) for item in inputs]
        results = [f"{name}_out{index or ''}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, results, name=name, **attributes))
        return results[0] if outputs == 1 else results

    def __getattr__(self, op_type):
        return lambda *inputs, **attributes: self.op(op_type, *inputs, **attributes)

    def conv(self, x, inputs, outputs, kernel=3, group=1, **attributes):
        weight = self.rng.normal(size=(outputs, inputs // group, kernel, kernel))
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [kernel // 2] * 4)
        weight *= np.sqrt(2 / weight[0].size)
        return self.Conv(x, weight, self.rng.normal(size=outputs) / 10, group=group, **attributes)

    def gemm(self, x, inputs, outputs, **attributes):
        weight = self.rng.normal(size=(outputs, inputs)) / np.sqrt(inputs)
        return self.Gemm(x, weight, self.rng.normal(size=outputs) / 10, transB=1, **attributes)

    def batch_norm(self, x, channels):
        gain, variance = self.rng.uniform(0.5, 2, size=(2, channels))
        offset, mean = self.rng.normal(size=(2, channels))
        return self.BatchNormalization(x, gain, offset, mean, variance)

    def proto(self, *outputs):
        infos = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, infos, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        version = max(4, helper.find_min_ir_version_for(opsets))
        return onnx.shape_inference.infer_shapes(
            helper.make_model(graph, opset_imports=opsets, ir_version=version)
        )

    def model(self, *outputs):
        """The clean graph that passes work on."""
        return fix_shapes(ir.from_proto(self.proto(*outputs)), {})

    def save(self, path, *outputs):
        onnx.save(self.proto(*outputs), path)
        return path


def run(model, feed):
    """Outputs of a default ONNX Runtime session, for a path, a proto or an onnx_ir model."""
    if isinstance(model, ir.Model):
        model = ir.to_proto(model)
    content = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return ort.InferenceSession(content, options).run(None, feed)


def random_feed(model, seed=1):
    graph = (ir.from_proto(model) if isinstance(model, onnx.ModelProto) else model).graph
    rng = np.random.default_rng(seed)
    return {
        value.name: rng.normal(size=[dim if isinstance(dim, int) else 1 for dim in value.shape]).astype(
            np.float32
        )
        for value in graph.inputs
        if value.const_value is None
    }


def assert_same(first, second, tolerance=1e-4):
    feed = random_feed(first)
    for expected, actual in zip(run(first, feed), run(second, feed), strict=True):
        np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max(), strict=True)


def op_types(model):
    return [node.op_type for node in model.graph]


def sqnr(expected, actual):
    return 10 * np.log10(np.square(expected).sum() / (np.square(actual - expected).sum() + 1e-30))
