import numpy as np
import pytest

from tests.backends.plans import planned
from tests.backends.rules.proof import counts, rewritten
from tests.graphs import Net, random_feed, run


@pytest.mark.parametrize("rule", ["layer-norm", "bounded-layer-norm"])
@pytest.mark.parametrize(("opset", "axis", "bias"), [(17, -1, True), (18, 1, False), (21, -2, True)])
def test_layer_norm(rule, opset, axis, bias):
    net = Net((2, 3, 4, 5), opset)
    parameters = net.rng.normal(size=(1 + bias, *(2, 3, 4, 5)[axis:]))
    y = net.LayerNormalization(net.x, *parameters, axis=axis, epsilon=0.1)
    assert "LayerNormalization" not in counts(rewritten(net, y, rule))


@pytest.mark.parametrize("rule", ["layer-norm", "bounded-layer-norm"])
def test_rms_norm(rule):
    net = Net((2, 7), 23)
    assert "RMSNormalization" not in counts(rewritten(net, net.RMSNormalization(net.x, np.arange(7.0)), rule))


@pytest.mark.parametrize("size", [0, 1e-4, 1, 5000])
def test_the_bounded_norm_holds_in_float16_at_any_size(size):
    net = Net((4, 32), 17)
    proto = net.proto(net.LayerNormalization(net.x, np.ones(32), epsilon=1e-6))
    feed = {"x": np.float32(size) * random_feed(proto)["x"]}
    backend, plan = planned(proto, "atlas310", "fp16", feed)
    np.testing.assert_allclose(run(backend.simulate(plan), feed)[0], run(proto, feed)[0], atol=0.01)


def test_group_norm():
    net = Net((2, 6, 3, 5), 21)
    y = net.GroupNormalization(net.x, *net.rng.normal(size=(2, 6)), num_groups=3, epsilon=0.1)
    assert counts(rewritten(net, y, "newer-operators"))["InstanceNormalization"] == 1


@pytest.mark.parametrize(
    ("op", "attributes"), [("Gelu", {}), ("Gelu", {"approximate": "tanh"}), ("Mish", {})]
)
def test_activations(op, attributes):
    net = Net(opset=20)
    outputs = [net.op(op, x, **attributes) for x in (net.x, net.Mul(net.x, 8.0))]
    assert op not in counts(rewritten(net, outputs, "newer-operators"))


def test_cast_like_and_comparisons():
    net = Net(opset=15)
    whole = net.Round(net.x)
    outputs = [net.CastLike(net.op(op, whole, 1.0), net.x) for op in ("GreaterOrEqual", "LessOrEqual")]
    found = counts(rewritten(net, outputs, "newer-operators", "opset-11"))
    assert not found.keys() & {"CastLike", "GreaterOrEqual", "LessOrEqual"}


def test_gemm_of_computed_operands_loses_alpha_and_beta():
    net = Net((4, 6))
    model = rewritten(
        net, net.Gemm(net.x, net.x, np.arange(4.0), alpha=0.5, beta=3.0, transB=1), "unscaled-gemm"
    )
    assert not any(node.attributes.keys() & {"alpha", "beta"} for node in model.graph)


@pytest.mark.parametrize(
    ("equation", "shape"),
    [("bhid,bhjd->bhij", (2, 3, 6, 5)), ("bqcd,dcb->qb", (5, 4, 2)), ("abcd,ed->eacb", (7, 5))],
)
def test_einsum_becomes_a_matmul(equation, shape):
    net = Net((2, 3, 4, 5))
    y = net.Einsum(net.x, net.input("other", shape), equation=equation)
    assert "Einsum" not in counts(rewritten(net, y, "opset-11"))


def test_celu():
    net = Net()
    assert "Celu" not in counts(rewritten(net, net.Celu(net.x, alpha=0.7), "opset-11"))
