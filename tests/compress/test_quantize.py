"""The quantizer, judged from simulated.onnx in a default ONNX Runtime session."""

import platform
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
import pytest
from onnx import numpy_helper

from edgekit import InputError
from edgekit.backends import backend_for
from edgekit.backends.storage import save
from edgekit.compress.calibrate import calibrate
from edgekit.compress.quantize.quantizer import Quantizer
from edgekit.graph.load import fix_shapes
from edgekit.target import load_target
from tests.compiling import ALL_INTEGER, classifier, closeness, compile_proto, feeds_for, outputs, pictures
from tests.graphs import Net, sqnr

TARGETS = ["cpu", "atlas310", "jetson-orin", "zcu102"]
EFFORTS = ["fast", "full"]


def kernels(result):
    """The operators that a default session really runs."""
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(result.bundle.parent / "run.onnx"), 3
    ort.InferenceSession(result.bundle / "deploy/model.onnx", options)
    return [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node]


@pytest.mark.parametrize("target", TARGETS)
def test_the_fit_is_closer_than_plain_rounding(tmp_path, target):
    fast, full = (
        closeness(
            classifier(),
            compile_proto(tmp_path / effort, classifier(), target=target, precision="w4a8", effort=effort),
        )
        for effort in EFFORTS
    )
    assert full > max(fast + 2, 25)


def test_int8_runs_in_integer_kernels(tmp_path):
    result = compile_proto(tmp_path, classifier())
    assert closeness(classifier(), result) > 38
    ran = kernels(result)
    assert (ran.count("QLinearConv"), ran.count("QLinearAdd"), ran.count("QGemm")) == (4, 1, 1)
    assert not {"Conv", "FusedConv", "Relu"} & set(ran)


def test_a_lifted_layer_between_integer_ones_really_stays_float(tmp_path):
    model, target = fix_shapes(ir.from_proto(classifier()), {}), load_target("cpu", ALL_INTEGER)
    result = compile_proto(tmp_path, classifier())
    plan = Quantizer(model, feeds_for(tmp_path, model, pictures()), target, "int8", "fast").plan(
        {"inner": 32}
    )
    save(backend_for(target).simulate(plan), result.bundle / "deploy/model.onnx")
    assert kernels(result).count("QLinearConv") == 3


def test_layers_stay_float_where_integers_are_slower(tmp_path):
    net = Net((1, 3, 64, 64))
    proto = net.proto(
        net.conv(net.Relu(net.conv(net.Relu(net.conv(net.x, 3, 128, name="stem")), 128, 128)), 128, 128)
    )
    layers = compile_proto(tmp_path, proto, pictures(4, (3, 64, 64)), overrides={}, effort="fast").manifest[
        "layers"
    ]
    slow = {"cost": {"integer": {"mac_ps": 100}}}
    others = compile_proto(tmp_path, proto, pictures(4, (3, 64, 64)), overrides=slow, effort="fast").manifest[
        "layers"
    ]
    assert [layer["precision"] for layer in layers[1:]] == ["int8", "int8"]
    assert {layer["precision"] for layer in others} == {"w8-fp32"}


@pytest.mark.parametrize("precision", ["w4a8", "w4a4"])
def test_four_bit_weights_are_packed_and_the_ends_keep_eight(tmp_path, precision):
    result = compile_proto(tmp_path, classifier(), precision=precision)
    packed = [
        t for t in onnx.load(result.bundle / "simulated.onnx").graph.initializer if t.data_type == t.INT4
    ]
    assert [len(tensor.raw_data) for tensor in packed] == [32 * 32 * 9 // 2] * 3
    assert [layer["precision"] for layer in result.manifest["layers"]] == ["int8", *[precision] * 3, "int8"]
    assert "not the latency" in result.manifest["notes"][0]
    assert closeness(classifier(), result) > (30 if precision == "w4a8" else 20)


def uneven(activation):
    """Channels whose ranges differ a hundredfold, and matter alike."""
    net, sizes = Net(), np.geomspace(0.3, 30, 32)
    x = net.Conv(net.x, net.rng.normal(size=(32, 3, 1, 1)) * sizes[:, None, None, None], np.zeros(32))
    x = net.Relu(x) if activation == "Relu" else net.Mul(x, net.op(activation, x))
    x = net.Conv(x, net.rng.normal(size=(32, 1, 3, 3)) / sizes[:, None, None, None], np.zeros(32), group=32)
    return net.proto(net.conv(net.Relu(x), 32, 8, kernel=1))


@pytest.mark.parametrize("target", ["cpu", "atlas310"])
@pytest.mark.parametrize("activation", ["Relu", "Sigmoid", "HardSigmoid"])
def test_equalising_saves_channels_of_small_range(tmp_path, monkeypatch, activation, target):
    proto = uneven(activation)
    equalised = closeness(proto, compile_proto(tmp_path, proto, target=target, effort="fast"))
    monkeypatch.setattr("edgekit.compress.quantize.quantizer.equalise", lambda *_: None)
    assert equalised > closeness(proto, compile_proto(tmp_path, proto, target=target, effort="fast")) + 8


@pytest.mark.parametrize("target", TARGETS)
def test_equalising_leaves_the_float_result_alone(tmp_path, target):
    net = Net()
    a, b = net.Split(net.PRelu(net.conv(net.x, 3, 64), np.full((64, 1, 1), 0.2)), axis=1, outputs=2)
    wide = net.conv(
        net.Clip(net.Mul(net.conv(a, 32, 32), np.geomspace(0.01, 9, 32).reshape(-1, 1, 1)), 0.0, 6.0), 32, 32
    )
    gate = net.Sigmoid(net.conv(net.GlobalAveragePool(wide), 32, 32, kernel=1))
    mixed = net.Concat(net.Mul(gate, wide), net.Add(b, net.Mul(wide, net.Sigmoid(wide))), axis=1)
    shuffled = net.Reshape(
        net.Transpose(net.Reshape(mixed, [1, 2, 32, 16, 16]), perm=[0, 2, 1, 3, 4]), [1, 64, 16, 16]
    )
    shifted = net.Relu(net.Sub(net.LeakyRelu(net.batch_norm(shuffled, 64)), 0.5))
    model = net.model(net.conv(net.MaxPool(shifted, kernel_shape=[2, 2]), 64, 4))
    quantizer = Quantizer(
        model, feeds_for(tmp_path, model, pictures()), load_target(target, ALL_INTEGER), "int8", "fast"
    )
    teacher, samples = quantizer._quantize({}, "fast")[1], pictures()[:4]
    assert sqnr(outputs(model, samples), outputs(teacher, samples)) > 90
    assert not np.allclose(*(each.graph[0].inputs[1].const_value.numpy() for each in (model, teacher)))


def test_calibration_memory_does_not_grow_with_the_samples(tmp_path):
    net = Net((1, 3, 64, 64))
    model, peaks = net.model(output := net.conv(net.x, 3, 32)), []
    for count in (300, 3000):
        feeds = feeds_for(tmp_path, model, np.broadcast_to(pictures(1, (3, 64, 64)), (count, 3, 64, 64)))
        tracemalloc.start()
        (sketch,) = calibrate(model, [output], feeds)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 1e6 and peaks[1] < 5e6  # the samples are 147 MB, their activations 1.5 GB
    np.testing.assert_allclose(
        sketch.highs.max(0), outputs(model, pictures(1, (3, 64, 64))).max((0, 2, 3)), rtol=1e-5
    )


@pytest.mark.parametrize("effort", EFFORTS)
class TestAwkwardGraphs:
    def test_shared_parameters_and_colliding_names(self, tmp_path, effort):
        net = Net()
        weight, bias = (
            net.const(net.rng.normal(size=(8, 3, 3, 3)), "b/Identity:0"),
            net.const(np.ones(8), "a/c2"),
        )
        small = net.Conv(net.x, weight, bias, name="a")
        large = net.Conv(net.Exp(net.x, name="a/Identity"), weight, bias, name="b")
        proto = net.proto(small, large)
        result, samples = compile_proto(tmp_path, proto, effort=effort), pictures()[:6]
        onnx.checker.check_model(result.bundle / "simulated.onnx", full_check=True)
        for index in (0, 1):
            assert (
                sqnr(
                    outputs(proto, samples, index), outputs(result.bundle / "simulated.onnx", samples, index)
                )
                > 24
            )

    @pytest.mark.parametrize("target", TARGETS)
    def test_zero_filters_and_dead_tensors(self, tmp_path, effort, target):
        net = Net()
        weight = net.rng.normal(size=(32, 3, 3, 3))
        weight[:5] = 0
        live = net.Relu(net.Conv(net.x, weight, np.zeros(32), pads=[1] * 4))
        dead = net.Relu(net.Conv(net.x, np.zeros((32, 3, 1, 1)), -np.ones(32)))
        proto = net.proto(net.Add(net.conv(live, 32, 32), net.conv(dead, 32, 32)))
        result = compile_proto(tmp_path, proto, effort=effort, target=target)
        model = onnx.load(result.bundle / "simulated.onnx")
        arrays = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
        assert all(np.isfinite(array).all() for array in arrays.values())
        assert all(
            (arrays[node.input[1]] > 0).all() for node in model.graph.node if "uantizeLinear" in node.op_type
        )
        assert closeness(proto, result) > 25

    @pytest.mark.parametrize("target", ["cpu", "atlas310"])
    def test_tiny_weights_with_a_large_bias(self, tmp_path, effort, target):
        net = Net()
        weight = net.rng.normal(size=(8, 32, 1, 1)) * 1e-9
        proto = net.proto(net.Conv(net.Relu(net.conv(net.x, 3, 32)), weight, np.linspace(-50, 50, 8)))
        assert closeness(proto, compile_proto(tmp_path, proto, effort=effort, target=target)) > 40

    def test_a_dead_filter_leaves_its_gate_half_open(self, tmp_path, effort):
        net = Net()
        features, weight = net.Relu(net.conv(net.x, 3, 32)), net.rng.normal(size=(32, 32, 1, 1)) / 6
        weight[:16] = 0
        gate = net.HardSigmoid(net.Conv(net.GlobalAveragePool(features), weight, np.zeros(32)))
        proto = net.proto(net.conv(net.Mul(features, gate), 32, 8))
        assert closeness(proto, compile_proto(tmp_path, proto, effort=effort)) > 28

    def test_coordinates_and_scores_in_one_output(self, tmp_path, effort):
        net = Net()
        features = net.Relu(net.conv(net.x, 3, 32))
        boxes, scores = (
            net.Mul(net.Sigmoid(net.conv(features, 32, 4)), 640.0),
            net.Sigmoid(net.conv(features, 32, 8)),
        )
        proto = net.proto(net.Reshape(net.Concat(boxes, scores, axis=1), [1, 12, -1]))
        result, samples = compile_proto(tmp_path, proto, effort=effort), pictures(6, seed=9)
        exact, ours = outputs(proto, samples), outputs(result.bundle / "simulated.onnx", samples)
        assert min(sqnr(exact[:, part], ours[:, part]) for part in (slice(4), slice(4, None))) > 35

    @pytest.mark.parametrize("target", TARGETS)
    @pytest.mark.parametrize("bounds", [(0.0, 6.0), (0.0, 1e38), (-0.5, 0.5), (0.25, 2.0)])
    def test_no_activation_is_dropped(self, tmp_path, effort, target, bounds):
        net = Net()
        strong = net.Mul(net.conv(net.Relu(net.conv(net.x, 3, 32)), 32, 32), 3.0)
        proto = net.proto(net.conv(net.Clip(strong, *bounds), 32, 4))
        try:
            result = compile_proto(tmp_path, proto, effort=effort, target=target)
        except InputError as error:
            assert target == "zcu102" and bounds[0] != 0 and "Clip" in str(error)
        else:
            assert closeness(proto, result) > 20

    def test_a_resize_with_only_sizes_and_an_unknown_operator(self, tmp_path, effort):
        net = Net()
        large = net.Resize(net.Relu(net.conv(net.x, 3, 32)), "", "", [1, 32, 32, 32], mode="linear")
        odd = net.Einsum(
            net.conv(large, 32, 32), net.rng.normal(size=(32, 32)) / 6, equation="nchw,cd->ndhw", name="odd"
        )
        proto = net.proto(net.conv(odd, 32, 4))
        result = compile_proto(tmp_path, proto, effort=effort)
        assert closeness(proto, result) > 28
        assert any("Einsum 'odd'" in note for note in result.manifest["notes"])

    def test_transposed_grouped_and_matmul_layers(self, tmp_path, effort):
        net = Net()
        x = net.Relu(net.conv(net.x, 3, 32))
        for shape, group in [((32, 32, 2, 2), 1), ((32, 1, 3, 3), 32), ((32, 8, 1, 1), 4)]:
            x = net.Relu(net.ConvTranspose(x, net.rng.normal(size=shape) / 3, group=group))
        tokens = net.Transpose(net.Reshape(net.conv(x, 32, 32, group=4), [1, 32, -1]), perm=[0, 2, 1])
        proto = net.proto(net.MatMul(tokens, net.rng.normal(size=(32, 7))))
        for target in ("cpu", "atlas310", "jetson-orin"):
            assert closeness(proto, compile_proto(tmp_path, proto, effort=effort, target=target)) > 24


def test_non_finite_activations_are_named(tmp_path):
    net = Net()
    proto = net.proto(net.conv(net.Log(net.conv(net.x, 3, 8), name="risky"), 8, 8))
    with pytest.raises(InputError, match="'risky_out' is NaN or infinite"):
        compile_proto(tmp_path, proto)


RUN_BOTH = """
import sys, numpy, onnxruntime
feed = {"x": numpy.load(sys.argv[1])}
for path in sys.argv[2:]:
    numpy.save(path + ".npy", onnxruntime.InferenceSession(path).run(None, feed)[0])
"""


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs qemu-x86_64 to be a CPU without VNNI",
)
def test_bright_inputs_and_strong_weights_do_not_saturate_without_vnni(tmp_path):
    """A real AVX2 kernel, on an emulated Haswell. Weights up to 127 show that it can fail."""
    net = Net((1, 32, 8, 8))
    proto = net.proto(net.Conv(net.x, net.rng.uniform(0.9, 1, size=(32, 32, 3, 3)), np.zeros(32)))
    samples = net.rng.uniform(200, 255, size=(8, 32, 8, 8)).astype(np.float32)
    unsafe = {"quantization": {**ALL_INTEGER["quantization"], "weight_limit": 127}}
    files = [
        compile_proto(tmp_path / name, proto, samples, overrides).bundle / "deploy/model.onnx"
        for name, overrides in (("ours", ALL_INTEGER), ("unsafe", unsafe))
    ]
    np.save(tmp_path / "x.npy", samples[:1])
    subprocess.run(
        ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", RUN_BOTH, tmp_path / "x.npy", *files],
        check=True,
        capture_output=True,
    )
    ours, saturated = (sqnr(outputs(proto, samples[:1]), np.load(f"{file}.npy")) for file in files)
    assert ours > 45 > 15 > saturated
    np.testing.assert_array_equal(np.load(f"{files[0]}.npy"), outputs(files[0], samples[:1]))
