"""The end of a network that the accelerator cannot run, done in NumPy.

A step is `{"op", "inputs", "outputs", "attributes"}` and means what that ONNX node means from opset 13 on.
An operand that ONNX moved from an attribute to an input (`axes`, `split`) is read from either place.
"""

import functools
from typing import Any, Callable, Dict, List, Optional, Sequence

import numpy as np

from edgekit.runtime.bundle import Tensors
from edgekit.runtime.class_map import enlarged_argmax
from edgekit.runtime.errors import InputError

CONSTANTS = "deploy/tail.npz"
CLASS_MAP = "edgekit.ClassMap"  # a bilinear Resize to `size` and an ArgMax over the channels, in one step

Step = Dict[str, Any]
Array = np.ndarray

_ONNX_TYPES = {1: "f4", 2: "u1", 3: "i1", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8"}
_COORDINATES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
_NEAREST: Dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _ints(values: Any) -> List[int]:
    return [int(value) for value in np.ravel(values)]


def _reshape(x: Array, shape: Array, allowzero: int = 0) -> Array:
    return x.reshape([x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(_ints(shape))])


def _unsqueeze(x: Array, axes: Any) -> Array:
    shape, rank = list(x.shape), x.ndim + len(_ints(axes))
    for axis in sorted(axis % rank for axis in _ints(axes)):
        shape.insert(axis, 1)
    return x.reshape(shape)


def _split(x: Array, split: Any = None, axis: int = 0, num_outputs: int = 1) -> List[Array]:
    sizes = [-(-x.shape[axis] // num_outputs)] * num_outputs if split is None else _ints(split)
    return np.split(x, np.cumsum(sizes)[:-1].tolist(), axis)


def _slice(x: Array, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Array:
    count = len(_ints(starts))
    axes = range(count) if axes is None else _ints(axes)
    steps = [1] * count if steps is None else _ints(steps)
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, _ints(starts), _ints(ends), steps):
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _softmax(x: Array, axis: int = -1) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    powers /= powers.sum(axis, keepdims=True)
    return powers


def _log_softmax(x: Array, axis: int = -1) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else np.trunc(a / b).astype(a.dtype)


def _clip(x: Array, min: Any = None, max: Any = None) -> Array:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def _reduction(function: Callable[..., Any]) -> Callable[..., Array]:
    def reduce(x: Array, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Array:
        chosen = () if axes is None else tuple(_ints(axes))
        if not chosen and noop_with_empty_axes:
            return x
        return np.asarray(function(x, axis=chosen or None, keepdims=bool(keepdims)), x.dtype)

    return reduce


def _position_of(function: Callable[..., Any]) -> Callable[..., Array]:
    def find(x: Array, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        if select_last_index:
            index = x.shape[axis] - 1 - function(np.flip(x, axis), axis)
        else:
            index = function(x, axis)
        return np.asarray(np.expand_dims(index, axis) if keepdims else index, np.int64)

    return find


def _gemm(
    a: Array, b: Array, c: Any = None, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0
) -> Any:
    product = alpha * np.dot(a.T if transA else a, b.T if transB else b)
    return product if c is None else product + beta * c


def _pointwise_conv(x: Array, weight: Array, bias: Optional[Array] = None, **_: Any) -> Any:
    y = np.matmul(weight.reshape(len(weight), x.shape[1]), x.reshape(len(x), x.shape[1], -1))
    if bias is not None:
        y += bias[:, None]
    return y.reshape(y.shape[:2] + x.shape[2:])


def _source_positions(old: int, new: int, scale: float, coordinates: str) -> Any:
    target = np.arange(new, dtype=np.float32)
    if coordinates == "align_corners":
        return target * np.float32(old - 1) / np.float32(max(new - 1, 1))
    if coordinates == "asymmetric" or (coordinates == "pytorch_half_pixel" and new == 1):
        return target / np.float32(scale)
    return (target + 0.5) / np.float32(scale) - 0.5


def _resize(x: Array, roi: Any = None, scales: Any = None, sizes: Any = None, **attributes: Any) -> Array:
    coordinates = attributes.get("coordinate_transformation_mode", "half_pixel")
    if sizes is None or not len(sizes):
        sizes = np.floor(np.array(x.shape, np.float32) * scales)
    else:
        scales = np.divide(sizes, x.shape, dtype=np.float32)
    for axis in reversed(range(x.ndim)):  # the last axis gathers slowest, so it goes while x is small
        old, new = x.shape[axis], int(sizes[axis])
        if scales[axis] == 1:
            continue
        position = np.clip(_source_positions(old, new, scales[axis], coordinates), 0, old - 1)
        if attributes.get("mode", "nearest") == "nearest":
            nearest = _NEAREST[attributes.get("nearest_mode", "round_prefer_floor")]
            x = x.take(nearest(position).astype(np.intp), axis)
            continue
        low = position.astype(np.intp)
        share = (position - low).astype(x.dtype).reshape([-1] + [1] * (x.ndim - axis - 1))
        below, x = x.take(low, axis), x.take(np.minimum(low + 1, old - 1), axis)
        x -= below
        x *= share
        x += below
    return x


OPS: Dict[str, Callable[..., Any]] = {
    "Identity": lambda x: x,
    "Cast": lambda x, to, saturate=1: x.astype(_ONNX_TYPES[to]),
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Reshape": _reshape,
    "Flatten": lambda x, axis=1: x.reshape(int(np.prod(x.shape[:axis])), -1),
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else tuple(_ints(axes))),
    "Unsqueeze": _unsqueeze,
    "Expand": lambda x, shape: x * np.ones(_ints(shape), x.dtype),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Split": _split,
    "Slice": _slice,
    "Gather": lambda x, indices, axis=0: x.take(indices, axis),
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": _divide,
    "Pow": lambda x, exponent: np.power(x, exponent).astype(x.dtype, copy=False),
    "Max": lambda *parts: functools.reduce(np.maximum, parts),
    "Min": lambda *parts: functools.reduce(np.minimum, parts),
    "Abs": np.abs,
    "Neg": np.negative,
    "Exp": np.exp,
    "Log": np.log,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Floor": np.floor,
    "Tanh": np.tanh,
    "Sigmoid": _sigmoid,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softmax": _softmax,
    "LogSoftmax": _log_softmax,
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x, alpha=0.01: np.where(x < 0, x * alpha, x),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: np.clip(x * alpha + beta, 0, 1),
    "Clip": _clip,
    "ReduceSum": _reduction(np.sum),
    "ReduceMean": _reduction(np.mean),
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "ReduceL2": _reduction(lambda x, **how: np.sqrt(np.sum(x * x, **how))),
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True),
    "ArgMax": _position_of(np.argmax),
    "ArgMin": _position_of(np.argmin),
    "MatMul": np.matmul,
    "Gemm": _gemm,
    "Conv": _pointwise_conv,
    "Resize": _resize,
    CLASS_MAP: lambda x, size: np.stack([enlarged_argmax(planes, size) for planes in x]),
}


def supports(op: str, attributes: Dict[str, Any]) -> bool:
    """Whether a step can do this node. A Conv must state its `kernel_shape`."""
    get = attributes.get
    if op == "Conv":
        pointwise = set(get("kernel_shape", [0])) == {1} and set(get("strides", [1])) == {1}
        return pointwise and not any(get("pads", [])) and get("group", 1) == 1
    if op == "Resize":
        return (
            get("mode", "nearest") in ("nearest", "linear")
            and get("coordinate_transformation_mode", "half_pixel") in _COORDINATES
            and get("keep_aspect_ratio_policy", "stretch") == "stretch"
            and not (get("antialias") or get("axes"))
        )
    if op == "Cast":
        return get("to") in _ONNX_TYPES
    return op in OPS


class Tail:
    """Takes an engine's outputs to the tensors named in `outputs`."""

    def __init__(self, steps: Sequence[Step], constants: Tensors, outputs: Sequence[str]) -> None:
        for step in steps:
            if not supports(step["op"], step["attributes"]):
                raise InputError(
                    f"This edgekit cannot do the bundle's {step['op']} step. Compile the bundle again."
                )
        self._steps, self._constants, self._outputs = steps, constants, outputs

    def __call__(self, tensors: Tensors) -> Tensors:
        values = {**self._constants, **tensors}
        with np.errstate(all="ignore"):  # as in ONNX, an overflow is infinity and no warning
            for step in self._steps:
                operands = [values[name] if name else None for name in step["inputs"]]
                attributes = step["attributes"]
                if step["op"] == "Split":
                    attributes = dict(attributes, num_outputs=len(step["outputs"]))
                result = OPS[step["op"]](*operands, **attributes)
                results = result if isinstance(result, list) else [result]
                values.update(zip(step["outputs"], map(np.asarray, results)))
        return {name: values[name] for name in self._outputs}
