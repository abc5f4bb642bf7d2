"""Small networks with something in the middle that a DPU does not run as it is written."""

import numpy as np

from tests.graphs import Net

SHAPE = (1, 8, 12, 16)


def between_convolutions(middle, opset=13):
    """`middle(net, x)` gets a map of SHAPE that no layer can absorb it into, and gives 8 channels."""
    net = Net((1, 3, *SHAPE[2:]), opset=opset)
    x = net.MaxPool(net.conv(net.x, 3, 8), kernel_shape=[3, 3], pads=[1] * 4)
    return net, net.conv(middle(net, x), 8, 4)


def per_channel(net, low, high):
    return net.rng.uniform(low, high, size=(8, 1, 1))


def resize(net, x, factors, mode, coordinates="half_pixel", **attributes):
    scales = np.array([1.0, 1.0, *factors])
    return net.Resize(x, "", scales, mode=mode, coordinate_transformation_mode=coordinates, **attributes)


def transposed(net, x, kernel, group=1, **attributes):
    weight = net.rng.normal(size=(8, 8 // group, *kernel)) / 4
    return net.ConvTranspose(x, weight, net.rng.normal(size=8), group=group, **attributes)


def excited(net, x, gate):
    squeezed = net.Relu(net.batch_norm(net.Relu(net.gemm(net.Flatten(net.GlobalAveragePool(x)), 8, 6)), 6))
    return net.Mul(x, net.Reshape(gate(net.gemm(squeezed, 6, 8)), [1, 8, 1, 1]))


def gated(net, x, gate):
    return net.Mul(x, gate(x))


def channels_last(net, x):
    turned = net.Relu(net.Add(net.Transpose(x, perm=[0, 2, 3, 1]), net.rng.normal(size=8)))
    return net.conv(net.Transpose(net.Concat(turned, turned, axis=3), perm=[0, 3, 1, 2]), 16, 8)


def uneven(net, x):
    weight = net.rng.normal(size=(8, 8, 3, 2)) / 5
    return net.Conv(x, weight, pads=[2, 0, 1, 1], strides=[1, 2], dilations=[2, 1])


EXACT = {
    "uneven-window": uneven,
    "scalar-add": lambda net, x: net.Add(x, 0.7),
    "reverse-sub": lambda net, x: net.Sub(1.0, x),
    "batch-norm": lambda net, x: net.batch_norm(x, 8),
    "prelu": lambda net, x: net.PRelu(net.batch_norm(x, 8), per_channel(net, -0.5, 0.9)),
    "steep-prelu": lambda net, x: net.PRelu(x, per_channel(net, 0, 2)),
    "leaky": lambda net, x: net.LeakyRelu(net.conv(x, 8, 8), alpha=0.2),
    "leaky-native": lambda net, x: net.LeakyRelu(net.conv(x, 8, 8), alpha=26 / 256),
    "leaky-depthwise": lambda net, x: net.LeakyRelu(net.conv(x, 8, 8, group=8), alpha=0.1),
    "lone-relu": lambda net, x: net.Relu(net.Sub(x, net.conv(net.Relu(x), 8, 8))),
    "relu6": lambda net, x: net.Clip(
        net.Add(x, net.Clip(net.Mul(net.conv(x, 8, 8), 3.0), 0.0, 6.0)), 0.0, 6.0
    ),
    "clip": lambda net, x: net.Clip(x, -1.0, 2.5),
    "clip-below": lambda net, x: net.Clip(x, 0.5),
    "clip-above": lambda net, x: net.Clip(x, "", 1.5),
    "hard-sigmoid": lambda net, x: net.HardSigmoid(x),
    "hard-swish": lambda net, x: gated(net, net.conv(x, 8, 8), lambda x: net.HardSigmoid(x, alpha=1 / 6)),
    "sum": lambda net, x: net.Sum(x, net.Neg(net.conv(x, 8, 8)), x),
    "groups": lambda net, x: net.conv(x, 8, 8, group=2),
    "multiplier": lambda net, x: net.conv(net.Relu(net.conv(x, 8, 16, group=8)), 16, 8, group=8),
    "large-kernel": lambda net, x: net.conv(x, 8, 8, kernel=17),
    "large-valid-kernel": lambda net, x: net.conv(
        net.Relu(resize(net, x, [2, 2], "nearest")), 8, 8, 20, pads=[0] * 4
    ),
    "large-depthwise": lambda net, x: net.conv(x, 8, 8, kernel=35, group=8),
    "large-stride": lambda net, x: net.conv(x, 8, 8, strides=[11, 12]),
    "wide-padding": lambda net, x: net.conv(x, 8, 8, kernel=1, pads=[1, 2, 0, 3]),
    "pad": lambda net, x: net.MaxPool(net.Pad(x, [0, 0, 1, -2, 0, 0, 0, 3]), kernel_shape=[2, 2]),
    "channel-pad": lambda net, x: net.Add(x, net.Pad(net.conv(x, 8, 5), [0, 1, 0, 0, 0, 2, 0, 0])),
    "crop": lambda net, x: net.Slice(x, [1, 3], [-2, 99], [2, 3]),
    "subsample": lambda net, x: net.Slice(x, [1, 0], [99, 99], [2, 3], [2, 2]),
    "ceil-pool": lambda net, x: net.MaxPool(x, kernel_shape=[3, 2], strides=[2, 3], ceil_mode=1),
    "average": lambda net, x: net.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
    "global-max": lambda net, x: net.Add(x, net.GlobalMaxPool(x)),
    "row-mean": lambda net, x: net.Mul(x, net.ReduceMean(x, axes=[3])),
    "channel-mean": lambda net, x: net.Mul(x, net.ReduceMean(x, axes=[1])),
    "large-global-pool": lambda net, x: net.GlobalAveragePool(resize(net, x, [3, 17], "nearest")),
    "squeeze-excite": lambda net, x: excited(net, x, net.HardSigmoid),
    "nearest": lambda net, x: resize(net, x, [2, 3], "nearest"),
    "bilinear": lambda net, x: resize(net, x, [4, 4], "linear", "pytorch_half_pixel"),
    "bilinear-asymmetric": lambda net, x: resize(net, x, [8, 8], "linear", "asymmetric"),
    "transposed": lambda net, x: net.Relu(transposed(net, x, [3, 4], strides=[1, 2], pads=[0, 1, 2, 0])),
    "output-padding": lambda net, x: transposed(
        net, x, [3, 3], strides=[2, 2], pads=[1, 0, 1, 0], output_padding=[1, 1]
    ),
    "transposed-groups": lambda net, x: transposed(net, x, [2, 2], group=8, strides=[2, 2]),
    "pixel-shuffle": lambda net, x: net.DepthToSpace(net.conv(x, 8, 32), blocksize=2),
    "channels-last": channels_last,
}

# Each with the SQNR, in dB, that the approximation alone must keep.
APPROXIMATED = {
    "silu": (lambda net, x: gated(net, net.conv(x, 8, 8), net.Sigmoid), 28),
    "sigmoid-gate": (lambda net, x: excited(net, x, net.Sigmoid), 28),
    "tanh": (lambda net, x: net.Tanh(x), 28),
    "leaky": (lambda net, x: net.LeakyRelu(net.conv(x, 8, 8), alpha=0.1), 50),
    "average-without-padding": (lambda net, x: net.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4), 15),
    "align-corners": (lambda net, x: resize(net, x, [2, 2], "linear", "align_corners"), 15),
    "bilinear-by-24": (lambda net, x: resize(net, x, [24, 24], "linear"), 30),
    "reflection": (lambda net, x: net.Pad(x, [0, 0, 1, 1] * 2, mode="reflect"), 6),
}
