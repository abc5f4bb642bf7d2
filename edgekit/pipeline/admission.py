"""What compile refuses before it does any work."""

import importlib.util

import onnx_ir as ir

from edgekit.graph.layers import layers_of
from edgekit.graph.nodes import describe, input_of
from edgekit.pipeline.settings import Settings
from edgekit.project import Project
from edgekit.runtime.errors import InputError

_QUANTIZED = (
    "QuantizeLinear",
    "QLinear",
    "Integer",
    "AscendQuant",
    "QGemm",
    "MatMulNBits",
    "DequantizeLinear",
)
_OTHER_FLOATS = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.DOUBLE)


def admit(project: Project, settings: Settings) -> None:
    require_float32(project)
    quantizing = settings.precision not in ("fp32", "fp16")
    if quantizing and not layers_of(project.model):
        raise InputError(
            f"{project.source} has no Conv, Gemm or MatMul with stored float32 weights and a fixed shape, so "
            "there is nothing to quantize. Use a float --precision."
        )
    if project.calib is None and (settings.precision != "fp32" or settings.prune):
        raise InputError(
            f"Compiling to {settings.precision} needs calibration data: about 100 typical inputs, without "
            "labels. Give --calib a folder of images, a video or a .npy file, or set [data] calib in "
            "edgekit.toml."
        )
    if settings.prune == "auto" and (project.val is None or settings.max_drop is None):
        raise InputError(
            "--prune auto looks for the deepest cut within --max-drop, so it needs that budget and labelled "
            "data (--val). Give them, or give --prune a fraction."
        )
    if settings.recover:
        _require_trainable(project, settings)
    if project.val is None and settings.explicit_drop:
        raise InputError(
            "--max-drop needs labelled data to measure the drop on. Give --val (with `task` and the labels "
            "set in edgekit.toml), or leave --max-drop out."
        )


def require_float32(project: Project) -> None:
    for node in project.model.graph.all_nodes():
        if any(mark in node.op_type for mark in _QUANTIZED):
            raise InputError(
                f"{project.source} is already quantized: it has {describe(node)}. Compile the float model "
                "that it was made from."
            )
        weighted = node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul") and node.inputs[1] is not None
        if weighted and (dtype := input_of(node, 1).dtype) in _OTHER_FLOATS:
            raise InputError(
                f"{project.source} is a {dtype.numpy().name} "
                f"({dtype.short_name().replace('f', 'FP')}) model: see "
                f"{describe(node)}. Export it in float32; edgekit lowers the precision itself."
            )


def _require_trainable(project: Project, settings: Settings) -> None:
    if not settings.prune and settings.precision in ("fp32", "fp16"):
        raise InputError(
            f"At {settings.precision} with no --prune there is nothing to recover. Leave --recover out."
        )
    if importlib.util.find_spec("torch") is None:
        raise InputError("--recover needs PyTorch. Install edgekit's `torch` extra, or leave --recover out.")
    from edgekit.compress.recover.network import require_trainable

    require_trainable(project.model)
