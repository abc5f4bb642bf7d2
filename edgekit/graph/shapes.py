"""Types and shapes of one node's outputs, from those of its inputs."""

import onnx
import onnx_ir as ir

from edgekit.graph.nodes import name_of, reads

# Constants up to this size may be shapes, axes or pads, which inference needs to see.
_SMALL = 64


def has_schema(node: ir.Node) -> bool:
    return bool(onnx.defs.has(node.op_type, node.domain))


def infer(node: ir.Node) -> None:
    """Set each output's type and shape. Raises ONNX's own errors for a node that cannot be right."""
    assert node.graph is not None
    opsets = node.graph.opset_imports
    values = reads(node)
    inferred = onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.op_type, opsets.get(node.domain, 1), node.domain),
        ir.serde.serialize_node(node),
        {name_of(value): ir.serde.serialize_value(value).type for value in values},
        {
            name_of(value): ir.serde.serialize_tensor(value.const_value)
            for value in values
            if value.const_value is not None and value.const_value.size <= _SMALL
        },
        opset_imports=[onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()],
    )
    for output in node.outputs:
        if (found := inferred.get(output.name or "")) is not None:
            output.type = ir.serde.deserialize_type_proto_for_type(found)
            output.shape = ir.serde.deserialize_type_proto_for_shape(found)
