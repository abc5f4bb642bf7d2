"""From a user's model file to a clean graph with fixed shapes."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes

from edgekit.graph.clean import clean
from edgekit.graph.edit import fresh_name, store
from edgekit.graph.limits import require_tensor_size
from edgekit.graph.nodes import constant_input, input_of, is_op, name_of, shape_of
from edgekit.graph.onnx_file import read_onnx
from edgekit.graph.session import Session, ir_version
from edgekit.graph.signature import Signature, TensorSpec
from edgekit.runtime.errors import InputError

OLDEST_OPSET = 13  # older models are raised to it, so that each operator has few forms to handle


def read_model(source: str | Path) -> ir.Model:
    """Read an ONNX file, a torch.export file or `timm:NAME`, with every weight in memory."""
    path = Path(source)
    if str(source).startswith("timm:"):
        from edgekit.graph.torch_import import import_timm

        model = import_timm(str(source).removeprefix("timm:"))
    elif not path.is_file():
        raise InputError(f"Model {path} is not a file. Give an ONNX file, a .pt2 file or timm:NAME.")
    elif path.suffix.lower() == ".pt2":
        from edgekit.graph.torch_import import import_exported

        model = import_exported(path)
    else:
        model = read_onnx(path)
    _modernise(model, str(source))
    _refuse_loose_ends(model, str(source))
    _unpack_weights(model, str(source))
    _refuse_non_finite(model, str(source))
    return model


def model_digest(model: ir.Model) -> str:
    """A hash of what a model computes: its nodes, interface and weights."""
    digest = hashlib.sha256(repr(sorted(model.opset_imports.items())).encode())
    for value in [*model.graph.inputs, *model.graph.outputs]:
        digest.update(f"{value.name} {value.dtype} {value.shape}".encode())
    for node in model.graph:
        digest.update(ir.serde.serialize_node(node).SerializeToString(deterministic=True))
    for name, value in model.graph.initializers.items():
        assert value.const_value is not None
        digest.update(f"{name} {value.dtype} {value.shape}".encode())
        digest.update(_content(value.const_value))
    return digest.hexdigest()


def signature_of(model: ir.Model) -> Signature:
    def spec(value: ir.Value) -> TensorSpec:
        dims = tuple(dim if isinstance(dim, int) and dim > 0 else None for dim in value.shape or ())
        return TensorSpec(name_of(value), dims, value.dtype.numpy().name if value.dtype else "float32")

    graph = model.graph
    return Signature(
        tuple(map(spec, graph.inputs)), tuple(map(spec, graph.outputs)), dict(model.metadata_props)
    )


def fix_shapes(model: ir.Model, shapes: Mapping[str, tuple[int, ...]]) -> ir.Model:
    """A clean copy with the given input shapes. An open batch becomes 1, or what a Reshape has baked in."""
    inputs = signature_of(model).inputs
    if unknown := sorted(set(shapes) - {spec.name for spec in inputs}):
        names = ", ".join(f"'{spec.name}'" for spec in inputs)
        raise InputError(
            f"The model has no input '{unknown[0]}'. Give the size under its real name: {names}."
        )
    if not any(spec.shape[:1] == (None,) for spec in inputs):
        return _fixed(model, {spec.name: _resolve(spec, shapes.get(spec.name)) for spec in inputs})
    failures = []
    for batch in (None, *_baked_batches(model)):
        resolved = {spec.name: _resolve(spec, shapes.get(spec.name), batch) for spec in inputs}
        try:
            return _try_once(_fixed(model, resolved))
        except InputError as error:
            failures.append(error)
    raise failures[0]


def _content(tensor: ir.TensorProtocol) -> bytes | memoryview:
    """Weights are hashed where they lie, as a copy of each would take as long again."""
    if tensor.dtype == ir.DataType.FLOAT and tensor.size:
        return np.ascontiguousarray(tensor.numpy()).data
    return tensor.tobytes()


def _modernise(model: ir.Model, source: str) -> None:
    opset = model.opset_imports.get("", 0)
    try:
        passes.RemoveInitializersFromInputsPass()(model)
        passes.InlinePass()(model)
        passes.TopologicalSortPass()(model)
        if opset < OLDEST_OPSET:
            model.ir_version = max(model.ir_version, 7)
            raised = onnx.version_converter.convert_version(ir.to_proto(model), OLDEST_OPSET)
            model.graph = ir.from_proto(raised).graph
        passes.NameFixPass()(model)
        passes.RemoveUnusedOpsetsPass()(model)
    except (RuntimeError, ValueError, onnx.shape_inference.InferenceError) as error:
        raise InputError(
            f"Cannot read {source} (opset {opset}): {error}\nExport it at opset 13 to 21."
        ) from None
    model.ir_version = ir_version([onnx.helper.make_opsetid(*item) for item in model.opset_imports.items()])
    for node in model.graph:
        node.name = node.name or fresh_name(model.graph, node.op_type)


def _refuse_loose_ends(model: ir.Model, source: str) -> None:
    used = [value for node in model.graph.all_nodes() for value in node.inputs if value and value.name]
    for value in [*used, *model.graph.outputs]:
        if value.producer() is None and not value.is_graph_input() and not value.is_initializer():
            raise InputError(
                f"{source} is damaged: nothing gives its tensor '{value.name}'. Export it again."
            )


def _unpack_weights(model: ir.Model, source: str) -> None:
    """Left in their protobuf, they would be copied at every look, and would keep the whole file in memory."""
    for value in model.graph.initializers.values():
        if (array := _array_of(value, source)) is not None and array.dtype.kind in "fiub":
            store(value, array)


def _array_of(value: ir.Value, source: str) -> np.ndarray | None:
    try:
        tensor = ir.convenience.get_const_tensor(value)
        return None if tensor is None else tensor.numpy()
    except ValueError, TypeError:
        raise InputError(f"Tensor '{value.name}' in {source} is cut short. Export it again.") from None


def _refuse_non_finite(model: ir.Model, source: str) -> None:
    """Infinity is at home in a mask or a Clip bound, but not in a weight; NaN is nowhere."""
    for node in model.graph:
        weighted = is_op(node, "Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "PRelu")
        for value in filter(None, node.inputs):
            array = _array_of(value, source)
            if array is None or array.dtype.kind != "f" or np.isfinite(array).all():
                continue
            if weighted or np.isnan(array).any():
                raise InputError(
                    f"Tensor '{value.name}' in {source} holds NaN or infinity. Export a checkpoint "
                    "from before the training diverged."
                )


def _resolve(spec: TensorSpec, given: tuple[int, ...] | None, batch: int | None = None) -> tuple[int, ...]:
    shown = "[" + ", ".join("?" if dim is None else str(dim) for dim in spec.shape) + "]"
    if given is None:
        if None in spec.shape[1:]:
            raise InputError(
                f"Input '{spec.name}' has the open shape {shown}. Set its size under [input] in "
                "edgekit.toml, or give --calib a .npy file of ready tensors."
            )
        given = tuple(dim or 1 for dim in spec.shape)
    fits = len(given) == len(spec.shape) and all(
        dim in (None, size) for dim, size in zip(spec.shape, given, strict=True)
    )
    if spec.shape and not fits:
        raise InputError(f"Input '{spec.name}' has the shape {shown}, so it cannot take {list(given)}.")
    return (batch, *given[1:]) if batch and spec.shape[:1] == (None,) else given


def _fixed(model: ir.Model, shapes: Mapping[str, tuple[int, ...]]) -> ir.Model:
    model = model.clone()
    for value in model.graph.inputs:
        value.shape = ir.Shape(shapes[name_of(value)])
        require_tensor_size(value)
    clean(model)
    return model


def _baked_batches(model: ir.Model) -> list[int]:
    found = []
    for node in model.graph:
        if is_op(node, "Reshape"):
            producer, dims = input_of(node, 1).producer(), constant_input(node, 1)
            if is_op(producer, "Constant") and "value" in producer.attributes:
                dims = producer.attributes["value"].as_tensor().numpy()
            if dims is not None and dims.size and 1 < dims[0] <= 256:
                found.append(int(dims[0]))
    return list(dict.fromkeys(found))[:3]


def _try_once(model: ir.Model) -> ir.Model:
    """Shape inference lets some Reshapes with the wrong batch through; a run does not."""
    feed = {
        name_of(value): np.zeros(shape_of(value), value.dtype.numpy())
        for value in model.graph.inputs
        if value.dtype
    }
    try:
        Session(model)(feed)
    except Exception as error:  # ONNX Runtime's errors share no base class
        shapes = ", ".join(f"'{name}' {list(array.shape)}" for name, array in feed.items())
        raise InputError(
            f"The model does not run on {shapes}: {error}\nSet its size under [input]."
        ) from None
    return model
