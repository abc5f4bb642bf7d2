"""Writing a model small: weights in as many bits as their grids have, and nothing that only names things."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from edgekit.compress.plan import Grid, Plan
from edgekit.graph.edit import Builder, redirect, store
from edgekit.graph.fold import fold_constants
from edgekit.graph.nodes import constant
from edgekit.graph.session import ir_version

INT4_OPSET = 21


def store_as_integers(plan: Plan) -> None:
    """Keep each float constant that has a grid as integers, times its scale, in place.

    Runtimes fold the Cast and Mul when they load the model, so the layer runs at full float speed.
    """
    order = {node: index for index, node in enumerate(plan.model.graph)}
    for value in list(plan.model.graph.initializers.values()):
        grid, array = plan.grid(value), constant(value)
        if grid is None or array is None or array.dtype != np.float32 or grid.bits > 8 or not value.uses():
            continue
        store(value, narrowest(grid, grid.integers(array)))
        build = Builder(min(value.consumers(), key=order.__getitem__))
        whole = build.op("Cast", value, to=ir.DataType.FLOAT)
        real = build.op("Mul", build.op("Sub", whole, float(grid.zero)) if grid.zero else whole, grid.scale)
        redirect(value, real, keep=[whole.producer()])


def narrowest(grid: Grid, integers: np.ndarray) -> np.ndarray:
    """Integers in the type that ONNX packs two to a byte, if their grid has 4 bits."""
    return integers.astype(ir.DataType.INT4.numpy()) if grid.bits <= 4 else integers


def allow_packing(plan: Plan) -> None:
    """Raise the opset to one that has INT4, if any weight needs it. Call this before storing weights."""
    packed = any(grid.bits <= 4 for name, grid in plan.grids.items() if name in plan.model.graph.initializers)
    if packed and plan.model.opset_imports[""] < INT4_OPSET:
        plan.model = ir.from_proto(
            onnx.version_converter.convert_version(ir.to_proto(plan.model), INT4_OPSET)
        )
        fold_constants(plan.model)


def to_bytes(model: ir.Model, *, short_names: bool = False) -> bytes:
    """The model as a file, in the oldest format that holds it. The same model gives the same bytes.

    With `short_names`, inner tensors are numbered and only layers keep their names: in a small model,
    an exporter's long names outweigh the 8-bit weights.
    """
    proto = ir.to_proto(model)
    proto.ir_version = ir_version(proto.opset_import)
    proto.producer_name, proto.producer_version, proto.doc_string = "edgekit", "", ""
    graph = proto.graph
    graph.name = graph.name or "model"
    del graph.value_info[:]
    for item in [*graph.node, *graph.initializer, *graph.input, *graph.output, graph]:
        item.ClearField("doc_string")
        item.ClearField("metadata_props")
    if short_names and not any(
        attribute.HasField("g") for node in graph.node for attribute in node.attribute
    ):
        _shorten_names(graph)
    content: bytes = proto.SerializeToString(deterministic=True)
    return content


def save(model: ir.Model, path: Path, *, short_names: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(to_bytes(model, short_names=short_names))


def _shorten_names(graph: onnx.GraphProto) -> None:
    kept = {value.name for value in [*graph.input, *graph.output]} | {""}
    names = {name: name for name in kept}
    unused = (name for count in range(2**31) if (name := np.base_repr(count, 36)) not in kept)

    def short(name: str) -> str:
        if name not in names:
            names[name] = next(unused)
        return names[name]

    for tensor in graph.initializer:
        tensor.name = short(tensor.name)
    for node in graph.node:
        node.input[:], node.output[:] = list(map(short, node.input)), list(map(short, node.output))
        if node.op_type not in ("Conv", "ConvTranspose", "Gemm"):
            node.ClearField("name")
