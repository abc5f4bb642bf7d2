"""The file that ATC reads, and the simulation, against a model of the chip that shares no code with them."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from edgekit.backends import backend_for
from edgekit.backends.ascend.validate import faults_of
from edgekit.backends.storage import to_bytes
from edgekit.graph.edit import set_attribute, store
from edgekit.runtime.errors import InputError
from edgekit.target import load_target
from tests.backends.ascend import atc_standin, chip
from tests.backends.plans import NO_IMAGE, every_layer, planned, squares
from tests.graphs import Net, random_feed, run, sqnr
from tests.yolov8 import yolov8

SAMPLE = Path(__file__).parents[4] / "shared/targets/samples/ascend_int8_msmodelslim.onnx"
ATLAS = backend_for(load_target("atlas310"))


def written(proto, folder, precision="int8", feed=None):
    """The deployed file, once the stand-in `atc` has taken it, and the simulation."""
    backend, plan = planned(proto, "atlas310", precision, feed)
    backend.lower(plan, NO_IMAGE, folder)
    flags = ["--framework=5", "--model=model.onnx", "--output=model", "--soc_version=Ascend310"]
    atc_standin.compile_model(flags, folder / "deploy")
    return onnx.load(folder / "deploy/model.onnx"), onnx.load_from_string(to_bytes(backend.simulate(plan)))


@pytest.mark.skipif(not SAMPLE.exists(), reason="needs the sample written by Huawei's msmodelslim")
def test_huaweis_own_file_passes_the_validator_and_gives_its_logits():
    assert faults_of(ir.load(SAMPLE), ATLAS.limits) == []
    feed = {"input": np.linspace(-2, 2, 768, dtype=np.float32).reshape(1, 3, 16, 16)}
    logits = [0.6609, 0.2747, -1.9291, -0.8063, -0.3793, 0.0991, -0.3739, -0.6590, 1.3129, -0.3683]
    np.testing.assert_allclose(chip.evaluate(onnx.load(SAMPLE), feed)[0][0], logits, atol=5e-5)


@pytest.mark.parametrize(("precision", "least_db"), [("fp16", 55), ("int8", 28), ("w4a8", 10), ("w4a4", 5)])
def test_the_file_computes_what_is_simulated(tmp_path, precision, least_db):
    proto = every_layer()
    deployed, simulated = written(proto, tmp_path, precision)
    onnx.checker.check_model(simulated, full_check=True)
    feed = random_feed(proto)
    answers = zip(
        run(proto, feed), run(simulated, feed), chip.evaluate(deployed, feed, float16=True), strict=True
    )
    for exact, ours, chips in answers:
        np.testing.assert_array_equal(ours, chips, strict=True)
        assert least_db < sqnr(exact, ours) < 90
    assert [node.op_type for node in deployed.graph.node].count("AscendQuant") == (precision != "fp16") * 6


def test_a_yolov8_graph(tmp_path):
    proto = yolov8(32, depths=(1, 1, 1, 1), width=8)
    deployed, simulated = written(proto, tmp_path)
    feed = random_feed(proto)
    assert sqnr(chip.evaluate(deployed, feed, float16=True)[0], run(simulated, feed)[0]) > 60


def test_four_bits_are_packed_in_the_simulation_and_ride_in_int8_on_the_chip(tmp_path):
    deployed, simulated = written(every_layer(), tmp_path, "w4a8")
    weights = [onnx.numpy_helper.to_array(t) for t in deployed.graph.initializer if t.data_type == t.INT8]
    assert len(weights) == 6 and all(np.abs(weight).max() == 7 for weight in weights)
    assert sum(tensor.data_type == tensor.INT4 for tensor in simulated.graph.initializer) == 7


@pytest.mark.parametrize(
    "make",
    [
        lambda net: net.Gemm(net.Flatten(net.x), np.ones((60, 2)), np.ones(2), alpha=0.5, beta=2.0),
        lambda net: net.Gemm(net.Flatten(net.x), net.Flatten(net.x), alpha=0.25, transB=1),
        lambda net: net.Resize(net.x, "", np.array([1.0, 1, 2, 2]), mode="linear"),
        lambda net: net.Resize(net.x, "", "", np.array([1, 3, 7, 8])),
        lambda net: net.Resize(net.x, "", np.array([1.0, 1, 2, 2]), mode="cubic"),
        lambda net: net.Gelu(net.HardSwish(net.LayerNormalization(net.x, np.ones(5)))),
        lambda net: net.Softmax(net.x, axis=1),
    ],
)
def test_what_atc_would_drop_or_reject_is_rewritten(tmp_path, make):
    net = Net((1, 3, 4, 5), 20)
    proto = net.proto(make(net))
    feed = random_feed(proto)
    assert sqnr(run(proto, feed)[0], chip.evaluate(written(proto, tmp_path, "fp16")[0], feed)[0]) > 90


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda net: net.GridSample(net.x, np.zeros((1, 2, 2, 2)), name="n"), "is unknown to ATC"),
        (
            lambda net: net.conv(net.x, 3, 4, strides=[1, 64], name="n"),
            "a stride of 64, and the chip's limit is 63",
        ),
        (
            lambda net: net.Neg(net.Unsqueeze(net.NonZero(net.x, name="n"), np.array([0]))),
            "depends on the data",
        ),
        (lambda net: net.Slice(net.x, *np.array([[1], [1], [2]]), name="n"), "empty tensor"),
    ],
)
def test_refusals_name_the_one_node(make, cause):
    net = Net(opset=17)
    (finding,) = ATLAS.legalise(net.model(make(net))).refused
    assert finding.node == "n" and cause in finding.problem and finding.remedy


def test_a_dilated_transposed_convolution_stays_in_float():
    net = Net((1, 32, 4, 4))
    model = net.model(net.ConvTranspose(net.x, np.ones((32, 2, 2, 2)), dilations=[2, 2], name="up"))
    assert ATLAS.legalise(model).float_only == {"up"}


def test_an_overflow_of_float16_is_refused_by_node(tmp_path):
    written(squares(20), tmp_path, "fp16")
    with pytest.raises(InputError, match=r"Mul 'square' reaches .* 65504"):
        written(squares(300), tmp_path, "fp16")


def test_a_huge_negative_sum_before_a_relu_is_no_overflow(tmp_path):
    net = Net((1, 32, 4, 4))
    weight = np.stack([np.full((32, 1, 1), 10.0), np.full((32, 1, 1), -1e4)])
    proto = net.proto(net.Relu(net.Conv(net.x, weight)))
    feed = {"x": np.abs(random_feed(proto)["x"])}
    assert sqnr(run(proto, feed)[0], run(written(proto, tmp_path, feed=feed)[1], feed)[0]) > 40
    with pytest.raises(InputError, match="65504"):
        written(proto, tmp_path, feed={"x": -feed["x"]})


def test_a_tiny_input_gets_a_scale_that_float16_holds(tmp_path):
    net = Net((1, 32, 4, 4))
    proto = net.proto(net.Conv(net.x, net.rng.normal(size=(8, 32, 1, 1)) * 100))
    feed = {"x": random_feed(proto)["x"] * np.float32(3e-4)}
    deployed, _ = written(proto, tmp_path, feed=feed)
    assert sqnr(run(proto, feed)[0], chip.evaluate(deployed, feed, float16=True)[0]) > 30


def _first(model, op):
    return next(node for node in model.graph if node.op_type == op)


def _last(model, op):
    return next(node for node in reversed(model.graph) if node.op_type == op)


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda m: m.opset_imports.update(huawei=1), "opset 11 alone"),
        (lambda m: set_attribute(_first(m, "AscendQuant"), "offset", -128), "reads them as 0"),
        (lambda m: set_attribute(_first(m, "AscendQuant"), "offset", 0.5), "no int8"),
        (lambda m: set_attribute(_first(m, "AscendQuant"), "scale", 1e5), "outside float16"),
        (lambda m: set_attribute(_first(m, "Gemm"), "transB", 1), "may not transpose"),
        (lambda m: setattr(_first(m, "Relu"), "op_type", "QuantizeLinear"), "no parser"),
        (lambda m: m.graph.append(_first(m, "Relu")), "before anything gives it"),
        (lambda m: store(_first(m, "Gemm").inputs[2], np.ones(10, np.float32)), "int32 bias"),
        (lambda m: store(_last(m, "AscendDequant").inputs[1], np.ones(10, np.uint64)), "10 multipliers"),
        (lambda m: store(_last(m, "AscendDequant").inputs[1], np.uint64([1 << 32])), "upper bits"),
        (lambda m: store(_last(m, "AscendDequant").inputs[1], np.uint64([0])), "positive float16"),
    ],
)
def test_the_validator_finds(tmp_path, damage, fault):
    model = ir.from_proto(written(every_layer(), tmp_path)[0])
    damage(model)
    assert fault in "; ".join(faults_of(model, ATLAS.limits))
