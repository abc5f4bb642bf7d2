"""A strict stand-in for Huawei's `atc`: it rejects what the real one is known to, with the same codes.

`install(folder)` writes an `atc` there, for PATH. `chip.OfflineModel` runs the .om that it writes.
"""

import argparse
import json
import re
import shlex
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.backends.ascend.chip import PARSED, attributes_of, read_aipp

CHIPS = ("Ascend310", "Ascend310P3", "Ascend310B1", "Ascend310B4")
AIPP_KEYS = re.compile(
    r"aipp_mode|related_input_rank|input_format|src_image_size_[wh]|(csc|rbuv_swap)_switch|(mean|min|var_reci)_chn_[0-3]"
)


class Rejected(Exception):
    def __init__(self, code, text):
        super().__init__(
            f"{code}: [PID: 4242] 2024-05-06-07:08:09.101.112 {text}\n        Solution: see the log."
        )


def install(folder):
    folder.mkdir(parents=True, exist_ok=True)
    root, python = shlex.quote(str(Path(__file__).parents[3])), shlex.quote(sys.executable)
    script = f'#!/bin/sh\nPYTHONPATH={root} exec {python} -m tests.backends.ascend.atc_standin "$@"\n'
    (folder / "atc").write_text(script)
    (folder / "atc").chmod(0o755)
    return folder


def require(condition, code, text):
    if not condition:
        raise Rejected(code, text)


def compile_model(argv, folder=Path()):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in (
        "framework",
        "model",
        "output",
        "soc_version",
        "input_format",
        "input_shape",
        "insert_op_conf",
        "log",
    ):
        parser.add_argument(f"--{flag}")
    flags, unknown = parser.parse_known_args(argv)
    require(
        not unknown and flags.framework == "5" and flags.output, "E10001", f"Arguments {argv} are invalid."
    )
    require(
        flags.soc_version in CHIPS,
        "E10001",
        f"Value [{flags.soc_version}] for parameter [--soc_version] is invalid.",
    )
    model = onnx.load(folder / flags.model)
    require(model.graph.node, "E16004", "The ONNX model has no graph.")
    require(len(model.opset_import) == 1, "E16005", "The model has more than one domain_version.")
    _check_inputs(model, flags.input_shape)
    _check_parsers(model, folder)
    _check_kernels(model)
    aipp = _checked_aipp(model, (folder / flags.insert_op_conf).read_text()) if flags.insert_op_conf else None
    with zipfile.ZipFile(folder / f"{flags.output}.om", "w") as archive:
        archive.writestr("model.onnx", model.SerializeToString())
        archive.writestr("header.json", json.dumps({"soc_version": flags.soc_version, "aipp": aipp}))


def _dims(value):
    return [dim.dim_value for dim in value.type.tensor_type.shape.dim]


def _check_inputs(model, flag):
    shapes = {value.name: _dims(value) for value in model.graph.input}
    for entry in flag.split(";") if flag else []:
        name, _, dims = entry.rpartition(":")
        require(
            name and re.fullmatch(r"\d+(,\d+)*", dims),
            "E10002",
            f"Value [{entry}] for [--input_shape] is invalid.",
        )
        require(
            name in shapes,
            "E10016",
            f"Opname [{name}] specified in [--input_shape] is not found in the model.",
        )
        require(dims == ",".join(map(str, shapes[name])), "E19999", f"Shape inference failed after [{name}].")
    require(all(min(dims, default=1) > 0 for dims in shapes.values()), "E10011", "Shapes must be positive.")


def _check_parsers(model, folder):
    opset, report = model.opset_import[0].version, []
    for node in model.graph.node:
        kind = f"{node.domain or 'ai.onnx'}::{opset}::{node.op_type}"
        known = not node.domain and node.op_type in PARSED and 9 <= opset <= 12
        cause = [] if known else [{"code": 8, "message": "The type is not supported."}]
        report.append(
            {"name": node.name, "type": kind, "result": "success" if known else "failed", "cause": cause}
        )
    if failed := [op for op in report if op["cause"]]:
        counts = {"total": len(report), "pass": len(report) - len(failed), "fail": len(failed)}
        (folder / "check_result.json").write_text(
            json.dumps({"name": "model", "result": "failed", **counts, "op": report})
        )
        raise Rejected(
            "E19010", f"No parser is registered for Op [{failed[0]['name']}, optype [{failed[0]['type']}]]."
        )


def _check_kernels(model):
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    known, makers = {"", *stored, *(value.name for value in model.graph.input)}, {}
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = 7, {"": model.opset_import[0].version}
    for node in model.graph.node:
        require(
            known.issuperset(node.input), "E19999", f"An input of [{node.name}] is not produced before it."
        )
        if not node.op_type.startswith("Ascend"):
            try:
                onnx.checker.check_node(node, context)
            except onnx.checker.ValidationError as error:
                raise Rejected("E19999", f"Failed to parse [{node.name}]: {error}") from None
        text = f"Optype [{node.op_type}] of Op [{node.name}] is not supported for this specification."
        require(_has_kernel(node, stored, makers), "EZ3002", text)
        known.update(node.output)
        makers.update(dict.fromkeys(node.output, node))


def _has_kernel(node, stored, makers):
    attributes, before = attributes_of(node), makers.get(node.input[0])
    constants = [stored.get(name) for name in node.input[1:]]
    if node.op_type == "AscendDequant":
        if (
            before is None
            or constants[0] is None
            or constants[0].dtype != np.uint64
            or constants[0].ndim != 1
        ):
            return False
        weight = stored[before.input[1]]
        groups = attributes_of(before).get("group", 1)
        channels = {"Conv": len(weight), "ConvTranspose": weight.shape[1] * groups}.get(before.op_type, 1)
        return weight.dtype == np.int8 and len(constants[0]) in (1, channels)
    if before is not None and before.op_type == "AscendQuant":
        types = [None if array is None else array.dtype for array in constants]
        dilated = node.op_type == "ConvTranspose" and max(attributes.get("dilations", [1])) > 1
        if (
            types not in ([np.int8], [np.int8, np.int32])
            or attributes.get("transA")
            or attributes.get("transB")
            or dilated
        ):
            return False
    if node.op_type == "Conv":
        limits = {"dilations": 255, "strides": 63, "pads": 255}
        kernel = constants[0].shape[2:] if constants[0] is not None else [1]
        return max(kernel) <= 255 and all(max(attributes.get(key, [0])) <= top for key, top in limits.items())
    return attributes.get("mode") != b"cubic" and not attributes.get("storage_order")


def _checked_aipp(model, text):
    settings, (_, channels, height, width) = read_aipp(text), _dims(model.graph.input[0])
    require(
        model.graph.input[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT16,
        "E10034",
        "AIPP on float16.",
    )
    fits = (3, int(settings["src_image_size_h"]), int(settings["src_image_size_w"])) == (
        channels,
        height,
        width,
    )
    whole = all(value.isdigit() for key, value in settings.items() if key.startswith("mean_chn"))
    form = (settings["aipp_mode"], settings["input_format"]) == ("static", "RGB888_U8")
    require(
        fits and whole and form and all(map(AIPP_KEYS.fullmatch, settings)),
        "E10001",
        "The AIPP file is invalid.",
    )
    return settings


def main(argv):
    print("ATC start working now, please wait for a moment.\n...")
    try:
        compile_model(argv)
    except Rejected as error:
        print(f"ATC run failed, Please check the detail log, Try 'atc --help' for more information\n{error}")
        return 255
    print("ATC run success, welcome to the next use.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
