"""ONNX operators in PyTorch, for the nodes of a clean graph."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor
from torch.nn import functional

from edgekit.graph.channels import is_spatial
from edgekit.graph.layers import Layer, as_layer
from edgekit.graph.nodes import (
    attribute,
    axes_of,
    channel_affine,
    channel_vector,
    clip_bounds,
    constant_input,
    input_of,
    name_of,
    shape_of,
)
from edgekit.graph.normalise import RESHAPES, permutation
from edgekit.graph.session import Excerpt, Session

Operation = Callable[..., Any]

_PLAIN: dict[str, Operation] = {
    "Identity": lambda x: x,
    "Relu": torch.relu,
    "Sigmoid": torch.sigmoid,
    "Tanh": torch.tanh,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Log": torch.log,
    "Sqrt": torch.sqrt,
    "Abs": torch.abs,
    "Neg": torch.neg,
    "Reciprocal": torch.reciprocal,
    "Softplus": functional.softplus,
    "Mish": functional.mish,
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Pow": operator.pow,
    "MatMul": operator.matmul,
    "Sum": lambda *xs: functools.reduce(operator.add, xs),
    "Max": lambda *xs: functools.reduce(torch.maximum, xs),
    "Min": lambda *xs: functools.reduce(torch.minimum, xs),
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdim=True),
    "GlobalMaxPool": lambda x: x.amax(tuple(range(2, x.ndim)), keepdim=True),
}
_REDUCTIONS: dict[str, Operation] = {
    "ReduceMean": torch.mean,
    "ReduceSum": torch.sum,
    "ReduceMax": torch.amax,
}


class Resident:
    """A constant that moves to its operand's device once. A copy at each step would stall a GPU."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def like(self, operand: Tensor) -> Tensor:
        self._tensor = self._tensor.to(operand if self._tensor.is_floating_point() else operand.device)
        return self._tensor


def operation_for(node: ir.Node) -> Operation | None:
    """A function of the node's inputs, or None where there is no translation."""
    if node.domain:
        return None
    if layer := as_layer(node):
        return _layer(layer) if len(layer.kernel) in (0, 2) else None
    if node.op_type in _PLAIN:
        return _PLAIN[node.op_type]
    if is_spatial(node):
        return _spatial(node) if len(shape_of(input_of(node))) == 4 else None
    return _arithmetic(node) or _rearranging(node)


def _layer(layer: Layer) -> Operation:
    if layer.node.op_type == "Gemm":
        return functional.linear
    top, left, bottom, right = layer.pads
    options: dict[str, Any] = {"stride": layer.strides, "dilation": layer.dilations, "groups": layer.groups}
    if layer.transposed:
        height, width = shape_of(layer.output)[2:]
        extra = attribute(layer.node, "output_padding", [0, 0])
        return lambda x, w, b: functional.conv_transpose2d(x, w, b, output_padding=extra, **options)[
            :, :, top : top + height, left : left + width
        ]
    if (top, left) == (bottom, right):
        return functools.partial(functional.conv2d, padding=(top, left), **options)
    return lambda x, w, b: functional.conv2d(functional.pad(x, (left, right, top, bottom)), w, b, **options)


def _spatial(node: ir.Node) -> Operation | None:
    if node.op_type == "MaxPool":
        top, left, bottom, right = attribute(node, "pads", [0] * 4)
        options = [attribute(node, name, [1, 1]) for name in ("kernel_shape", "strides")]
        height, width = shape_of(node.outputs[0])[2:]
        if (top, left) == (bottom, right) and 2 * max(top, left) <= min(options[0]):
            spacing, ceiling = attribute(node, "dilations", 1), bool(attribute(node, "ceil_mode", 0))
            return lambda x: functional.max_pool2d(x, options[0], options[1], (top, left), spacing, ceiling)
        return lambda x: functional.max_pool2d(
            functional.pad(x, (left, right, top, bottom), value=-np.inf),
            options[0],
            options[1],
            dilation=attribute(node, "dilations", 1),
            ceil_mode=True,
        )[:, :, :height, :width]
    rows, columns = (Resident(torch.from_numpy(matrix)) for matrix in _separable(node))

    def mix(x: Tensor, *_: object) -> Tensor:
        x = torch.tensordot(rows.like(x), x.permute(2, 0, 3, 1), 1)  # the channels stay last throughout
        return (
            torch.tensordot(columns.like(x), x.transpose(0, 2), 1)
            .permute(1, 2, 0, 3)
            .contiguous()
            .movedim(3, 1)
        )

    return mix


def _separable(node: ir.Node) -> tuple[np.ndarray, np.ndarray]:
    """The matrices by which an average pool, Resize or Pad mixes rows and columns, read off ONNX Runtime.

    That way each of their many modes means here what it means there.
    """
    session, source = Session(Excerpt([node], node.outputs), threads=1), input_of(node)
    _, channels, height, width = shape_of(source)

    def answer(maps: np.ndarray) -> np.ndarray:
        return np.asarray(session({name_of(source): np.broadcast_to(maps, shape_of(source)).copy()})[0][0])

    # A flat map's strongest point marks a row and a column that padding has not dimmed.
    flat = answer(np.ones(1, np.float32))[0]
    row, column = np.unravel_index(flat.argmax(), flat.shape)
    rows = [
        answer(np.eye(channels, height, at, np.float32)[..., None])[..., column]
        for at in range(0, height, channels)
    ]
    columns = [
        answer(np.eye(channels, width, at, np.float32)[:, None])[:, row] for at in range(0, width, channels)
    ]
    return np.concatenate(rows)[:height].T / flat.max(), np.concatenate(columns)[:width].T


def _arithmetic(node: ir.Node) -> Operation | None:
    def get(name: str, default: Any) -> Any:
        return attribute(node, name, default)

    match node.op_type:
        case "Clip" if (bounds := clip_bounds(node)) is not None:
            return lambda x, *_: x.clamp(*bounds)
        case "PRelu":
            shape, slopes = shape_of(input_of(node)), constant_input(node, 1)
            if slopes is None or len(shape) != 4 or (vector := channel_vector(slopes, shape)) is None:
                return lambda x, a: torch.lerp(x.relu(), x, a)
            leak = _per_channel(vector, shape)
            return lambda x, _: _Leaky.apply(x, leak.like(x))
        case "HardSigmoid":
            return lambda x: (x * get("alpha", 0.2) + get("beta", 0.5)).clamp(0, 1)
        case "LeakyRelu":
            return lambda x: functional.leaky_relu(x, get("alpha", 0.01))
        case "Elu":
            return lambda x: functional.elu(x, get("alpha", 1.0))
        case "Gelu":
            return lambda x: functional.gelu(x, approximate=get("approximate", "none"))
        case "Softmax":
            return lambda x: x.softmax(get("axis", -1))
        case "BatchNormalization" if (affine := channel_affine(node)) is not None:
            gain, shift = (_per_channel(vector, shape_of(affine[0])) for vector in affine[1:])
            return lambda x, *_: torch.addcmul(shift.like(x), x, gain.like(x))
        case "InstanceNormalization":
            return lambda x, w, b: functional.group_norm(x, len(w), w, b, get("epsilon", 1e-5))
        case "GroupNormalization" if shape_of(input_of(node, 1)) == shape_of(input_of(node))[1:2]:
            return lambda x, w, b: functional.group_norm(x, get("num_groups", 1), w, b, get("epsilon", 1e-5))
        case "LayerNormalization":
            return lambda x, w, b=None: functional.layer_norm(
                x, x.shape[get("axis", -1) :], w, b, get("epsilon", 1e-5)
            )
        case name if name in _REDUCTIONS and (axes := axes_of(node)):
            return lambda x, *_: _REDUCTIONS[name](x, axes, keepdim=bool(get("keepdims", 1)))
    return None


def _per_channel(vector: np.ndarray, shape: Sequence[int]) -> Resident:
    """Repeated along a map's row: PyTorch only vectorises over a long run, and channels are few."""
    if len(shape) != 4:
        return Resident(torch.tensor(vector).reshape(-1, *[1] * (len(shape) - 2)))
    return Resident(torch.tensor(vector).expand(1, 1, shape[3], shape[1]).contiguous().permute(0, 3, 1, 2))


class _Leaky(torch.autograd.Function):
    """PRelu with fixed slopes. PyTorch's own takes a third of a step, on the slopes' gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor, slopes: Tensor) -> Tensor:
        context.save_for_backward(x, slopes)
        return x.relu().lerp_(x, slopes)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (gradient,), (x, slopes) = gradients, context.saved_tensors
        return torch.ops.aten.threshold_backward(gradient, x, 0).lerp_(gradient, slopes), None


def _rearranging(node: ir.Node) -> Operation | None:
    shapes, axis = [shape_of(value) for value in node.outputs], attribute(node, "axis", 0)
    match node.op_type:
        case name if name in RESHAPES:
            return lambda x, *_: x.reshape(shapes[0])
        case "Expand":
            return lambda x, *_: x.expand(shapes[0])
        case "Transpose":
            return lambda x: x.permute(permutation(node))
        case "Concat":  # by way of the last axis, or one operand could undo the channels-last layout
            return lambda *xs: torch.cat([x.movedim(axis, -1) for x in xs], -1).movedim(-1, axis)
        case "Split":
            return lambda x, *_: x.split([shape[axis] for shape in shapes], axis)
        case "Slice" | "Gather" | "DepthToSpace" | "SpaceToDepth" if _only_data_varies(node.inputs):
            return _selection(node)
    return None


def _only_data_varies(inputs: Sequence[ir.Value | None]) -> bool:
    return all(value is None or value.const_value is not None for value in inputs[1:])


def _selection(node: ir.Node) -> Operation:
    """Let ONNX Runtime move the elements' numbers, and take those."""
    source = input_of(node)
    numbers = np.arange(np.prod(shape_of(source)), dtype=np.float32).reshape(shape_of(source))
    (moved,) = Session(Excerpt([node], node.outputs), threads=1)({name_of(source): numbers})
    places = torch.from_numpy(moved.astype(np.int64))
    if numbers.ndim == 4 == moved.ndim and moved.size:  # whole channels are far cheaper to take
        channels = places[0, :, 0, 0] // numbers[0, 0].size
        if channels.max() < numbers.shape[1] and np.array_equal(numbers[:, channels.numpy()], moved):
            if (channels.diff() == 1).all():
                return lambda x, *_: x.narrow(1, int(channels[0]), len(channels))
            taken = Resident(channels)
            return lambda x, *_: x.movedim(1, -1)[..., taken.like(x)].movedim(-1, 1)
    taken = Resident(places)
    return lambda x, *_: x.flatten()[taken.like(x)]
