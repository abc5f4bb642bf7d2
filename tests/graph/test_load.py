import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import helper, numpy_helper

from edgekit import InputError
from edgekit.graph.load import fix_shapes, model_digest, read_model, signature_of
from tests.compiling import classifier
from tests.graphs import Net, assert_same, op_types, run


def loaded(tmp_path, proto, shapes=None):
    onnx.save(proto, tmp_path / "model.onnx")
    return fix_shapes(read_model(tmp_path / "model.onnx"), shapes or {})


def save_external(folder, proto):
    folder.mkdir(exist_ok=True)
    onnx.save(
        proto, folder / "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0
    )
    return folder / "model.onnx"


def test_external_weights_load_from_another_folder(tmp_path, monkeypatch):
    path = save_external(tmp_path / "models", classifier())
    monkeypatch.chdir(tmp_path)
    assert_same(classifier(), fix_shapes(read_model(path.relative_to(tmp_path)), {}))


def test_missing_external_weights_are_named(tmp_path):
    path = save_external(tmp_path, classifier())
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(InputError, match=r"weights\.bin, which is missing"):
        read_model(path)


def test_external_weights_cannot_lie_outside_the_folder(tmp_path):
    path = save_external(tmp_path / "models", classifier())
    (tmp_path / "models/weights.bin").rename(tmp_path / "weights.bin")
    proto = onnx.load(path, load_external_data=False)
    for tensor in proto.graph.initializer:
        tensor.external_data[0].value = "../weights.bin"
    path.write_bytes(proto.SerializeToString())
    with pytest.raises(InputError, match="outside"):
        read_model(path)


def test_the_digest_follows_external_weights(tmp_path):
    first, second = (save_external(tmp_path / str(seed), classifier(seed)) for seed in (0, 1))
    assert first.read_bytes() == second.read_bytes()
    assert model_digest(read_model(first)) != model_digest(read_model(second))


@pytest.mark.parametrize(
    "content", [b"", b"PK\x03\x04 a checkpoint", classifier().SerializeToString()[:5000]]
)
def test_a_file_that_is_no_model_is_named(tmp_path, content):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"model\.onnx is not an ONNX model"):
        read_model(tmp_path / "model.onnx")


def open_sized():
    net = Net(("n", 3, "height", "width"))
    return net.proto(net.conv(net.x, 3, 4))


def test_open_height_and_width_are_refused_with_the_input_name(tmp_path):
    with pytest.raises(InputError, match=r"Input 'x' has the open shape \[\?, 3, \?, \?\]"):
        loaded(tmp_path, open_sized())


def test_a_size_under_a_wrong_name_gives_the_real_one(tmp_path):
    with pytest.raises(InputError, match=r"no input 'image'.*'x'"):
        loaded(tmp_path, open_sized(), {"image": (1, 3, 8, 8)})


def test_a_given_size_reaches_the_outputs(tmp_path):
    model = loaded(tmp_path, open_sized(), {"x": (1, 3, 10, 12)})
    assert signature_of(model).outputs[0].shape == (1, 4, 10, 12)


@pytest.mark.parametrize("shape", [[4, 32], [4, -1]])
def test_an_open_batch_becomes_what_a_reshape_has_baked_in(tmp_path, shape):
    net = Net(("n", 3, 4, 4))
    proto = net.proto(net.gemm(net.Reshape(net.conv(net.x, 3, 2), shape), 32, 5))
    model, feed = loaded(tmp_path, proto), {"x": net.rng.normal(size=(4, 3, 4, 4)).astype(np.float32)}
    np.testing.assert_allclose(run(model, feed)[0], run(proto, feed)[0], atol=1e-5)


def test_an_old_export_gives_the_modern_graph(tmp_path):
    """Opset 9, initializers listed as inputs, and a weight in a Constant node."""
    net = Net(opset=9)
    weight = net.Constant(value=numpy_helper.from_array(net.rng.normal(size=(4, 3, 3, 3)).astype(np.float32)))
    clipped = net.Clip(net.batch_norm(net.Conv(net.x, weight), 4), min=0.0, max=6.0)
    proto = net.proto(net.Upsample(clipped, [1.0, 1.0, 2.0, 2.0], mode="nearest"))
    proto.graph.input.extend(
        helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in net.initializers
    )
    model = loaded(tmp_path, proto)
    assert [spec.name for spec in signature_of(model).inputs] == ["x"]
    assert op_types(model) == ["Conv", "Clip", "Resize"]
    assert_same(proto, model)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_non_finite_weight_is_named(tmp_path, bad):
    net = Net()
    proto = net.proto(net.Conv(net.x, net.const(np.full((1, 3, 1, 1), bad), "stem.weight")))
    with pytest.raises(InputError, match=r"'stem\.weight'.*NaN or infinity"):
        loaded(tmp_path, proto)


def test_infinity_is_at_home_in_a_clip(tmp_path):
    net = Net()
    assert op_types(loaded(tmp_path, net.proto(net.Clip(net.x, 0.0, np.inf)))) == ["Relu"]


def test_an_operator_that_nothing_can_run_is_named(tmp_path):
    net = Net()
    proto = net.proto(net.Relu(net.x, name="odd"))
    proto.graph.node[0].domain, proto.graph.node[0].op_type = "vendor", "Mystery"
    proto.opset_import.append(helper.make_opsetid("vendor", 1))
    with pytest.raises(InputError, match="Mystery 'odd' cannot run"):
        loaded(tmp_path, proto)


def test_a_branch_on_a_shape_is_decided(tmp_path):
    proto = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 13]>
        net (float[1,3] x) => (float[1,3] y) <int64 three = {3}> {
            size = Size(x)  same = Equal(size, three)
            chosen = If(same) <then_branch = a () => (float[1,3] p) { p = Relu(x) },
                               else_branch = b () => (float[1,3] q) { q = Neg(x) }>
            y = Exp(chosen) }""")
    model = fix_shapes(ir.from_proto(proto), {})
    assert op_types(model) == ["Relu", "Exp"]
    assert_same(proto, model)
