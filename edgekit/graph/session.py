"""Running a model, or a stretch of its nodes, in ONNX Runtime."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

from edgekit.graph.nodes import name_of, reads

Feed = Mapping[str, np.ndarray]


class Session:
    """A callable from inputs by name to the list of outputs.

    By default this is the session that users get. With `literal`, QuantizeLinear and DequantizeLinear
    run as written and are not fused into integer kernels. Outputs that are kept for long want no `arena`,
    which they would hold whole.
    """

    def __init__(
        self,
        model: ir.Model | onnx.ModelProto | bytes,
        *,
        threads: int = 0,
        literal: bool = False,
        arena: bool = True,
    ) -> None:
        if isinstance(model, ir.Model):
            model = ir.to_proto(model)
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = arena
        options.intra_op_num_threads = threads
        # Idle threads that spin would take the cores from NumPy and the image decoders between runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if literal:
            options.add_session_config_entry("session.disable_quant_qdq", "1")
        content = model if isinstance(model, bytes) else model.SerializeToString()
        self._session = ort.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self.inputs = [value.name for value in self._session.get_inputs()]

    def __call__(self, feed: Feed) -> list[np.ndarray]:
        outputs: list[np.ndarray] = self._session.run(None, {name: feed[name] for name in self.inputs})
        return outputs


def excerpt(nodes: Sequence[ir.Node], outputs: Sequence[ir.Value]) -> onnx.ModelProto:
    """Sorted nodes of one graph as a model, whose inputs are the values that they read from outside."""
    assert nodes[0].graph is not None
    opsets = [onnx.helper.make_opsetid(*item) for item in nodes[0].graph.opset_imports.items()]
    model = onnx.ModelProto(opset_import=opsets, ir_version=ir_version(opsets))
    model.graph.name = "excerpt"
    known = {value for node in nodes for value in node.outputs}
    for node in nodes:
        ir.serde.serialize_node_into(model.graph.node.add(), node)
        for value in reads(node):
            if value in known:
                continue
            known.add(value)
            if value.const_value is None:
                ir.serde.serialize_value_into(model.graph.input.add(), value)
            else:
                tensor = model.graph.initializer.add()
                ir.serde.serialize_tensor_into(tensor, value.const_value)
                tensor.name = name_of(value)
    model.graph.output.extend(onnx.ValueInfoProto(name=name_of(value)) for value in outputs)
    return model


def ir_version(opsets: Sequence[onnx.OperatorSetIdProto]) -> int:
    """The oldest file format that holds these opsets, since boards run old readers."""
    return max(7, onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True))
