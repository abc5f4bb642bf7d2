"""A graph shaped like an Ultralytics YOLOv8 export, with random weights: C2f, SPPF, PAN and the DFL head."""

import numpy as np
import onnx

from tests.graphs import Net

STRIDES, BINS = (8, 16, 32), 16


class _Blocks:
    """Each block takes and gives a pair of a tensor's name and its channels."""

    def __init__(self, net):
        self.net = net

    def conv(self, x, channels, kernel=1, stride=1):
        weight = self.net.rng.normal(size=(channels, x[1], kernel, kernel))
        weight -= weight.mean(axis=(1, 2, 3), keepdims=True)
        weight /= np.sqrt(weight[0].size)
        shape = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        # This bias keeps SiLU near its straight part, where the signal neither dies nor explodes with depth.
        y = self.net.Conv(x[0], weight, np.full(channels, 2.0), **shape)
        return self.net.Mul(y, self.net.Sigmoid(y)), channels

    def join(self, *parts):
        return self.net.Concat(*(name for name, _ in parts), axis=1), sum(channels for _, channels in parts)

    def c2f(self, x, channels, repeats=1, shortcut=False):
        inner = channels // 2
        halves = self.net.Split(self.conv(x, channels)[0], np.array([inner, inner]), axis=1, outputs=2)
        parts = [(name, inner) for name in halves]
        for _ in range(repeats):
            y = self.conv(self.conv(parts[-1], inner, 3), inner, 3)
            parts.append((self.net.Add(parts[-1][0], y[0]), inner) if shortcut else y)
        return self.conv(self.join(*parts), channels)

    def sppf(self, x):
        parts = [self.conv(x, x[1] // 2)]
        for _ in range(3):
            parts.append((self.net.MaxPool(parts[-1][0], kernel_shape=[5, 5], pads=[2] * 4), x[1] // 2))
        return self.conv(self.join(*parts), x[1])

    def up(self, x):
        modes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.net.Resize(x[0], "", np.array([1.0, 1, 2, 2]), **modes), x[1]

    def branch(self, x, inner, channels, gain, shift):
        y, net = self.conv(self.conv(x, inner, 3), inner, 3), self.net
        weight = net.rng.normal(size=(channels, inner, 1, 1)) * gain / np.sqrt(inner)
        return net.Conv(y[0], weight, np.full(channels, shift)), channels


def _decode(net, rows, size, classes):
    """Distributions over 16 bins become distances, and those become boxes in pixels beside the scores."""
    cells = [np.mgrid[: size // stride, : size // stride][::-1].reshape(2, -1) + 0.5 for stride in STRIDES]
    anchors = np.concatenate(cells, axis=1)[None]
    strides = np.repeat(np.array(STRIDES, float), [grid.shape[1] for grid in cells])[None]
    boxes, scores = net.Split(rows, np.array([4 * BINS, classes]), axis=1, outputs=2)
    bins = net.Transpose(net.Reshape(boxes, np.array([1, 4, BINS, -1])), perm=[0, 2, 1, 3])
    expected = net.Conv(net.Softmax(bins, axis=1), np.arange(BINS, dtype=float).reshape(1, BINS, 1, 1))
    distances = net.Reshape(expected, np.array([1, 4, -1]))
    before, after = (net.Slice(distances, np.array([at]), np.array([at + 2]), np.array([1])) for at in (0, 2))
    first, last = net.Sub(anchors, before), net.Add(anchors, after)
    centred = net.Concat(net.Div(net.Add(first, last), 2.0), net.Sub(last, first), axis=1)
    return net.Concat(net.Mul(centred, strides), net.Sigmoid(scores), axis=1)


def yolov8(size=64, width=16, classes=80, depths=(1, 2, 2, 1), opset=17):
    """The ONNX proto. `size=640` with the other defaults has YOLOv8n's shapes."""
    net = Net(opset=opset)
    net.inputs.clear()
    blocks = _Blocks(net)
    x, levels = blocks.conv((net.input("images", (1, 3, size, size)), 3), width, 3, 2), []
    for repeats in depths:
        x = blocks.c2f(blocks.conv(x, 2 * x[1], 3, 2), 2 * x[1], repeats, shortcut=True)
        levels.append(x)
    top = blocks.sppf(x)
    middle = blocks.c2f(blocks.join(blocks.up(top), levels[2]), 8 * width)
    maps = [blocks.c2f(blocks.join(blocks.up(middle), levels[1]), 4 * width)]
    for other in (middle, top):
        maps.append(blocks.c2f(blocks.join(blocks.conv(maps[-1], maps[-1][1], 3, 2), other), other[1]))
    heads = [
        blocks.join(
            blocks.branch(x, 4 * width, 4 * BINS, gain=1, shift=1.0),
            blocks.branch(x, max(4 * width, min(classes, 100)), classes, gain=0.5, shift=-5.0),
        )
        for x in maps
    ]
    rows = net.Concat(*(net.Reshape(name, np.array([1, channels, -1])) for name, channels in heads), axis=2)
    _decode(net, rows, size, classes)
    net.nodes[-1].output[0] = "output0"
    model = net.proto("output0")
    metadata = {
        "description": "Ultralytics YOLOv8n model",
        "author": "Ultralytics",
        "task": "detect",
        "stride": "32",
        "batch": "1",
        "imgsz": str([size, size]),
        "names": str({index: f"class{index}" for index in range(classes)}),
    }
    onnx.helper.set_model_props(model, metadata)
    return model
