"""The networks that vendors publish timings for, as shapes alone: every weight is one shared zero."""

import itertools

import numpy as np
import onnx_ir as ir

from edgekit.graph.nodes import shape_of
from edgekit.graph.shapes import infer


class Net:
    def __init__(self, size, batch=1, channels=3):
        self.x = ir.val("x", ir.DataType.FLOAT, (batch, channels, size, size))
        self.graph = ir.Graph([self.x], [], nodes=[], opset_imports={"": 13}, name="shapes")

    def constant(self, array):
        value = ir.val(f"c{len(self.graph.initializers)}", const_value=ir.Tensor(array), shape=array.shape)
        value.dtype = value.const_value.dtype
        self.graph.register_initializer(value)
        return value

    def zeros(self, *shape):
        return self.constant(np.broadcast_to(np.float32(0), shape))

    def op(self, op_type, *inputs, outputs=1, **attributes):
        self.graph.append(node := ir.node(op_type, inputs, attributes, num_outputs=outputs))
        infer(node)
        return node.outputs[0] if outputs == 1 else node.outputs

    def conv(self, x, channels, kernel=1, stride=1, act="Relu", group=1, padded=True):
        kernel = (kernel, kernel) if isinstance(kernel, int) else kernel
        weight, pads = self.zeros(channels, width(x) // group, *kernel), [k // 2 * padded for k in kernel]
        y = self.op("Conv", x, weight, self.zeros(channels), strides=[stride] * 2, pads=pads * 2, group=group)
        if act in ("Sigmoid", "HardSigmoid"):
            return self.op("Mul", y, self.op(act, y))
        return self.op(act, y) if act else y

    def pool(self, x, kernel, stride, pad=0, op="MaxPool"):
        return self.op(op, x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[pad] * 4)

    def join(self, *parts):
        return self.op("Concat", *parts, axis=1)

    def up(self, x, mode="nearest"):
        return self.op("Resize", x, None, self.constant(np.float32([1, 1, 2, 2])), mode=mode)

    def dense(self, x, channels):
        x = self.op("Flatten", x)
        return self.op("Gemm", x, self.zeros(channels, width(x)), self.zeros(channels), transB=1)

    def classify(self, x):
        return self.model(self.dense(self.op("GlobalAveragePool", x), 1000))

    def model(self, *outputs):
        self.graph.outputs.extend(outputs)
        return ir.Model(self.graph, ir_version=7)


def width(x):
    return shape_of(x)[1]


def resnet(depths, bottleneck, batch=1):
    net = Net(224, batch)
    x = net.pool(net.conv(net.x, 64, 7, 2), 3, 2, 1)
    for stage, depth in enumerate(depths):
        for index in range(depth):
            inner, stride = 64 << stage, 2 if stage and not index else 1
            y = net.conv(net.conv(x, inner) if bottleneck else x, inner, 3, stride)
            y = net.conv(y, 4 * inner, act=None) if bottleneck else net.conv(y, inner, 3, act=None)
            x = x if x.shape == y.shape else net.conv(x, width(y), 1, stride, act=None)
            x = net.op("Relu", net.op("Add", x, y))
    return net.classify(x)


def vgg16(batch=1):
    net = Net(224, batch)
    x = net.x
    for channels, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            x = net.conv(x, channels, 3)
        x = net.pool(x, 2, 2)
    for _ in range(2):
        x = net.op("Relu", net.dense(x, 4096))
    return net.model(net.dense(x, 1000))


def squeezenet():
    net = Net(224)
    x = net.conv(net.x, 64, 3, 2, padded=False)
    for stage in ((16, 16), (32, 32), (48, 48, 64, 64)):
        x = net.pool(x, 3, 2)
        for inner in stage:
            x = net.conv(x, inner)
            x = net.join(net.conv(x, 4 * inner), net.conv(x, 4 * inner, 3))
    return net.model(net.op("GlobalAveragePool", net.conv(x, 1000)))


def mobilenet_v1(batch=1):
    net = Net(224, batch)
    x = net.conv(net.x, 32, 3, 2)
    for channels in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        x = net.conv(
            net.conv(x, width(x), 3, 2 if channels > max(width(x), 64) else 1, group=width(x)), channels
        )
    return net.classify(x)


def _inverted(net, x, inner, channels, kernel=3, stride=1, act="Relu", squeeze=False):
    y = net.conv(x if inner == width(x) else net.conv(x, inner, act=act), inner, kernel, stride, act, inner)
    if squeeze:
        gate = net.conv(net.conv(net.op("GlobalAveragePool", y), -(-inner // 32) * 8), inner, act=None)
        y = net.op("Mul", y, net.op("HardSigmoid", gate))
    y = net.conv(y, channels, act=None)
    return net.op("Add", x, y) if x.shape == y.shape else y


def mobilenet_v2():
    net = Net(224)
    x = _inverted(net, net.conv(net.x, 32, 3, 2), 32, 16)
    for channels, depth, stride in ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)):
        for index in range(depth):
            x = _inverted(net, x, 6 * width(x), channels, stride=1 if index else stride)
    return net.classify(net.conv(x, 1280))


# Each block: inner and output channels, kernel, stride, and "h" for hard-swish, "s" for squeeze-excite.
V3_LARGE = """16 16 3 1 -; 64 24 3 2 -; 72 24 3 1 -; 72 40 5 2 s; 120 40 5 1 s; 120 40 5 1 s; 240 80 3 2 h;
200 80 3 1 h; 184 80 3 1 h; 184 80 3 1 h; 480 112 3 1 hs; 672 112 3 1 hs; 672 160 5 2 hs; 960 160 5 1 hs;
960 160 5 1 hs"""
V3_SMALL = """16 16 3 2 s; 72 24 3 2 -; 88 24 3 1 -; 96 40 5 2 hs; 240 40 5 1 hs; 240 40 5 1 hs;
120 48 5 1 hs; 144 48 5 1 hs; 288 96 5 2 hs; 576 96 5 1 hs; 576 96 5 1 hs"""


def mobilenet_v3(blocks, last):
    net = Net(224)
    x = net.conv(net.x, 16, 3, 2, "HardSigmoid")
    for *sizes, flags in map(str.split, blocks.split(";")):
        x = _inverted(net, x, *map(int, sizes), "HardSigmoid" if "h" in flags else "Relu", "s" in flags)
    pooled = net.op("GlobalAveragePool", net.conv(x, 6 * width(x), act="HardSigmoid"))
    return net.model(net.dense(net.conv(pooled, last, act="HardSigmoid"), 1000))


def inception_v3():
    net = Net(299)

    def chain(x, *layers):
        for channels, kernel in layers:  # a kernel of 0 stands for 3x3 at stride 2
            x = net.conv(x, channels, kernel or 3, 1 if kernel else 2, padded=bool(kernel))
        return x

    def pooled(x, channels):
        return net.conv(net.pool(x, 3, 1, 1, "AveragePool"), channels)

    x = net.pool(net.conv(net.conv(chain(net.x, (32, 0)), 32, 3, padded=False), 64, 3), 3, 2)
    x, across, down = net.pool(net.conv(net.conv(x, 80), 192, 3, padded=False), 3, 2), (1, 7), (7, 1)
    for last in (32, 64, 64):
        x = net.join(
            chain(x, (64, 1)),
            chain(x, (48, 1), (64, 5)),
            chain(x, (64, 1), (96, 3), (96, 3)),
            pooled(x, last),
        )
    x = net.join(chain(x, (384, 0)), chain(x, (64, 1), (96, 3), (96, 0)), net.pool(x, 3, 2))
    for c in (128, 160, 160, 192):
        deep = chain(x, (c, 1), (c, down), (c, across), (c, down), (192, across))
        x = net.join(chain(x, (192, 1)), chain(x, (c, 1), (c, across), (192, down)), deep, pooled(x, 192))
    deep = chain(x, (192, 1), (192, across), (192, down), (192, 0))
    x = net.join(chain(x, (192, 1), (320, 0)), deep, net.pool(x, 3, 2))
    for _ in range(2):
        stems = itertools.product([chain(x, (384, 1)), chain(x, (448, 1), (384, 3))], [(1, 3), (3, 1)])
        x = net.join(chain(x, (320, 1)), *(net.conv(y, 384, kernel) for y, kernel in stems), pooled(x, 192))
    return net.classify(x)


def yolov3():
    net, levels, outputs = Net(416), [], []
    x = net.conv(net.x, 32, 3)
    for depth in (1, 2, 8, 8, 4):
        x = net.conv(x, 2 * width(x), 3, 2)
        for _ in range(depth):
            x = net.op("Add", x, net.conv(net.conv(x, width(x) // 2), width(x), 3))
        levels.append(x)
    for level in levels[:1:-1]:
        half = width(level) // 2
        x = net.conv(net.join(net.up(net.conv(x, half)), level) if outputs else level, half)
        for _ in range(2):
            x = net.conv(net.conv(x, 2 * half, 3), half)
        outputs.append(net.conv(net.conv(x, 2 * half, 3), 75, act=None))
    return net.model(*outputs)


def csp_detector(base, act, depths, decoupled):
    """YOLOv5 and YOLOX at 640. A 5x7 stem, which pads evenly, stands for the 6x6 of YOLOv5."""
    net, levels = Net(640), []

    def conv(x, channels, kernel=1, stride=1):
        return net.conv(x, channels, kernel, stride, act)

    def csp(x, channels, depth=1, shortcut=False):
        y = conv(x, channels // 2)
        for _ in range(depth):
            z = conv(conv(y, channels // 2), channels // 2, 3)
            y = net.op("Add", y, z) if shortcut else z
        return conv(net.join(y, conv(x, channels // 2)), channels)

    x = (
        conv(net.op("SpaceToDepth", net.x, blocksize=2), base, 3)
        if decoupled
        else conv(net.x, base, (5, 7), 2)
    )
    for depth in depths:
        levels.append(x := csp(conv(x, 2 * width(x), 3, 2), 2 * width(x), depth, shortcut=True))
    y = conv(x, 8 * base)
    top = conv(conv(net.join(y, *(net.pool(y, 5, 1, 2) for _ in range(3))), 16 * base), 8 * base)
    middle = conv(csp(net.join(net.up(top), levels[2]), 8 * base), 4 * base)
    maps = [csp(net.join(net.up(middle), levels[1]), 4 * base)]
    for other in (middle, top):
        maps.append(csp(net.join(conv(maps[-1], width(other), 3, 2), other), 2 * width(other)))
    if not decoupled:
        return net.model(*(net.conv(x, 255, act=None) for x in maps))
    towers = itertools.product([conv(x, 4 * base) for x in maps], (80, 5))
    return net.model(*(net.conv(conv(conv(x, 4 * base, 3), 4 * base, 3), n, act=None) for x, n in towers))


# Each with its published billions of operations, against which the shapes here are checked.
NETWORKS = {
    "ResNet-18": (lambda batch=1: resnet((2, 2, 2, 2), False, batch), 3.6),
    "ResNet-34": (lambda: resnet((3, 4, 6, 3), False), 7.3),
    "ResNet-50": (lambda: resnet((3, 4, 6, 3), True), 8.2),
    "ResNet-101": (lambda batch=1: resnet((3, 4, 23, 3), True, batch), 15.6),
    "VGG-16": (vgg16, 30.96),
    "SqueezeNet": (squeezenet, 0.70),
    "Inception-v3": (inception_v3, 11.4),
    "MobileNetV1": (mobilenet_v1, 1.14),
    "MobileNetV2": (mobilenet_v2, 0.60),
    "MobileNetV3-large": (lambda: mobilenet_v3(V3_LARGE, 1280), 0.43),
    "MobileNetV3-small": (lambda: mobilenet_v3(V3_SMALL, 1024), 0.11),
    "YOLOv3": (yolov3, 65.63),
    "YOLOv5n": (lambda: csp_detector(16, "Relu", (1, 2, 3, 1), False), 4.6),
    "YOLOX-s": (lambda: csp_detector(32, "Sigmoid", (1, 3, 3, 1), True), 26.8),
}
