"""What a target means for the search: the operations that it runs, and a decoder's estimated latency."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from edgekit.backends import backend_for
from edgekit.graph.edit import add_constant
from edgekit.graph.load import fix_shapes
from edgekit.graph.torch_import import DEFORMABLE_OPSET
from edgekit.target import Target
from edgekit.target.cost import LayerSize, Rates
from edgekit.zoo.fcos.architecture import HEAD_OPS, STRIDES
from edgekit.zoo.fcos.decoder import Decoder
from edgekit.zoo.fcos.operations import SEPARABLE

GROUP_NORM = "GroupNorm"
_WIDTH, _SIDE = 32, 32
_MOVING = {"add": "Add", "cat": "Concat", "max_pool2d": "MaxPool", "group_norm": "InstanceNormalization"}


def refused_by(target: Target) -> list[str]:
    """Those of the operations, and GroupNorm, that the target's backend refuses between two layers."""
    backend = backend_for(target)
    return [name for name in (*HEAD_OPS, GROUP_NORM) if backend.legalise(_probe(name)).refused]


def _probe(name: str) -> ir.Model:
    source = ir.val("x", ir.DataType.FLOAT, [1, _WIDTH, _SIDE, _SIDE])
    graph = ir.Graph([source], [], nodes=[], opset_imports={"": DEFORMABLE_OPSET}, name=name)

    def op(kind: str, *inputs: ir.Value | np.ndarray, **attributes: Any) -> ir.Value:
        values = [x if isinstance(x, ir.Value) else add_constant(graph, "c", x) for x in inputs]
        graph.append(node := ir.node(kind, values, attributes))
        return node.outputs[0]

    def ones(*shape: int) -> np.ndarray:
        return np.ones(shape, np.float32)

    def conv(
        x: ir.Value, outputs: int = _WIDTH, kernel: int = 1, dilation: int = 1, group: int = 1
    ) -> ir.Value:
        weight, pads = ones(outputs, _WIDTH // group, kernel, kernel), [kernel // 2 * dilation] * 4
        return op("Conv", x, weight, pads=pads, dilations=[dilation] * 2, group=group)

    x = op("Relu", conv(source))
    if name in SEPARABLE:
        x = conv(x, _WIDTH, *SEPARABLE[name], group=_WIDTH)
    elif name == "deformable3":
        x = op("DeformConv", x, ones(_WIDTH, _WIDTH, 3, 3), conv(x, 18), kernel_shape=[3, 3], pads=[1] * 4)
    elif name == GROUP_NORM:  # as PyTorch exports it
        groups = op("InstanceNormalization", op("Reshape", x, np.array([1, 8, -1])), ones(8), ones(8))
        x = op("Reshape", groups, np.array([1, _WIDTH, _SIDE, _SIDE]))
    elif name == "conv3":
        x = conv(x, kernel=3)
    graph.outputs.append(conv(op("Relu", x)))
    return fix_shapes(ir.Model(graph, ir_version=9), {})


def decoder_ms(decoder: Decoder, channels: Sequence[int], size: int, target: Target) -> float:
    """The cost model's rates, applied as the decoder runs, since an export would take seconds."""
    maps = [torch.zeros(1, count, size // s, size // s) for count, s in zip(channels, STRIDES, strict=False)]
    with torch.no_grad(), _Meter(target.cost.rates(not target.precisions[0].startswith("fp"))) as meter:
        decoder.eval()(maps)
    return float(meter.ms)


class _Meter(TorchFunctionMode):
    """BatchNorm, ReLU and the distances' scale go into the convolution before them, and cost nothing."""

    def __init__(self, rates: Rates) -> None:
        self.rates, self.ms = rates, 0.0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        if name in ("conv2d", "deform_conv2d"):
            self.ms += self.rates.layer_ms(_size(args[0], args[1], result))
        elif name == "interpolate":
            self._move("Resize" if kwargs["mode"] == "nearest" else "LinearResize", args[:1], result)
        elif name in _MOVING:
            self._move(_MOVING[name], args[0] if name == "cat" else args[:2], result)
        return result

    def _move(self, op: str, inputs: Sequence[Any], result: Tensor) -> None:
        if op not in self.rates.free:
            moved = sum(each.numel() for each in (*inputs, result) if isinstance(each, Tensor))
            self.ms += self.rates.moving_ms(op, moved)


def _size(source: Tensor, weight: Tensor, result: Tensor) -> LayerSize:
    (outputs, deep, height, width), (_, inputs, *area), (rows, columns) = (
        weight.shape,
        source.shape,
        result.shape[2:],
    )
    return LayerSize(
        inputs, outputs, inputs // deep, height, width, rows, columns, area[0] * area[1], rows * columns
    )
