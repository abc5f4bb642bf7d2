"""The file that TensorRT reads: 8.2's rules, NVIDIA's real builder, and the simulation beside it."""

import numpy as np
import onnx
import pytest

from edgekit.backends import backend_for
from edgekit.backends.storage import to_bytes
from edgekit.graph.session import Session
from edgekit.runtime.errors import InputError, ToolError
from edgekit.runtime.trt_build import build_engine, pinned_layers
from edgekit.target import load_target
from tests.backends.plans import NO_IMAGE, every_layer, planned, squares
from tests.backends.tensorrt.parser82 import assert_parses
from tests.graphs import Net, random_feed, run, sqnr
from tests.yolov8 import yolov8


@pytest.fixture
def trt():
    return pytest.importorskip("tensorrt_rtx", reason="needs the tensorrt-check extra")


def written(proto, folder, target="jetson-tx1", precision="fp16", processing=NO_IMAGE):
    backend, plan = planned(proto, target, precision)
    lowered = backend.lower(plan, processing, folder)
    assert_parses(folder / "deploy/model.onnx", has_int8=target == "jetson-orin")
    return folder / "deploy/model.onnx", lowered, onnx.load_from_string(to_bytes(backend.simulate(plan)))


def newer_operators():
    net = Net((1, 8, 6, 6), 21)
    y = net.GroupNormalization(net.Mish(net.conv(net.x, 8, 8)), *np.ones((2, 8)), num_groups=2)
    y = net.Resize(net.HardSwish(y), "", np.array([1.0, 1, 2, 2]), mode="cubic")
    y = net.LayerNormalization(net.Transpose(y, perm=[0, 2, 3, 1]), np.ones(8), np.ones(8))
    return net.proto(net.ReduceMean(net.Gelu(net.MatMul(y, net.rng.normal(size=(8, 4)))), np.array([1])))


CASES = [
    ("jetson-tx1", "fp32", 100),
    ("jetson-tx1", "fp16", 55),
    ("jetson-tx1", "int8", 35),
    ("jetson-tx1", "w4a8", 10),
    ("jetson-orin", "int8", 25),
    ("jetson-orin", "w4a4", 2),
]


@pytest.mark.parametrize(("target", "precision", "least_db"), CASES)
def test_the_file_computes_what_is_simulated(tmp_path, target, precision, least_db):
    proto = every_layer()
    path, lowered, simulated = written(proto, tmp_path, target, precision)
    feed, options = random_feed(proto), lowered.deploy["options"]
    ours = run(simulated, feed)[0]
    assert sqnr(run(proto, feed)[0], ours) > least_db
    # The file leaves float16 to the builder, and that rounding tips some values over a quantizer's step.
    assert sqnr(Session(path.read_bytes(), literal=True)(feed)[0], ours) > (
        least_db + 10 if options["int8"] else 55
    )
    assert (options["fp16"], options["int8"]) == (precision != "fp32", target == "jetson-orin")


@pytest.mark.parametrize("precision", ["int8", "w4a4"])
def test_without_float16_the_quantizers_agree_closely(tmp_path, precision):
    backend, plan = planned(every_layer(), "jetson-orin", precision, overrides={"float_type": "float32"})
    backend.lower(plan, NO_IMAGE, tmp_path)
    feed = random_feed(plan.model)
    literal = Session((tmp_path / "deploy/model.onnx").read_bytes(), literal=True)(feed)
    assert sqnr(literal[0], run(backend.simulate(plan), feed)[0]) > 90


@pytest.mark.parametrize(("target", "precision"), [case[:2] for case in CASES[1::2] + CASES[4:5]])
def test_nvidias_builder_takes_every_layer(trt, tmp_path, target, precision):
    path, lowered, _ = written(every_layer(), tmp_path, target, precision)
    assert len(build_engine(str(path), lowered.deploy["options"], trt)) > 1000


@pytest.mark.parametrize("make", [newer_operators, lambda: yolov8(32, 8, depths=(1, 1, 1, 1))])
def test_newer_operators_and_a_yolov8_graph_build(trt, tmp_path, make):
    proto = make()
    path, lowered, _ = written(proto, tmp_path)
    assert sqnr(run(proto, random_feed(proto))[0], run(path, random_feed(proto))[0]) > 90
    assert build_engine(str(path), lowered.deploy["options"], trt)


def test_a_segmenter_builds_with_its_class_map(trt, tmp_path):
    net = Net()
    processing = NO_IMAGE | {"task": "segment", "image": {"height": 16, "width": 16}}
    path, lowered, _ = written(net.proto(net.conv(net.x, 3, 5)), tmp_path, processing=processing)
    assert [(out["shape"], out["dtype"]) for out in lowered.deploy["outputs"]] == [([1, 16, 16], "int32")]
    assert build_engine(str(path), lowered.deploy["options"], trt)


def test_the_parsers_error_is_quoted(trt, tmp_path):
    net = Net()
    path = net.save(tmp_path / "m.onnx", net.conv(net.x, 5, 4, name="misfit"))
    with pytest.raises(ToolError, match=r"(?s)cannot read .*misfit"):
        build_engine(str(path), {}, trt)


def test_squares_past_float16_are_pinned_and_only_they(tmp_path):
    assert written(squares(20), tmp_path)[1].deploy["options"]["fp32_nodes"] == []
    proto = squares(300)
    _, lowered, simulated = written(proto, tmp_path)
    assert [node["name"] for node in lowered.deploy["options"]["fp32_nodes"]] == ["square", "mean", "root"]
    assert "'square'" in lowered.notes[0]
    assert 55 < sqnr(run(proto, random_feed(proto))[0], run(simulated, random_feed(proto))[0]) < 90


def test_the_simulation_shows_an_overflow_that_calibration_did_not_meet(tmp_path):
    proto = squares(20)
    feed = {"x": 100 + random_feed(proto)["x"]}
    assert run(proto, feed)[0].min() > 0.9
    assert not run(written(proto, tmp_path)[2], feed)[0].any()


@pytest.mark.parametrize(
    "make",
    [
        lambda net: net.ReduceL2(net.Mul(net.x, 100.0), name="n"),
        lambda net: net.Where(net.Less(net.x, 9.0), net.x, -1e9, name="n"),
    ],
)
def test_hidden_sums_and_huge_constants_are_pinned(tmp_path, make):
    net = Net()
    assert [
        node["name"] for node in written(net.proto(make(net)), tmp_path)[1].deploy["options"]["fp32_nodes"]
    ] == ["n"]


def test_pins_find_their_layers_in_nvidias_parser(trt, tmp_path):
    path, lowered, _ = written(squares(300), tmp_path)
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(path.read_bytes())
    names = {layer.name for layer in pinned_layers(network, lowered.deploy["options"]["fp32_nodes"])}
    assert names & {"conv", "square", "mean", "root", "divide"} == {"square", "mean", "root"}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda net: net.Mod(net.x, 2.0, fmod=1, name="n"), "is unknown to TensorRT 8.2"),
        (lambda net: net.MaxPool(net.x, kernel_shape=[2, 2], dilations=[2, 2], name="n"), "is dilated"),
        (lambda net: net.Conv(net.x, net.x, name="n"), "only as a constant"),
        (lambda net: net.ArgMax(net.Cast(net.x, to=6), name="n"), "floats only"),
        (lambda net: net.Cast(net.x, to=2, name="n"), "uint8"),
        (lambda net: net.Einsum(net.x, equation="abii->abi", name="n"), "diagonal"),
        (
            lambda net: net.TopK(
                net.Flatten(net.Concat(net.x, net.x, axis=1)), np.array([1025]), outputs=2, name="n"
            )[0],
            "1024",
        ),
    ],
)
def test_refusals_name_the_node(make, cause):
    net = Net()
    (finding,) = backend_for(load_target("jetson-tx1")).legalise(net.model(make(net))).refused
    assert finding.node == "n" and cause in finding.problem


@pytest.mark.parametrize("change", [{"symmetric": False}, {"bias": "int32"}, {"placement": "tensors"}])
def test_no_profile_can_ask_for_zero_points_or_an_integer_bias(change):
    with pytest.raises(InputError, match="no zero point and no integer bias"):
        backend_for(load_target("jetson-orin", {"quantization": change}))
