import numpy as np
import onnx
import onnxruntime as ort
import pytest

from edgekit.runtime import tail
from edgekit.runtime.errors import InputError

random = np.random.default_rng(0)


def real(*shape):
    return random.normal(0, 3, shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


X = real(2, 6, 5, 4)
SCALES = np.array([1, 1, 2, 2.5], np.float32)
ELEMENTWISE = "Identity Abs Neg Exp Floor Tanh Sigmoid Softplus Relu LeakyRelu HardSigmoid Reciprocal".split()  # noqa: SIM905

CASES = [
    *[
        (op, [X], {})
        for op in [*ELEMENTWISE, "GlobalAveragePool", "Transpose", "Flatten", "Softmax", "ArgMin"]
    ],
    *[(op, [abs(X)], {}) for op in ("Log", "Sqrt")],
    *[(op, [X, real(6, 1, 1)], {}) for op in ("Add", "Sub", "Mul", "Div", "Max", "Min")],
    *[
        (op, [X], {"axes": [1, -1], "keepdims": 0})
        for op in ("ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2")
    ],
    ("Sigmoid", [X * 100], {}),
    ("Div", [ints(7, -7), ints(2, 2)], {}),
    ("Pow", [X, np.array(2, np.int64)], {}),
    ("Cast", [X], {"to": 6}),
    ("Transpose", [X], {"perm": [0, 2, 3, 1]}),
    ("Reshape", [X, ints(0, -1, 4)], {}),
    ("Flatten", [X], {"axis": -1}),
    ("Flatten", [X], {"axis": 0}),
    ("Squeeze", [real(1, 3, 1), ints(-1)], {}),
    ("Squeeze", [real(1, 3, 1)], {}),
    ("Unsqueeze", [X, ints(-1, 0)], {}),
    ("Expand", [real(3, 1), ints(2, 1, 4)], {}),
    ("Concat", [X, X + 1, X[:, :2]], {"axis": 1}),
    ("Split", [X, ints(1, 5)], {"axis": 1}),
    ("Split", [X], {"axis": -1}),
    ("Slice", [X, ints(1), ints(2**63 - 1)], {}),
    ("Slice", [X, ints(-1, 0), ints(-(2**63) + 1, 5), ints(1, -2), ints(-2, 2)], {}),
    ("Gather", [X, np.array(-1, np.int64)], {"axis": 2}),
    ("Gather", [X, ints(3, 0, 3)], {"axis": 1}),
    ("Softmax", [X * 50], {"axis": 1}),
    ("LogSoftmax", [X], {"axis": 2}),
    ("Clip", [X, None, np.array(1, np.float32)], {}),
    ("Clip", [X, np.array(0, np.float32), np.array(6, np.float32)], {}),
    ("ReduceSum", [X, ints(2)], {}),
    ("ReduceSum", [X], {"keepdims": 0}),
    ("ReduceSum", [X], {"noop_with_empty_axes": 1}),
    ("ArgMax", [X], {"axis": 1, "keepdims": 0}),
    ("ArgMax", [np.sign(X)], {"axis": -1, "select_last_index": 1}),
    ("MatMul", [X, real(4)], {}),
    ("Gemm", [real(2, 3), real(5, 3), real(5)], {"transB": 1, "alpha": 0.5, "beta": 2.0}),
    ("Conv", [X, real(1, 6, 1, 1)], {"kernel_shape": [1, 1]}),
    ("Conv", [X, real(3, 6, 1, 1), real(3)], {"kernel_shape": [1, 1], "pads": [0] * 4, "group": 1}),
    *[
        ("Resize", [X, None, *size], {"coordinate_transformation_mode": coordinates, **mode})
        for coordinates in ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
        for size in ([SCALES], [None, ints(2, 6, 3, 8)], [None, ints(2, 6, 1, 9)])
        for mode in ({"mode": "linear"}, {}, {"nearest_mode": "floor"})
    ],
]


@pytest.mark.parametrize(("op", "operands", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_a_step_equals_onnx_runtime(op, operands, attributes):
    names = [f"in{index}" if operand is not None else "" for index, operand in enumerate(operands)]
    feeds = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    outputs = ["a", "b"] if op == "Split" else ["a"]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, names, outputs, **attributes)],
        "step",
        [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=7)
    expected = ort.InferenceSession(model.SerializeToString()).run(None, feeds)
    before = {name: x.copy() for name, x in feeds.items()}

    step = {"op": op, "inputs": names, "outputs": outputs, "attributes": attributes}
    actual = tail.Tail([step], {}, outputs)(feeds)

    for name, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(actual[name], wanted, rtol=1e-4, atol=2e-5, strict=True)
    assert all(np.array_equal(feeds[name], x) for name, x in before.items())


def test_every_operator_has_a_case():
    assert {case[0] for case in CASES} == set(tail.OPS) - {tail.CLASS_MAP}  # which ONNX lacks


def test_a_class_map_is_a_resize_and_an_argmax():
    scores = np.array([[[[1, -1]], [[-1, 1]], [[0.5, 0.5]]]], np.float32)
    step = {"op": tail.CLASS_MAP, "inputs": ["x"], "outputs": ["y"], "attributes": {"size": [1, 8]}}
    assert tail.Tail([step], {}, ["y"])({"x": scores})["y"].ravel().tolist() == [0, 0, 0, 2, 2, 1, 1, 1]


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Conv", {"kernel_shape": [3, 3]}),
        ("Conv", {"kernel_shape": [1, 1], "strides": [2, 2]}),
        ("Conv", {"kernel_shape": [1, 1], "group": 2}),
        ("Conv", {}),
        ("Resize", {"mode": "cubic"}),
        ("Resize", {"antialias": 1}),
        ("NonMaxSuppression", {}),
    ],
)
def test_what_it_cannot_do_is_refused_when_loading(op, attributes):
    with pytest.raises(InputError, match=f"cannot do the bundle's {op} step"):
        tail.Tail([{"op": op, "inputs": [], "outputs": [], "attributes": attributes}], {}, [])
