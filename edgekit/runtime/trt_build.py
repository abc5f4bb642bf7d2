"""Building a TensorRT engine from a bundle's ONNX file, on the machine that will run it.

The calls that differ between TensorRT 8.2 and 10 are chosen by what the module offers.
"""

from typing import Any, Dict, List

from edgekit.runtime.engines.base import vendor_module
from edgekit.runtime.errors import ToolError


def tensorrt() -> Any:
    return vendor_module("tensorrt", "It comes with JetPack, for the system's python3.")


def build_engine(onnx_path: str, options: Dict[str, Any], trt: Any = None) -> bytes:
    """The serialized plan. `options` is the manifest's; `trt` is the module, if it is not `tensorrt`."""
    trt = trt or tensorrt()
    errors: List[str] = []
    logger = _logger(trt, errors)
    if hasattr(trt, "init_libnvinfer_plugins"):  # InstanceNormalization is a plugin
        trt.init_libnvinfer_plugins(logger, "")
    builder = trt.Builder(logger)
    explicit_batch = getattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
    network = builder.create_network(0 if explicit_batch is None else 1 << int(explicit_batch))
    parser = trt.OnnxParser(network, logger)
    with open(onnx_path, "rb") as file:
        if not parser.parse(file.read()):
            causes = [str(parser.get_error(index)) for index in range(parser.num_errors)]
            raise ToolError(f"TensorRT {trt.__version__} cannot read {onnx_path}:" + _quoted(causes + errors))
    config = builder.create_builder_config()
    _limit_workspace(trt, config, options["workspace_mb"] << 20)
    if hasattr(trt.BuilderFlag, "FP16"):  # a later TensorRT goes by the types in the file alone
        _set_precision(trt, builder, network, config, options)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise ToolError(f"TensorRT {trt.__version__} could not build the engine:" + _quoted(errors))
    return bytes(plan)


def _logger(trt: Any, errors: List[str]) -> Any:
    class Collector(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.INTERNAL_ERROR, trt.ILogger.ERROR):
                errors.append(message)

    return Collector()


def _quoted(lines: List[str]) -> str:
    return "".join("\n  " + line.strip() for line in lines[:8]) or " it gave no reason."


def _limit_workspace(trt: Any, config: Any, size: int) -> None:
    if hasattr(config, "set_memory_pool_limit"):
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, size)
    else:
        config.max_workspace_size = size


def _set_precision(trt: Any, builder: Any, network: Any, config: Any, options: Dict[str, Any]) -> None:
    if options["int8"]:
        if not builder.platform_has_fast_int8:
            raise ToolError(
                "The bundle computes in INT8, which this GPU lacks. Compile for --target jetson-tx1."
            )
        config.set_flag(trt.BuilderFlag.INT8)
    if options["fp16"]:
        config.set_flag(trt.BuilderFlag.FP16)
    if options["fp32_nodes"]:
        config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    for layer in pinned_layers(network, options["fp32_nodes"]):
        floats = [i for i in range(layer.num_outputs) if layer.get_output(i).dtype == trt.float32]
        # A layer that gives shapes or indices alone may not be given a float precision.
        if floats:
            layer.precision = trt.float32
        for index in floats:
            layer.set_output_type(index, trt.float32)


def pinned_layers(network: Any, nodes: List[Dict[str, Any]]) -> List[Any]:
    """Every layer that the parser made of these ONNX nodes: those between each one's inputs and outputs."""
    layers = [network.get_layer(index) for index in range(network.num_layers)] if nodes else []
    makers = {
        layer.get_output(i).name: at for at, layer in enumerate(layers) for i in range(layer.num_outputs)
    }
    found = set()
    for node in nodes:
        pending = [name for name in node["outputs"] if name in makers]
        if not pending:
            raise ToolError(
                "TensorRT has no layer for '{}', which must stay in FP32. Use --precision fp32.".format(
                    node["name"]
                )
            )
        while pending:
            at = makers[pending.pop()]
            found.add(at)
            tensors = (layers[at].get_input(i) for i in range(layers[at].num_inputs))
            pending += [
                t.name for t in tensors if t is not None and t.name in makers and t.name not in node["inputs"]
            ]
    return [layers[at] for at in sorted(found)]
