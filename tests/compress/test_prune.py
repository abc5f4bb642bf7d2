import numpy as np
import onnx
import onnx_ir as ir
import pytest

import edgekit
from edgekit.compress.prune.cut import cut
from edgekit.compress.prune.groups import Groups
from edgekit.compress.prune.pruner import Pruner
from edgekit.compress.prune.sharing import share_cut
from edgekit.config import Config
from edgekit.graph.layers import layers_of
from edgekit.graph.load import fix_shapes
from edgekit.target import load_target
from tests.compiling import classifier, closeness, compile_proto, feeds_for, outputs, pictures
from tests.graphs import Net, assert_same, sqnr
from tests.yolov8 import yolov8

C, SIZE = 16, 8


def conv(net, x, inputs=C, outputs=C, **attributes):
    return net.Relu(net.conv(x, inputs, outputs, **attributes))


def vector(net, channels=C):
    return net.rng.normal(size=(channels, 1, 1))


def c2f(net, x):
    first, second = net.Split(conv(net, x), axis=1, outputs=2, num_outputs=2)
    third = net.Add(second, conv(net, conv(net, second, 8, 8), 8, 8))
    return conv(net, net.Concat(first, second, third, axis=1), 24)


def shuffle(net, x):
    first, second = net.Split(conv(net, x), axis=1, outputs=2, num_outputs=2)
    halves = net.Reshape(net.Concat(first, conv(net, second, 8, 8), axis=1), [1, 2, 8, SIZE, SIZE])
    return net.Reshape(net.Transpose(halves, perm=[0, 2, 1, 3, 4]), [1, C, SIZE, SIZE])


def squeeze_excite(net, x):
    narrow = conv(net, net.GlobalAveragePool(x), C, 4, kernel=1)
    return net.Mul(x, net.HardSigmoid(net.conv(narrow, 4, C, kernel=1)))


def coordinate_attention(net, x):
    rows, columns = net.ReduceMean(x, [3]), net.Transpose(net.ReduceMean(x, [2]), perm=[0, 1, 3, 2])
    rows, columns = net.Split(
        conv(net, net.Concat(rows, columns, axis=2), C, 8, kernel=1), axis=2, outputs=2, num_outputs=2
    )
    columns = net.Transpose(columns, perm=[0, 1, 3, 2])
    rows, columns = (net.Sigmoid(net.conv(each, 8, C, kernel=1)) for each in (rows, columns))
    return net.Mul(net.Mul(x, rows), columns)


def pixel_shuffle(mode):
    return lambda net, x: conv(
        net, net.DepthToSpace(conv(net, x, C, 24), blocksize=2, mode=mode), 6, strides=[2, 2]
    )


def shared_weight(net, x):
    weight = net.const(net.rng.normal(size=(C, C, 1, 1)) / 4)
    return net.Conv(net.Relu(net.Conv(x, weight)), weight)


def tokens(net, x):
    rows = net.Transpose(x, perm=[0, 2, 3, 1])
    hidden = net.Tanh(net.Add(net.MatMul(rows, net.rng.normal(size=(C, 24)) / 4), net.rng.normal(size=24)))
    scaled = net.Mul(net.MatMul(hidden, net.rng.normal(size=(24, C)) / 4), net.rng.normal(size=C))
    return net.Add(x, net.Transpose(scaled, perm=[0, 3, 1, 2]))


def group_norm_by_reshape(net, x):
    grouped = net.InstanceNormalization(net.Reshape(conv(net, x), [1, 4, -1]), np.ones(4), np.zeros(4))
    return net.Mul(net.Reshape(grouped, [1, C, SIZE, SIZE]), vector(net))


# Each takes and gives a map of C channels.
PATTERNS = {
    "residual": lambda net, x: net.Relu(net.Add(x, net.conv(conv(net, x), C, C))),
    "concat": lambda net, x: conv(net, net.Concat(x, conv(net, x, C, 8), axis=1), C + 8),
    "concat with itself": lambda net, x: conv(net, net.Concat(x, x, axis=1), 2 * C),
    "concat along the height": lambda net, x: conv(net, net.Concat(x, conv(net, x), axis=2), strides=[2, 1]),
    "c2f": c2f,
    "slice": lambda net, x: conv(net, net.Slice(x, [3], [13], [1]), 10),
    "strided slice": lambda net, x: conv(net, net.Slice(x, [1], [99], [1], [2]), 8),
    "gather": lambda net, x: net.Gather(x, np.arange(C)[::-1].copy(), axis=1),
    "depthwise": lambda net, x: conv(net, x, group=C),
    "depthwise multiplier": lambda net, x: conv(net, conv(net, x, C, 2 * C, group=C), 2 * C),
    "grouped": lambda net, x: conv(net, x, group=4),
    "transposed": lambda net, x: conv(
        net,
        net.ConvTranspose(x, net.rng.normal(size=(C, 6, 2, 2)), strides=[2, 2], group=2),
        12,
        strides=[2, 2],
    ),
    "spatial mask": lambda net, x: net.Mul(x, net.Sigmoid(net.conv(x, C, 1))),
    "squeeze-excite": squeeze_excite,
    "coordinate attention": coordinate_attention,
    "prelu": lambda net, x: net.PRelu(net.conv(x, C, C), vector(net)),
    "batch norm": lambda net, x: net.Relu(net.batch_norm(net.Tanh(x), C)),
    "instance norm": lambda net, x: net.InstanceNormalization(x, *net.rng.normal(size=(2, C))),
    "group norm": lambda net, x: net.GroupNormalization(x, *net.rng.normal(size=(2, C)), num_groups=4),
    "group norm by reshape": group_norm_by_reshape,
    "shuffle": shuffle,
    "pixel shuffle, CRD": pixel_shuffle("CRD"),
    "pixel shuffle, DCR": pixel_shuffle("DCR"),
    "space to depth": lambda net, x: conv(
        net, net.Resize(net.SpaceToDepth(x, blocksize=2), "", "", [1, 4 * C, SIZE, SIZE]), 4 * C
    ),
    "shared weight": shared_weight,
    "tokens": tokens,
}


def network(names, seed=0):
    net = Net((1, 3, SIZE, SIZE), opset=21, seed=seed)
    x = conv(net, net.x, 3)
    for name in names:
        x = PATTERNS[name](net, x)
    flat = net.Flatten(net.MaxPool(x, kernel_shape=[4, 4], strides=[4, 4]))
    return net.model(net.gemm(flat, 4 * C, 5))


def assert_equals_zeroed_original(model, seed):
    """Cut a random half of every group. Gives the layers that are left."""
    groups, random = Groups(model), np.random.default_rng(seed)
    keep = np.ones(groups.count, bool)
    for group in groups.groups:
        keep[random.permutation(group.units)[: len(group.units) // 2]] = False
    pruned, zeroed = model.clone(), model.clone()
    cut(pruned, groups, keep)
    for layer in layers_of(zeroed):
        layer.scale_inputs(keep[groups.channel_units(layer.input)])
    onnx.checker.check_model(ir.to_proto(pruned), full_check=True)
    assert_same(zeroed, pruned, tolerance=1e-3)
    return {layer.name: layer for layer in layers_of(pruned)}


@pytest.mark.parametrize("name", PATTERNS)
def test_each_pattern_lets_every_wide_layer_be_cut(name):
    model = network([name])
    after = assert_equals_zeroed_original(model, 0)
    for layer in layers_of(model)[:-1]:
        assert after[layer.name].out_channels < layer.out_channels or layer.out_channels == 1


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_equals_its_zeroed_original(seed):
    assert_equals_zeroed_original(network(np.random.default_rng(seed).choice(list(PATTERNS), 4), seed), seed)


def test_an_unknown_operator_and_the_outputs_pin_their_channels():
    net = Net()
    free = conv(net, net.x, 3, name="free")
    mixed = net.Softmax(conv(net, free, name="before"), axis=1, name="across")
    groups = Groups(net.model(net.conv(mixed, C, C, name="last")))
    assert [(group.writers, group.readers) for group in groups.groups] == [({"free": 1}, {"before": 1})]
    assert set(groups.pinned_by()) == {"Softmax 'across'", "the model's outputs"}


def test_a_convolution_with_one_output_is_not_depthwise():
    net = Net()
    groups = Groups(net.model(net.conv(conv(net, conv(net, net.x, 3, name="a"), C, 1, name="one"), 1, 4)))
    assert [(len(group.units), group.writers, group.readers) for group in groups.groups] == [
        (C, {"a": 1}, {"one": 1})
    ]


def pruned(tmp_path, model, fraction, alignment):
    target = load_target("cpu", {"alignment": alignment})
    return Pruner(model, feeds_for(tmp_path, model, pictures(48)), target, "fp32").prune(fraction)


def test_groups_stay_equal_when_the_weak_channels_sit_in_one(tmp_path):
    net = Net()
    weight = net.rng.normal(size=(32, 3, 3, 3))
    weight[:8] *= 1e-3
    grouped = conv(net, net.Relu(net.Conv(net.x, weight, np.zeros(32))), 32, 32, group=4, name="grouped")
    result = pruned(tmp_path, net.model(net.conv(grouped, 32, 4)), 0.4, 4)
    layer = layers_of(result.model)[1]
    assert layer.groups == 4 and layer.in_channels % 4 == layer.out_channels % 4 == 0
    assert result.removed == pytest.approx(0.4, abs=0.06)
    assert np.isfinite(outputs(result.model, pictures(1))).all()


def test_channels_that_others_repeat_go_at_no_cost(tmp_path):
    net = Net()
    half = net.rng.normal(size=(16, 3, 3, 3))
    twice = net.Relu(net.Conv(net.x, np.concatenate([half, 2 * half]), np.zeros(32)))
    model = net.model(net.conv(twice, 32, 8))
    result, samples = pruned(tmp_path, model, 0.5, 16), pictures(4, seed=9)
    assert layers_of(result.model)[0].out_channels == 16
    assert sqnr(outputs(model, samples), outputs(result.model, samples)) > 30


def test_a_linear_bottleneck_keeps_mixtures_of_its_channels(tmp_path):
    """Its readers look at 8 mixtures of 24 independent channels, which no choice of 8 channels can give."""
    net = Net()
    middle = net.Conv(
        net.x, np.linalg.qr(net.rng.normal(size=(27, 24)))[0].T.reshape(24, 3, 3, 3), np.ones(24)
    )
    mixtures = net.rng.normal(size=(8, 24))
    weights = [(net.rng.normal(size=(12, 8)) @ mixtures)[..., None, None] for _ in range(2)]
    model = net.model(net.Concat(*(net.Conv(middle, each, np.zeros(12)) for each in weights), axis=1))
    samples = pictures(4, seed=9)
    before = outputs(model, samples)
    result = pruned(tmp_path, model, 0.66, 8)
    assert layers_of(result.model)[0].out_channels == 8
    assert sqnr(before, outputs(result.model, samples)) > 40
    assert np.array_equal(before, outputs(model, samples))


def test_a_large_last_step_gives_back_the_harmful_small_ones():
    net = Net()
    x = conv(net, conv(net, net.x, 3, 16), 16, 16)
    model = net.model(net.conv(conv(net, conv(net, x, 16, 128), 128, 8), 8, 4))
    groups = [group for group in Groups(model).groups if len(group.units) > 8]
    wide = np.where(np.arange(129) <= 64, 1e3, 1e9) * (np.arange(129) > 0)  # any cut up to half harms alike
    damage = [np.arange(17.0) * 1e-3, np.arange(17.0) * 1e3, wide]
    target = load_target("cpu", {"alignment": 8})
    assert share_cut(model, groups, damage, 0.1, target, "fp32") == [0, 0, 16]


@pytest.mark.parametrize(("target", "alignment"), [("cpu", 8), ("atlas310", 32), ("zcu102", 16)])
def test_widths_are_aligned_and_no_layer_is_emptied(tmp_path, target, alignment):
    result = compile_proto(tmp_path, classifier(width=40), target=target, prune=0.99, effort="fast")
    named = {layer["name"]: layer["channels"] for layer in result.manifest["layers"]}
    assert [named[name] for name in ("stem", "inner", "outer", "last")] == [alignment] * 4
    assert f"multiples of {alignment}" in result.manifest["notes"][0]


def test_the_request_is_met_and_the_refit_mends_the_cut(tmp_path, monkeypatch):
    proto, options = classifier(width=96), {"prune": 0.3, "precision": "fp32", "overrides": {"alignment": 4}}
    result = compile_proto(tmp_path / "mended", proto, **options)
    macs = result.manifest["figures"]["macs"]
    assert 1 - macs["after"] / macs["before"] == pytest.approx(0.3, abs=0.02)
    monkeypatch.setattr("edgekit.compress.prune.pruner.repair", lambda *_: None)
    assert closeness(proto, result) > max(
        25, closeness(proto, compile_proto(tmp_path / "raw", proto, **options))
    )


def test_a_yolov8_graph_is_cut_through_its_c2f_blocks():
    model = fix_shapes(ir.from_proto(yolov8(64)), {})
    after = assert_equals_zeroed_original(model, 0)
    assert sum(layer.macs for layer in after.values()) < 0.4 * sum(layer.macs for layer in layers_of(model))


def test_check_lists_the_groups(tmp_path):
    onnx.save(classifier(width=40), tmp_path / "model.onnx")
    groups = edgekit.check(tmp_path / "model.onnx", config=Config(), groups=True).to_json()["groups"]
    assert [(list(group["writers"]), list(group["readers"])) for group in groups] == [
        (["stem", "outer"], ["inner", "last"]),
        (["inner"], ["outer"]),
        (["last"], ["head"]),
    ]
    assert {(group["units"], group["fewest"]) for group in groups} == {(40, 8)}
