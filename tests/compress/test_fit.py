import numpy as np
import pytest

from edgekit.compress.fit import sweep
from edgekit.compress.fit.patches import Patches
from edgekit.compress.fit.solve import System
from edgekit.compress.fit.sweep import sample_counts
from edgekit.compress.fit.walk import Depth, walk
from edgekit.graph.layers import layers_of
from tests.compiling import feeds_for, pictures
from tests.graphs import Net, random_feed, run

LAYERS = {
    "plain": ("Conv", (2, 4, 9, 7), (6, 4, 3, 2), {"pads": [1, 0, 2, 1]}),
    "strided, dilated": ("Conv", (1, 4, 9, 9), (6, 4, 3, 3), {"strides": [2, 1], "dilations": [1, 2]}),
    "grouped": ("Conv", (1, 4, 6, 6), (6, 2, 3, 3), {"group": 2, "pads": [1] * 4}),
    "depthwise": ("Conv", (1, 4, 6, 6), (8, 1, 3, 3), {"group": 4}),
    "one axis": ("Conv", (1, 4, 9), (6, 4, 3), {"pads": [1, 1]}),
    "transposed": (
        "ConvTranspose",
        (1, 4, 5, 5),
        (4, 3, 3, 3),
        {"strides": [2, 2], "pads": [1] * 4, "group": 2},
    ),
    "gemm": ("Gemm", (3, 8), (5, 8), {"transB": 1}),
}


@pytest.mark.parametrize("case", LAYERS)
def test_patches_times_weights_are_the_layers_outputs(case):
    op, shape, weight, attributes = LAYERS[case]
    net = Net(shape)
    model = net.model(net.op(op, net.x, net.rng.normal(size=weight), **attributes))
    (layer,), feeds = layers_of(model), [random_feed(model, seed) for seed in range(2)]
    patches, filters = Patches(layer, 2, 40), layer.filters
    product = patches.inputs([feed["x"] for feed in feeds]) @ filters.reshape(
        *filters.shape[:2], -1
    ).swapaxes(1, 2)
    np.testing.assert_allclose(product, patches.outputs([run(model, feed)[0] for feed in feeds]), atol=1e-4)


def correlated(groups, columns, rows=2000):
    random = np.random.default_rng(0)
    return random.normal(size=(groups, rows, columns)).cumsum(axis=2).astype(np.float32), random


@pytest.mark.parametrize(("groups", "columns"), [(1, 150), (5, 9)])
def test_rounding_with_the_covariance_beats_the_nearest(groups, columns):
    inputs, random = correlated(groups, columns)
    steps = random.uniform(-6, 6, size=(groups, columns, 40)).astype(np.float32)
    whole, reported = System(inputs).round(steps, -8, 7)
    ours, nearest = (np.square(inputs @ (each - steps)).sum() for each in (whole, np.rint(steps)))
    assert set(np.unique(whole)) <= set(range(-8, 8))
    assert ours < nearest / 2
    assert ours <= reported.sum() < nearest  # the damping counts too


def test_the_refit_finds_a_real_error_and_leaves_noise_alone():
    random = np.random.default_rng(0)
    inputs, error = (random.normal(size=shape).astype(np.float32) for shape in [(1, 1000, 50), (1, 50, 64)])
    np.testing.assert_allclose(System(inputs).refit(inputs @ error), error, atol=0.5)
    noise = random.normal(size=(1, 1000, 64)).astype(np.float32)
    plain = np.linalg.lstsq(inputs[0], noise[0])[0]
    assert np.square(System(inputs).refit(noise)).sum() < np.square(plain).sum() / 20


def test_samples_join_as_the_maps_shrink_and_stay_within_memory():
    held = np.array([40, 100, 60, 25, 5, 1, 1, 30, 10])
    counts = sample_counts(held, 128, 800)
    assert counts.tolist() == [8, 8, 8, 32, 128, 128, 128, 26, 26]
    assert (counts * held <= 800).all()


def test_no_node_runs_twice_on_a_sample(tmp_path, monkeypatch):
    net = Net()
    x = net.x
    for depth in range(12):
        x = net.Relu(net.conv(x, 8 if depth else 3, 8, strides=[1 + (depth % 4 == 3)] * 2))
    model, runs, real = net.model(x), [], sweep.Session

    def counting(excerpt, **options):
        session, layers = real(excerpt, **options), sum(node.op_type == "Conv" for node in excerpt.nodes)
        return lambda feed: (runs.append(layers), session(feed))[1]

    monkeypatch.setattr(sweep, "Session", counting)
    monkeypatch.setattr("edgekit.compress.fit.walk.MEMORY", 70_000)
    names = [layer.name for layer in layers_of(model)]
    visits = list(
        walk(model.clone(), model, feeds_for(tmp_path, model, pictures(16)), names, Depth(16, 10**4, 0, 576))
    )
    assert sum(runs) == 16 * (12 + 11)  # the student never runs its last layer
    assert visits[0].inputs.shape[1] == 4 * 256  # four samples fit at first
    last = visits[-1]
    weights = last.layer.filters.reshape(8, -1).T
    np.testing.assert_allclose(last.inputs @ weights + last.layer.bias, last.targets, atol=1e-4)
