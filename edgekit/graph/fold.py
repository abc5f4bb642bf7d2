"""One sweep that works out every shape and computes whatever does not depend on the input."""

import numpy as np
import onnx
import onnx_ir as ir

from edgekit.graph.edit import Builder, fresh_name, graph_of, remove_dead, store
from edgekit.graph.limits import MAX_MODEL_BYTES, require_model_bytes, require_tensor_size
from edgekit.graph.nodes import (
    attribute,
    constant_input,
    describe,
    input_of,
    is_op,
    is_static,
    name_of,
    reads,
    shape_of,
    size_of,
)
from edgekit.graph.session import Excerpt, Session
from edgekit.graph.shapes import has_schema, infer
from edgekit.runtime.errors import InputError

# Folding these would change what the model means, or hide that it is quantized.
_NEVER_FOLDED = (
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"),
    *("QuantizeLinear", "DequantizeLinear"),
)
_NO_INFERENCE = ("GreaterOrEqual", "LessOrEqual", "GroupNormalization", "MeanVarianceNormalization")


def fold_constants(model: ir.Model) -> None:
    made = 0
    for node in model.graph:
        if is_op(node, "If") and (condition := constant_input(node, 0)) is not None:
            _inline(node, attribute(node, "then_branch" if condition.item() else "else_branch"))
            continue
        _settle_shapes(node)
        if (results := _known_results(node)) is not None:
            _replace_with_constants(node, results)
            made += sum(result.nbytes for result in results)
            if made > MAX_MODEL_BYTES:  # unless most of them were steps to others, and are gone
                made = sum(_bytes_of(value) for value in model.graph.initializers.values())
                require_model_bytes(made, f"With the constants that {describe(node)} makes, the model")


def _bytes_of(value: ir.Value) -> int:
    return (
        value.const_value.nbytes if value.const_value is not None and value.dtype != ir.DataType.STRING else 0
    )


def _settle_shapes(node: ir.Node) -> None:
    for output in node.outputs:
        output.shape = None
    if any(value.type is None for value in reads(node)):
        return
    if has_schema(node):
        try:
            infer(node)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise _unusable(node, error) from None
        for output in node.outputs:
            require_tensor_size(output)
    if (not has_schema(node) or is_op(node, *_NO_INFERENCE)) and all(map(is_static, reads(node))):
        # ONNX cannot tell this operator's shapes, but ONNX Runtime may run it.
        for output, result in zip(_named_outputs(node), _run(node), strict=True):
            output.dtype, output.shape = ir.DataType.from_numpy(result.dtype), ir.Shape(result.shape)


def _known_results(node: ir.Node) -> list[np.ndarray] | None:
    if any(value.is_graph_output() or not isinstance(value.type, ir.TensorType) for value in node.outputs):
        return None
    if is_op(node, "Shape") and is_static(input_of(node)):
        dims = shape_of(input_of(node))[attribute(node, "start", 0) : attribute(node, "end")]
        return [np.array(dims, np.int64)]
    if is_op(node, "Size") and is_static(input_of(node)):
        return [np.array(size_of(input_of(node)), np.int64)]
    if is_op(node, "Constant") and "value" in node.attributes:
        return [attribute(node, "value").numpy()]
    if is_op(node, "Identity") and (array := constant_input(node, 0)) is not None:
        return [array]
    if node.op_type in _NEVER_FOLDED or any(value.const_value is None for value in reads(node)):
        return None
    sizes = (4 * size_of(value) for value in node.outputs if is_static(value))
    require_model_bytes(sum(sizes), f"The constant that {describe(node)} makes")
    return _run(node)


def _named_outputs(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.outputs if value.name]


def _run(node: ir.Node) -> list[np.ndarray]:
    feed = {
        name_of(value): np.zeros(shape_of(value), value.dtype.numpy())
        for value in reads(node)
        if value.const_value is None and value.dtype is not None
    }
    try:
        return Session(Excerpt([node], _named_outputs(node)), threads=1)(feed)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise _unusable(node, error) from None


def _unusable(node: ir.Node, error: Exception) -> InputError:
    return InputError(
        f"{describe(node)} cannot run: {str(error).strip()}\n"
        "Check the input size, or export the model again with standard ONNX operators."
    )


def _replace_with_constants(node: ir.Node, results: list[np.ndarray]) -> None:
    graph = graph_of(node)
    for output, result in zip(_named_outputs(node), results, strict=True):
        value = ir.Value(name=output.name)
        store(value, result)
        graph.register_initializer(value)
        output.replace_all_uses_with(value)
    remove_dead(node)


def _inline(node: ir.Node, branch: ir.Graph) -> None:
    """Put the branch that an If always takes in its place, where the sweep meets it next."""
    graph, inner, results = graph_of(node), list(branch), list(branch.outputs)
    branch.outputs.clear()
    for name in list(branch.initializers):
        value = branch.initializers.pop(name)
        value.name = fresh_name(graph, name)
        graph.register_initializer(value)
    branch.remove(inner)
    graph.insert_after(node, inner)
    for output, result in zip(node.outputs, results, strict=True):
        if output.is_graph_output():
            copy = Builder(inner[-1] if inner else node, after=True).op("Identity", result)
            copy.name, result = output.name, copy
        output.replace_all_uses_with(result, replace_graph_outputs=True)
    remove_dead(node)
