"""Running a model, or a stretch of its nodes, in ONNX Runtime."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

from edgekit.graph.nodes import name_of, reads
from edgekit.runtime.machine import usable_cores

Feed = Mapping[str, np.ndarray]

_LENT_ELEMENTS = 2**14  # larger weights are lent to ONNX Runtime, which saves copying them three times


class Excerpt(NamedTuple):
    """Sorted nodes of one graph, as a model whose inputs are the values that they read from outside."""

    nodes: Sequence[ir.Node]
    outputs: Sequence[ir.Value]


class Session:
    """A callable from inputs by name to the list of outputs.

    By default this is the session that users get. With `literal`, QuantizeLinear and DequantizeLinear
    run as written and are not fused into integer kernels. Outputs that are kept for long want no `arena`,
    which they would hold whole.
    """

    def __init__(
        self,
        model: ir.Model | Excerpt | bytes,
        *,
        threads: int = 0,
        literal: bool = False,
        arena: bool = True,
    ) -> None:
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = arena
        options.intra_op_num_threads = threads or _default_threads()
        # Idle threads that spin would take the cores from NumPy and the image decoders between runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if literal:
            options.add_session_config_entry("session.disable_quant_qdq", "1")
        if isinstance(model, ir.Model):
            model = Excerpt(list(model.graph), list(model.graph.outputs))
        if isinstance(model, Excerpt):
            model, self._lent = _serialise(model)
            options.add_external_initializers(list(self._lent), list(self._lent.values()))
        self._session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self.inputs = [value.name for value in self._session.get_inputs()]

    def __call__(self, feed: Feed) -> list[np.ndarray]:
        outputs: list[np.ndarray] = self._session.run(None, {name: feed[name] for name in self.inputs})
        return outputs


def _default_threads() -> int:
    """Left to itself (0), ONNX Runtime puts a thread on every core, even on those denied to the process."""
    return 0 if (cores := usable_cores()) == os.cpu_count() else cores


def _serialise(excerpt: Excerpt) -> tuple[bytes, dict[str, ort.OrtValue]]:
    graph = excerpt.outputs[0].graph
    assert graph is not None
    opsets = [onnx.helper.make_opsetid(*item) for item in graph.opset_imports.items()]
    model, lent = onnx.ModelProto(opset_import=opsets, ir_version=ir_version(opsets)), {}
    model.graph.name = "excerpt"
    for node in excerpt.nodes:
        ir.serde.serialize_node_into(model.graph.node.add(), node)
    own = {value for node in excerpt.nodes for value in node.outputs}
    used = [*(value for node in excerpt.nodes for value in reads(node)), *excerpt.outputs]
    for value in dict.fromkeys(value for value in used if value not in own):
        name, content = name_of(value), value.const_value
        if content is None:
            ir.serde.serialize_value_into(model.graph.input.add(), value)
        elif content.size > _LENT_ELEMENTS and content.dtype == ir.DataType.FLOAT:
            tensor = model.graph.initializer.add(
                name=name, data_type=content.dtype, dims=content.shape.numpy()
            )
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="lent")
            lent[name] = ort.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(content.numpy()))
        else:
            ir.serde.serialize_tensor_into(tensor := model.graph.initializer.add(), content)
            tensor.name = name
    model.graph.output.extend(onnx.ValueInfoProto(name=name_of(value)) for value in excerpt.outputs)
    return model.SerializeToString(), lent


def ir_version(opsets: Sequence[onnx.OperatorSetIdProto]) -> int:
    """The oldest file format that holds these opsets, since boards run old readers."""
    return max(7, onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True))
