"""Applying rules by name, with ONNX Runtime as the judge that the result is the same."""

from collections import Counter

import onnx
import onnx_ir as ir

from edgekit.backends.rules import apply_in_order
from tests.graphs import assert_same, op_types


def rewritten(net, outputs, *names):
    outputs = [outputs] if isinstance(outputs, str) else outputs
    model = net.model(*outputs)
    apply_in_order(model, names)
    onnx.checker.check_model(ir.to_proto(model))
    assert [value.name for value in model.graph.outputs] == list(outputs)
    assert_same(net.proto(*outputs), model)
    return model


def counts(model):
    return Counter(op_types(model))
