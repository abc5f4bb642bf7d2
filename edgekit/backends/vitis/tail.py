"""The nodes after the DPU, written as the steps that `runtime.tail` does."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import constant, name_of, reads
from edgekit.runtime import tail

_PLAIN = tuple(ir.AttributeType[name] for name in ("INT", "INTS", "FLOAT", "FLOATS", "STRING"))


def _attributes(node: ir.Node) -> dict[str, Any]:
    values = {name: found.value for name, found in node.attributes.items()}
    if node.op_type == "Conv" and (layer := as_layer(node)) is not None:
        values["kernel_shape"] = layer.kernel
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


def tail_can_do(node: ir.Node) -> bool:
    plain = not node.domain and all(found.type in _PLAIN for found in node.attributes.values())
    return plain and tail.supports(node.op_type, _attributes(node))


def write_tail(nodes: Sequence[ir.Node], outputs: Sequence[ir.Value], bundle: Path) -> list[tail.Step]:
    """The nodes as steps. The constants that they read, and any among `outputs`, go into the bundle."""
    values = [*(value for node in nodes for value in reads(node)), *outputs]
    constants = {name_of(value): array for value in values if (array := constant(value)) is not None}
    if constants:
        with zipfile.ZipFile(bundle / tail.CONSTANTS, "w") as archive:
            for name, array in constants.items():
                content = io.BytesIO()
                np.save(content, array, allow_pickle=False)
                archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content.getvalue())
    return [
        {
            "op": node.op_type,
            "inputs": [value.name or "" if value else "" for value in node.inputs],
            "outputs": [value.name or "" for value in node.outputs],
            "attributes": _attributes(node),
        }
        for node in nodes
    ]
