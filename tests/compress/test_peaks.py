import numpy as np
import onnx
import onnx_ir as ir
import pytest

import edgekit
from edgekit.compress.quantize import peaks
from edgekit.compress.quantize.measure import float_values
from edgekit.compress.quantize.quantizer import Quantizer
from edgekit.graph.load import fix_shapes
from edgekit.target import load_target
from tests.compiling import classifier, compile_proto, feeds_for, pictures
from tests.graphs import Net, run


def test_a_plain_network_is_bounded_with_no_second_pass(tmp_path, monkeypatch):
    monkeypatch.delattr(peaks, "measure_peaks")
    model, samples = fix_shapes(ir.from_proto(classifier()), {}), pictures(8)
    plan = Quantizer(
        model, feeds_for(tmp_path, model, samples), load_target("atlas310"), "int8", "fast"
    ).plan({})
    names = [value.name for value in float_values(plan.model)[1:] if not plan.is_clipped_sum(value)]
    proto = ir.to_proto(plan.model)
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    true = np.max([[np.abs(array).max() for array in run(proto, {"x": x[None]})] for x in samples], axis=0)
    assert (true <= 1.1 * np.array([plan.peaks[name] for name in names])).all()


@pytest.mark.parametrize("op", ["Exp", "Mul"])
def test_an_overflow_in_one_sample_between_layers_is_still_found(tmp_path, op):
    net, samples = Net((1, 32, 4, 4)), pictures(12, (32, 4, 4))
    samples[7] *= 200
    inner = net.conv(net.x, 32, 32)
    squashed = net.Tanh(net.op(op, *[inner] * (1 + (op == "Mul")), name="large"))
    with pytest.raises(edgekit.InputError, match=r"large.*(float16|infinite)"):
        compile_proto(
            tmp_path, net.proto(net.conv(squashed, 32, 4)), samples, {}, target="atlas310", effort="fast"
        )
