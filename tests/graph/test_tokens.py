import numpy as np
import onnx_ir as ir
import pytest

import edgekit
from edgekit.graph.load import fix_shapes
from edgekit.graph.nodes import shape_of
from tests.compiling import closeness, compile_proto, pictures
from tests.graphs import Net, assert_same, op_types

TOKENS, WIDTH = 16, 32


def linear(net, x, inputs=WIDTH, outputs=WIDTH, shrink=1.0):
    weight = net.rng.normal(size=(inputs, outputs)) / np.sqrt(inputs)
    return net.Add(net.MatMul(x, weight / np.reshape(shrink, (-1, 1))), net.rng.normal(size=outputs) / 10)


def norm(net, x, gain):
    if net.opset >= 17:
        return net.LayerNormalization(x, gain, gain / 10)
    centred = net.Sub(x, net.ReduceMean(x, axes=[-1]))
    spread = net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), axes=[-1]), 1e-5))
    return net.Add(net.Mul(net.Div(centred, spread), gain), gain / 10)


def transformer(opset=17, loud=1.0, size=1.0, mask=None):
    """One block as PyTorch exports it. Channel 0 leaves each norm `loud` times as large as the others."""
    net, gain = Net(opset=opset), np.array([loud] + [1.0] * (WIDTH - 1))
    patches = net.Conv(
        net.x, size * net.rng.normal(size=(WIDTH, 3, 4, 4)) / 7, strides=[4, 4], name="patches"
    )
    x = net.Transpose(net.Reshape(patches, [1, WIDTH, TOKENS]), perm=[0, 2, 1])
    x = net.Add(x, net.rng.normal(size=(1, TOKENS, WIDTH)))
    normal = norm(net, x, gain)
    query, key, value = (
        net.Transpose(net.Reshape(linear(net, normal, shrink=gain), [1, TOKENS, 2, -1]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = net.MatMul(net.Mul(query, 0.25), key, name="scores")
    weights = net.Softmax(net.Add(scores, np.zeros((TOKENS, TOKENS)) if mask is None else mask), axis=-1)
    mixed = net.MatMul(net.Where(net.IsNaN(weights), 0.0, weights), value)
    joined = net.Reshape(net.Transpose(mixed, perm=[0, 2, 1, 3]), [1, TOKENS, WIDTH])
    x = net.Add(x, net.Mul(linear(net, joined), net.rng.uniform(0.5, 2, WIDTH)))
    hidden = net.Tanh(linear(net, norm(net, x, gain), outputs=64, shrink=gain))
    return net.proto(norm(net, net.Add(x, linear(net, hidden, 64)), np.ones(WIDTH)))


def cleaned(proto):
    model = fix_shapes(ir.from_proto(proto), {})
    assert_same(proto, model)
    return model


@pytest.mark.parametrize("opset", [13, 17])
def test_what_treats_each_token_alone_works_on_a_table(opset):
    model = cleaned(transformer(opset))
    assert not {"IsNaN", "Where"} & set(op_types(model))
    nodes = list(model.graph)
    after_attention = nodes[op_types(model).index("Softmax") + 4 : -1]
    assert {len(shape_of(node.outputs[0])) for node in after_attention} == {2}


def test_the_guard_stays_where_a_whole_row_is_masked():
    mask = np.zeros((TOKENS, TOKENS))
    mask[3, 1:] = -np.inf
    assert "IsNaN" not in op_types(cleaned(transformer(mask=mask)))
    mask[3, 0] = -np.inf
    assert "IsNaN" in op_types(cleaned(transformer(mask=mask)))


@pytest.mark.parametrize("target", ["cpu", "atlas310", "jetson-orin"])
def test_a_loud_channel_out_of_a_norm_does_not_drown_the_others(tmp_path, target):
    proto = transformer(loud=200.0)
    result = compile_proto(tmp_path, proto, pictures(12), target=target, effort="fast")
    integer = {layer["name"] for layer in result.manifest["layers"] if layer["integer"]}
    assert len(integer - {"patches"}) == 6
    assert ("patches" in integer) == (target == "jetson-orin")
    assert closeness(proto, result) > 24


def test_a_spelled_norm_and_a_huge_mask_hold_in_the_atlas_float16(tmp_path):
    mask = np.triu(np.full((TOKENS, TOKENS), np.finfo(np.float32).min), 1)
    proto = transformer(13, size=500.0, mask=mask)
    result = compile_proto(tmp_path, proto, pictures(8), target="atlas310", precision="fp16")
    assert closeness(proto, result) > 50


def test_the_dpu_refuses_a_transformer_by_its_arithmetic(tmp_path):
    with pytest.raises(
        edgekit.InputError, match=r"LayerNormalization 'layernormalization\d+'.*another target"
    ):
        compile_proto(tmp_path, transformer(), target="zcu102", overrides={})


def test_a_neuron_that_calibration_found_quiet_has_room_to_fire(tmp_path):
    net = Net((1, TOKENS, WIDTH), opset=20)
    proto = net.proto(linear(net, net.Gelu(net.MatMul(net.x, np.eye(WIDTH)))))
    seen, unseen = np.random.default_rng(0).normal(0, 0.3, (2, 12, TOKENS, WIDTH)).astype(np.float32)
    seen[range(4), 0, range(4)] = 20
    unseen[range(12), 0, range(4, 16)] = 10
    result = compile_proto(tmp_path, proto, seen, target="atlas310", effort="fast")
    assert closeness(proto, result, unseen) > 20


def test_the_float_latency_counts_the_spelled_out_norms_too(tmp_path):
    result = compile_proto(tmp_path, transformer(), pictures(8), target="atlas310", effort="fast")
    checked = edgekit.check(tmp_path / "model.onnx", target="atlas310", precision="fp16")
    assert result.manifest["figures"]["latency_ms"]["before"] == pytest.approx(checked.estimated_ms)
