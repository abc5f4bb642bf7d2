"""The largest model that edgekit takes. Each limit is checked before the memory for it is asked for."""

import math
from collections.abc import Iterable, Iterator

import onnx
import onnx_ir as ir

from edgekit.graph.nodes import is_static, shape_of, size_of
from edgekit.runtime.errors import InputError

MAX_MODEL_BYTES = 2**31 - 2**26  # protobuf's limit, less room for the graph
MAX_NODES = 100_000
MAX_ELEMENTS = 2**30  # in one tensor


def require_model_bytes(count: int, subject: object) -> None:
    if count > MAX_MODEL_BYTES:
        raise InputError(f"{subject} is over 2 GB, more than edgekit compiles. Use a smaller model.")


def stored_bytes(tensor: onnx.TensorProto) -> int:
    """What a tensor takes by its shape and type."""
    return math.prod(map(abs, tensor.dims)) * ir.DataType(tensor.data_type).bitwidth // 8


def require_node_count(model: onnx.ModelProto, source: object) -> None:
    """Counts a function's nodes for every call, as loading will write them out."""
    functions = {
        (function.domain, function.name, function.overload): function for function in model.functions
    }
    counts: dict[tuple[str, str, str], float] = {}

    def count(nodes: Iterable[onnx.NodeProto]) -> float:
        total = 0.0
        for node in all_nodes(nodes):
            key = node.domain, node.op_type, node.overload
            if key in functions and key not in counts:
                counts[key] = math.inf  # if it calls itself
                counts[key] = max(1, count(functions[key].node))
            total += counts.get(key, 1)
        return total

    try:
        total = count(model.graph.node)
    except RecursionError:
        total = math.inf
    if total > MAX_NODES:
        raise InputError(
            f"{source} has more than {MAX_NODES:,} nodes, the most that edgekit compiles. "
            "A loop that the exporter unrolled is the usual cause: export one step of it."
        )


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """With those in the bodies of If and Loop."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for body in bodies_of(attribute):
                yield from all_nodes(body.node)


def bodies_of(attribute: onnx.AttributeProto) -> list[onnx.GraphProto]:
    return [attribute.g] if attribute.HasField("g") else list(attribute.graphs)


def require_tensor_size(value: ir.Value) -> None:
    if isinstance(value.type, ir.TensorType) and is_static(value) and size_of(value) > MAX_ELEMENTS:
        raise InputError(
            f"Tensor '{value.name}' would be {list(shape_of(value))}, and edgekit's limit is "
            f"{MAX_ELEMENTS:,} elements. Use a smaller input or batch."
        )
