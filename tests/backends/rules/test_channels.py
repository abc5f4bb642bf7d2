import numpy as np
import pytest

from edgekit.backends.rules import rules_named
from edgekit.graph.layers import layers_of
from edgekit.runtime.errors import InputError
from tests.backends.rules.proof import counts, rewritten
from tests.graphs import Net

AS_CONVOLUTIONS = ("split-writer", "split-reader", "select-as-conv")


def macs(model):
    return sum(layer.macs for layer in layers_of(model))


def silu(net, x):
    return net.Mul(x, net.Sigmoid(x))


def shuffled(net, x, groups=2):
    grouped = net.Reshape(x, [1, groups, 16 // groups, 6, 6])
    return net.Reshape(net.Transpose(grouped, perm=[0, 2, 1, 3, 4]), [1, 16, 6, 6])


def halves_by_split(net, x):
    return net.Split(shuffled(net, x), [8, 8], axis=1, outputs=2)


def halves_by_slice(net, x):
    x = shuffled(net, x)
    return net.Slice(x, [0], [8], [1]), net.Slice(x, [8], [99], [-3])


def halves_by_gather(net, x):
    pairs = net.Reshape(net.Transpose(net.Reshape(x, [8, 2, 36]), perm=[1, 0, 2]), [2, 1, 8, 6, 6])
    return net.Gather(pairs, 0, axis=0), net.Gather(pairs, 1, axis=0)


def shuffle_stage(halves):
    net = Net((1, 3, 6, 6))
    x = net.Concat(net.Relu(net.conv(net.x, 3, 8)), silu(net, net.conv(net.x, 3, 8)), axis=1)
    for _ in range(4):
        kept, worked = halves(net, x)
        worked = net.conv(net.conv(net.Relu(net.conv(worked, 8, 8, 1)), 8, 8, group=8), 8, 8, 1)
        x = net.Concat(kept, silu(net, worked), axis=1)
    x = silu(net, net.conv(shuffled(net, x), 16, 16, group=16))
    return net, net.conv(net.MaxPool(x, kernel_shape=[2, 2]), 16, 4, 1)


@pytest.mark.parametrize("halves", [halves_by_split, halves_by_slice, halves_by_gather])
def test_shuffles_vanish_at_no_cost(halves):
    net, y = shuffle_stage(halves)
    model = rewritten(net, y, "shuffle")
    assert not {"Reshape", "Transpose", "Gather"} & set(counts(model))
    assert macs(model) == macs(net.model(y))


@pytest.mark.parametrize("halves", [halves_by_split, halves_by_slice, halves_by_gather])
def test_shuffles_become_convolutions(halves):
    model = rewritten(*shuffle_stage(halves), *AS_CONVOLUTIONS)
    assert set(counts(model)) == {"Conv", "Relu", "Sigmoid", "Mul", "Concat", "MaxPool"}


def test_c2f_split_becomes_two_convolutions_at_no_cost():
    net = Net()
    first, second = net.Split(silu(net, net.conv(net.x, 3, 16, 1)), [8, 8], axis=1, outputs=2)
    inner = net.Add(second, silu(net, net.conv(second, 8, 8)))
    y = net.conv(net.Concat(first, second, inner, axis=1), 24, 8, 1)
    model = rewritten(net, y, "split-writer")
    assert "Split" not in counts(model)
    assert macs(model) == macs(net.model(y))


@pytest.mark.parametrize("names", [("shuffle",), AS_CONVOLUTIONS])
def test_other_readers_and_outputs_keep_their_channel_order(names):
    net = Net((1, 3, 6, 6))
    x = net.Relu(net.conv(net.x, 3, 16))
    mixed = shuffled(net, x, 4)
    twice = net.Gather(x, [3, 3, -1], axis=1)
    first, second = halves_by_split(net, net.conv(net.x, 3, 16))
    rewritten(net, [net.Add(mixed, x), mixed, net.conv(twice, 3, 4), first, second], *names)


def test_a_transpose_of_rows_and_columns_is_no_shuffle():
    net = Net((1, 6, 6, 6))
    turned = net.Transpose(net.Slice(net.x, [0], [4], [1]), perm=[0, 1, 3, 2])
    assert "Transpose" in counts(rewritten(net, net.conv(turned, 4, 4), "shuffle", *AS_CONVOLUTIONS))


def focus(net):
    starts = [(0, 0), (1, 0), (0, 1), (1, 1)]
    return net.Concat(*(net.Slice(net.x, start, [99, 99], [2, 3], [2, 2]) for start in starts), axis=1)


def unshuffle(net):
    blocks = net.Transpose(net.Reshape(net.x, [1, 3, 8, 2, 6, 2]), perm=[0, 1, 3, 5, 2, 4])
    return net.Reshape(blocks, [1, 12, 8, 6])


@pytest.mark.parametrize("spelling", [focus, unshuffle, lambda net: net.SpaceToDepth(net.x, blocksize=2)])
def test_focus_is_one_convolution(spelling):
    net = Net((1, 3, 16, 12))
    y = net.conv(spelling(net), 12, 8, strides=[1, 2], pads=[1, 0, 1, 2])
    assert counts(rewritten(net, y, "focus")) == {"Conv": 1}
    alone = net.Relu(spelling(net))
    assert counts(rewritten(net, alone, "slices-as-conv", "select-as-conv")) == {"Conv": 1, "Relu": 1}


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_pixel_shuffle_is_a_transposed_convolution(mode):
    net = Net((1, 18, 4, 5))
    model = rewritten(net, net.Relu(net.DepthToSpace(net.x, blocksize=3, mode=mode)), "select-as-conv")
    assert counts(model) == {"ConvTranspose": 1, "Relu": 1}
    assert set(np.unique(layers_of(model)[0].weight)) == {0, 1}


def test_unknown_rule_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'shuffle'"):
        rules_named(["shufle"])
