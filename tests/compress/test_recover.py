import numpy as np
import pytest

from edgekit import InputError
from edgekit.compress.plan import Plan
from tests.compiling import classifier, closeness, compile_proto, outputs, pictures
from tests.compress.test_prune import PATTERNS, SIZE, network
from tests.graphs import Net

torch = pytest.importorskip("torch", reason="needs the `torch` extra")

from edgekit.compress.recover import distil  # noqa: E402
from edgekit.compress.recover.augment import augment  # noqa: E402
from edgekit.compress.recover.network import Network  # noqa: E402
from edgekit.compress.recover.objective import Objective  # noqa: E402

SPATIAL = {
    "linear resize": lambda net, x: net.Resize(x, "", [1.0, 1.0, 2.0, 1.5], mode="linear"),
    "average pool": lambda net, x: net.AveragePool(
        x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, count_include_pad=1
    ),
    "max pool": lambda net, x: net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    "reflection": lambda net, x: net.Pad(x, [0, 0, 2, 1, 0, 0, 0, 3], mode="reflect"),
    "uneven pads": lambda net, x: net.conv(x, 4, 4, pads=[0, 1, 2, 0]),
}


def assert_translated(model, samples):
    network = Network(
        Plan(model, "fp32"), [model.graph.outputs[0].name], torch.device("cpu"), torch.float32, {}
    )
    (result,) = network({"x": torch.from_numpy(samples)})
    np.testing.assert_allclose(result, outputs(model, samples), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("name", PATTERNS)
def test_pytorch_computes_what_onnx_runtime_does(name):
    assert_translated(network([name]), pictures(3, (3, SIZE, SIZE)))


@pytest.mark.parametrize("name", SPATIAL)
def test_so_it_does_for_pools_resizes_and_pads(name):
    net = Net()
    assert_translated(net.model(SPATIAL[name](net, net.conv(net.x, 3, 4))), pictures(2))


@pytest.fixture
def steps(monkeypatch):
    """A clock that ticks once a step, so that the tests do not depend on the machine's speed."""
    ticks = iter(range(10**6))
    torch.set_num_threads(1)  # the layers are tiny
    monkeypatch.setattr(distil, "time", type("Clock", (), {"monotonic": staticmethod(lambda: next(ticks))}))


def test_distilling_brings_a_cut_model_closer(tmp_path, steps):
    net = Net()
    proto = net.proto(net.conv(net.Relu(net.conv(net.Relu(net.conv(net.x, 3, 32)), 32, 32)), 32, 4))
    plain, recovered = (
        compile_proto(
            tmp_path / str(minutes), proto, pictures(64), prune=0.7, precision="fp32", recover=minutes
        )
        for minutes in (0, 2)
    )
    assert recovered.manifest["figures"]["recovery"]["kept"]
    assert closeness(proto, recovered) > closeness(proto, plain) + 0.5


def test_training_that_does_harm_is_thrown_away(tmp_path, steps, monkeypatch):
    monkeypatch.setattr(distil, "_FOR_VECTORS", distil._Regimen(30.0, (1, 1)))
    plain, ruined = (
        compile_proto(tmp_path / str(n), classifier(), precision="w4a8", recover=n) for n in (0, 0.2)
    )
    assert not ruined.manifest["figures"]["quantized_recovery"]["kept"]
    assert ruined.manifest["files"] == plain.manifest["files"]


def test_four_bit_weights_are_trained_on_their_grid(tmp_path, steps):
    options = {"precision": "w4a8", "effort": "fast", "target": "atlas310"}
    plain, trained = (
        compile_proto(tmp_path / str(n), classifier(), pictures(64), recover=n, **options) for n in (0, 1.5)
    )
    assert closeness(classifier(), trained) > closeness(classifier(), plain) + 1
    assert trained.manifest["figures"]["weight_bytes"] == plain.manifest["figures"]["weight_bytes"]


def test_an_operator_without_a_translation_is_named_before_any_work(tmp_path):
    net = Net()
    proto = net.proto(net.conv(net.Sin(net.conv(net.x, 3, 32), name="wave"), 32, 4))
    with pytest.raises(InputError, match="cannot train through Sin 'wave'"):
        compile_proto(tmp_path, proto, prune=0.3, recover=1)


@pytest.mark.parametrize(("share", "fewest", "most"), [(0, 32, 32), (0.5, 8, 24), (1, 0, 0)])
def test_only_a_share_of_the_pictures_gets_new_pixel_values(share, fewest, most):
    random = torch.Generator().manual_seed(0)
    given = torch.randint(256, (32, 3, 24, 40), generator=random).float()
    result = augment(given, random, share)
    whole = ((result - result.round()).abs() < 0.01).flatten(1).all(dim=1)
    assert fewest <= whole.sum() <= most
    assert not torch.allclose(result, given, atol=1)


def test_a_rare_class_of_a_map_pulls_nearly_as_hard_as_a_common_one():
    net = Net()
    model = net.model(net.conv(net.x, 3, 2))
    aim = torch.tensor([10.0, -10.0]).reshape(1, 2, 1, 1).repeat(1, 1, 16, 16)
    aim[:, :, 0] *= -1  # one row in sixteen is of the second class
    got = torch.zeros_like(aim, requires_grad=True)
    Objective(model, model, hinted=False)([got], [aim]).backward()
    rare, common = got.grad[:, :, 0].abs().sum(), got.grad[:, :, 1:].abs().sum()
    assert rare / common > 0.5  # pixel for pixel, it would be 1 / 15
