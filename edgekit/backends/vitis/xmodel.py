"""Writing a program as a quantized XIR file, in the patterns that AMD's own quantizer writes.

Every tensor is float32 and channels-last, and a `fix` op stands wherever the DPU rounds.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edgekit.backends.vitis.arithmetic import ONE_SIXTH
from edgekit.backends.vitis.limits import LEAKY_SLOPE
from edgekit.backends.vitis.program import CONVOLUTIONS, Program, Step
from edgekit.backends.vitis.schema import graph_type
from edgekit.graph.nodes import name_of

_FLOAT = 4


def channels_last(shape: Sequence[int]) -> list[int]:
    return [shape[axis] for axis in (0, 2, 3, 1)]


def op_names(program: Program) -> dict[Step, str]:
    """The compiler appends to names, so the number in front keeps one from being the start of another."""
    return {
        step: f"n{index}_" + re.sub(r"[^A-Za-z0-9]+", "_", name_of(step.node)).strip("_")[-60:]
        for index, step in enumerate(program.steps)
    }


def to_xmodel(program: Program) -> bytes:
    graph, names = graph_type()(name="model"), op_names(program)
    for step, name in names.items():
        inputs, dims = [f"{names[source]}_fix" for source in step.inputs], channels_last(step.shape)
        operands = _parameters(graph, step, name) if step.constants else {}
        last = _op(graph, name, step.kind, dims, {"input": inputs, **operands}, _attributes(step))
        if step.activation:
            slope = {"alpha": LEAKY_SLOPE} if step.activation == "leaky-relu" else {}
            last = _op(graph, f"{name}_act", step.activation, dims, {"input": [last]}, slope)
        if step.kind == "hard-sigmoid":
            factor = _const(graph, f"{name}_factor", np.array([6 * ONE_SIXTH]))
            last = _op(graph, f"{name}_scaled", "mul", dims, {"input": [last, factor]}, {})
        _fix(graph, name, last, dims, step.point)
    graph.root.name = "root"
    graph.root.ops.extend(op.name for op in graph.ops)
    content: bytes = graph.SerializeToString(deterministic=True)
    return content


def _attributes(step: Step) -> dict[str, Any]:
    if step.kind == "data":
        return {"shape": channels_last(step.shape), "data_type": "FLOAT32"}
    if step.kind == "concat":
        return {"axis": 3}
    if step.kind == "resize":
        return {
            "mode": "NEAREST" if step.sampling[0] == "nearest" else "BILINEAR",
            "scale": [step.shape[axis] / step.inputs[0].shape[axis] for axis in (3, 2)],
            "align_corners": False,
            "half_pixel_centers": step.sampling[1] == "half_pixel",
        }
    if not step.window:
        return {}
    top, left, bottom, right = step.window["pads"]
    if step.kind == "pad":
        return {
            "paddings": [0, 0, top, bottom, left, right, 0, 0],
            "mode": "CONSTANT",
            "constant_values": [0.0] * 8,
        }
    spelled = {"kernel_shape": "kernel", "strides": "stride", "dilations": "dilation"}
    width_first = {spelled[key]: pair[::-1] for key, pair in step.window.items() if key in spelled}
    pool = {"global": False} if step.kind == "maxpool2d" else {}
    return {**width_first, "pad": [left, right, top, bottom], "pad_mode": "FLOOR", **pool}


def _parameters(graph: Any, step: Step, name: str) -> dict[str, list[str]]:
    weight, bias = step.constants
    laid_out = weight.integers.transpose((0, 2, 3, 1) if step.kind == CONVOLUTIONS[0] else (1, 2, 3, 0))
    if step.kind == CONVOLUTIONS[2]:
        laid_out = laid_out[:, ::-1, ::-1]
    operands = {}
    for role, (integers, point) in {
        "weights": (laid_out, weight.point),
        "bias": (bias.integers, bias.point),
    }.items():
        stored = _const(graph, f"{name}_{role}", integers * np.float32(2.0**-point))
        operands[role] = [_fix(graph, stored, stored, integers.shape, point)]
    return operands


def _const(graph: Any, name: str, array: np.ndarray) -> str:
    attributes = {"shape": list(array.shape), "data_type": "FLOAT32", "data": array.astype("<f4").tobytes()}
    return _op(graph, name, "const", array.shape, {}, attributes)


def _fix(graph: Any, name: str, source: str, dims: Sequence[int], point: int) -> str:
    attributes = {"fix_point": point, "bit_width": 8, "if_signed": True, "round_mode": "DPU_ROUND"}
    return _op(graph, f"{name}_fix", "fix", dims, {"input": [source]}, attributes)


def _op(
    graph: Any,
    name: str,
    kind: str,
    dims: Sequence[int],
    arguments: Mapping[str, list[str]],
    attributes: Mapping[str, Any],
) -> str:
    graph.ops.add(
        name=name,
        type=kind,
        attributes=[{"key": key, "value": _value(value)} for key, value in attributes.items()],
        arguments=[{"name": role, "ops": ops} for role, ops in arguments.items() if ops],
        output={"name": name, "dims": dims, "data_type": _FLOAT, "bit_width": 32},
    )
    return name


def _value(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"reals" if isinstance(value[0], float) else "integers": {"value": value}}
    if isinstance(value, bytes):
        return {"data": {"value": value}}
    return {{bool: "flag", int: "integer", float: "real", str: "text"}[type(value)]: value}
