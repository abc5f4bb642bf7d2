"""The part of XIR's protobuf schema that edgekit writes and reads. Other fields are passed over."""

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field is (number, type); a type that starts with * repeats. On the wire a map is a list of entries.
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Bytes": {"value": (1, "bytes")},
    "Integers": {"value": (1, "*int32")},
    "Floats": {"value": (1, "*float")},
    "Value": {
        "flag": (4, "bool"),
        "integer": (5, "int32"),
        "unsigned": (8, "uint64"),
        "real": (9, "float"),
        "text": (11, "string"),
        "data": (12, "Bytes"),
        "integers": (14, "Integers"),
        "reals": (18, "Floats"),
    },
    "Attribute": {"key": (1, "string"), "value": (2, "Value")},
    "Tensor": {
        "name": (1, "string"),
        "dims": (2, "*uint32"),
        "data_type": (5, "int32"),
        "bit_width": (6, "int32"),
    },
    "Argument": {"name": (1, "string"), "ops": (2, "*string")},
    "Op": {
        "name": (1, "string"),
        "type": (2, "string"),
        "attributes": (3, "*Attribute"),
        "arguments": (4, "*Argument"),
        "output": (5, "Tensor"),
    },
    "Subgraph": {
        "name": (1, "string"),
        "ops": (3, "*string"),
        "attributes": (5, "*Attribute"),
        "children": (10, "*Subgraph"),
    },
    "Graph": {"name": (1, "string"), "ops": (5, "*Op"), "root": (10, "Subgraph")},
}


@functools.cache
def graph_type() -> Any:
    """The message class of a whole file."""
    file = descriptor_pb2.FileDescriptorProto(name="xmodel.proto", package="xmodel", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, spelled) in fields.items():
            field, kind = message.field.add(name=field_name, number=number), spelled.lstrip("*")
            field.label = field.LABEL_REPEATED if spelled != kind else field.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".xmodel.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
        if name == "Value":  # in a oneof, 0 and false are written too
            message.oneof_decl.add(name="kind")
            for field in message.field:
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("xmodel.Graph"))
