"""The builder's settings on TensorRT 8.2, which `tensorrt-rtx` no longer has."""

from types import SimpleNamespace

import pytest

from edgekit.runtime.errors import ToolError
from edgekit.runtime.trt_build import build_engine

PIN = {"name": "square", "inputs": ["features"], "outputs": ["squared"]}


class Layer:
    precision = None
    num_outputs = 1

    def __init__(self, inputs, output, dtype="float32"):
        self.num_inputs, self.output_types = len(inputs), {}
        self.get_input = lambda index: SimpleNamespace(name=inputs[index])
        self.get_output = lambda index: SimpleNamespace(name=output, dtype=dtype)
        self.set_output_type = self.output_types.__setitem__


@pytest.fixture
def tx1(tmp_path):
    """A Pow whose exponent the parser has reshaped, between two other layers."""
    layers = [
        Layer(["x"], "features"),
        Layer([], "(Unnamed 1)", "int32"),
        Layer(["two", "(Unnamed 1)"], "(Unnamed 2)"),
        Layer(["features", "(Unnamed 2)"], "squared"),
        Layer(["squared"], "y"),
    ]
    flags = set()
    config = SimpleNamespace(set_flag=flags.add)
    network = SimpleNamespace(num_layers=len(layers), get_layer=layers.__getitem__)
    builder = SimpleNamespace(
        platform_has_fast_int8=False,
        create_network={1: network}.__getitem__,
        create_builder_config=lambda: config,
        build_serialized_network=lambda *_: b"plan",
    )
    trt = SimpleNamespace(
        __version__="8.2.1",
        float32="float32",
        ILogger=object,
        Builder=lambda logger: builder,
        OnnxParser=lambda *_: SimpleNamespace(parse=bool),
        BuilderFlag=SimpleNamespace(FP16="fp16", INT8="int8", OBEY_PRECISION_CONSTRAINTS="obey"),
        NetworkDefinitionCreationFlag=SimpleNamespace(EXPLICIT_BATCH=0),
    )
    (tmp_path / "m.onnx").write_bytes(b"graph")

    def build(**changes):
        options = {"fp16": True, "int8": False, "fp32_nodes": [], "workspace_mb": 3, **changes}
        return build_engine(str(tmp_path / "m.onnx"), options, trt)

    return SimpleNamespace(build=build, layers=layers, flags=flags, config=config, builder=builder)


def test_a_pin_takes_the_float_layers_of_its_node_alone(tx1):
    assert tx1.build(fp32_nodes=[PIN]) == b"plan"
    assert [layer.precision for layer in tx1.layers] == [None, None, "float32", "float32", None]
    assert tx1.layers[3].output_types == {0: "float32"}
    assert tx1.flags == {"fp16", "obey"} and tx1.config.max_workspace_size == 3 * 2**20


def test_fp32_sets_no_flag(tx1):
    tx1.build(fp16=False)
    assert not tx1.flags


def test_failures_say_why(tx1):
    with pytest.raises(ToolError, match="INT8, which this GPU lacks"):
        tx1.build(int8=True)
    with pytest.raises(ToolError, match="no layer for 'square'"):
        tx1.build(fp32_nodes=[{**PIN, "outputs": ["absent"]}])
    tx1.builder.build_serialized_network = lambda *_: None
    with pytest.raises(ToolError, match="could not build"):
        tx1.build()
