"""Reading an ONNX file, with the weights that it keeps beside it."""

from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from edgekit.graph.limits import all_nodes, bodies_of, require_model_bytes, require_node_count, stored_bytes
from edgekit.runtime.errors import InputError


def read_onnx(path: Path) -> ir.Model:
    require_model_bytes(path.stat().st_size, path)
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        proto = onnx.ModelProto()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not proto.graph.node or not proto.graph.output or _has_garbled_names(proto):
        raise InputError(
            f"{path} is not an ONNX model, or is damaged or cut short. Export the model to ONNX, or with "
            "torch.export to .pt2."
        )
    require_node_count(proto, path)
    try:
        _load_external_data(proto, path)
    except (onnx.checker.ValidationError, ValueError, TypeError, OSError) as error:
        raise InputError(f"Cannot read the external weights of {path}: {error}") from None
    try:
        return ir.from_proto(proto)
    except ir.serde.SerdeError as error:
        raise InputError(f"{path} is damaged: {error.__cause__ or error}. Export it again.") from None


def _has_garbled_names(model: onnx.ModelProto) -> bool:
    """Protobuf hands over as bytes a name that is not UTF-8."""
    graph = model.graph
    names = [item.name for item in [*graph.input, *graph.output, *graph.initializer, *graph.value_info]]
    names += [opset.domain for opset in model.opset_import]
    for node in all_nodes(graph.node):
        names += [node.name, node.op_type, node.domain, *node.input, *node.output]
        names += [attribute.name for attribute in node.attribute]
    return any(isinstance(name, bytes) for name in names)


def _load_external_data(proto: onnx.ModelProto, path: Path) -> None:
    helper, total = onnx.external_data_helper, 0
    tensors = list(filter(helper.uses_external_data, _tensors(proto)))
    for tensor in tensors:
        place = helper.ExternalDataInfo(tensor)
        file = path.parent / place.location
        if path.parent.resolve() not in file.resolve().parents:
            raise InputError(
                f"{path} keeps its weights in {place.location!r}, which leads outside its folder. "
                "Copy the file itself beside the model, or export the model again."
            )
        if not file.is_file():
            raise InputError(
                f"{path} keeps its weights in {file}, which is missing. Copy it beside the model."
            )
        # Many tensors may read the same bytes, so the files' sizes do not tell.
        total += max(stored_bytes(tensor), place.length or file.stat().st_size - (place.offset or 0))
    require_model_bytes(total, f"With its external weights, {path}")
    for tensor in tensors:
        helper.load_external_data_for_tensor(tensor, str(path.parent))
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from model.graph.initializer
    defaults = [attribute for function in model.functions for attribute in function.attribute_proto]
    nodes = all_nodes(node for part in (model.graph, *model.functions) for node in part.node)
    for attribute in [*defaults, *(attribute for node in nodes for attribute in node.attribute)]:
        yield from [attribute.t, attribute.sparse_tensor.values, *attribute.tensors]
        for body in bodies_of(attribute):
            yield from body.initializer
