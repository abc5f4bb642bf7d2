"""The `atc` call, and its report and error codes in words."""

import json
import re
from pathlib import Path
from typing import Any

import onnx

from edgekit.backends.toolchain import Command

TOOL = "atc"
MODEL, AIPP, BINARY = "model.onnx", "aipp.cfg", "model.om"
FAILURE = "ATC run failed"
_REPORT = "check_result.json"
_NO_PARSER = "this CANN release has no parser for the operator; install a newer one, or replace the operator"
_NO_KERNEL = "the chip has no kernel for the operator with this type or shape; change the layer"
_BAD_SHAPE = "ATC did not accept the input's shape"
_MEANINGS = {
    "E10001": "ATC did not accept an argument; check `soc_version` under [target] against `npu-smi info`",
    "E10002": _BAD_SHAPE,
    "E10011": _BAD_SHAPE,
    "E10016": "an input's name is not in the model",
    "E10034": "AIPP cannot feed a float16 input",
    "E16002": _NO_PARSER,
    "E16004": "the model file holds no graph",
    "E16005": "the model imports more than one opset",
    "E19010": _NO_PARSER,
    "E19999": "ATC failed inside; try --precision fp16, or another CANN release",
    "E20001": "an operator failed to compile; try --precision fp16, or change the layer",
    "EZ3002": _NO_KERNEL,
    "EZ3003": _NO_KERNEL,
    "EZ9010": _NO_PARSER,
}
# A code, perhaps a process id and a time, and the text with its indented detail.
_ERROR = re.compile(r"\b(E[0-9A-Z]\d{4})\W*(?:PID: \d+\]\W*)?(?:\d{4}-[\d:.-]+)?(.*(?:\n[ \t]+.*)*)")


def command(deploy: dict[str, Any], soc_version: str) -> Command:
    inputs = deploy["inputs"]
    pixels = any(entry["feed"] == "pixels" for entry in inputs)
    shapes = {entry["name"]: entry["shape"] for entry in inputs}
    if pixels:  # ATC wants the shape that the graph has, behind AIPP
        shapes = {name: [shape[axis] for axis in (0, 3, 1, 2)] for name, shape in shapes.items()}
    argv = [TOOL, "--framework=5", f"--model={MODEL}", f"--output={Path(BINARY).stem}"]
    argv.append(f"--input_format={'NCHW' if all(len(shape) == 4 for shape in shapes.values()) else 'ND'}")
    # The file has every shape too, so the flag can be left out where it could not spell a name.
    if all(shape and re.fullmatch(r"[\w./:-]+", name) for name, shape in shapes.items()):
        argv.append(
            "--input_shape=" + ";".join(f"{name}:{','.join(map(str, s))}" for name, s in shapes.items())
        )
    argv += [f"--insert_op_conf={AIPP}"] if pixels else []
    argv += [f"--soc_version={soc_version}", "--log=error"]
    return Command(argv, [MODEL, AIPP] if pixels else [MODEL], BINARY)


def explain(log: str, folder: Path) -> list[str]:
    """The causes of a failure, each with its node where the report or the log lets us find it."""
    causes, nodes = _reported(folder / _REPORT), onnx.load(folder / MODEL).graph.node
    for code, detail in _ERROR.findall(log):
        text = " ".join(detail.split())
        words = set(re.findall(r"[^\s\[\](),'\"]+", text))
        words |= {word.rstrip(".:") for word in words}
        kinds = re.findall(r"ai\.onnx::\d+::(\w+)", text)
        named = [node for node in nodes if node.name in words] or [
            node for node in nodes if node.op_type in kinds
        ]
        where = f"{named[0].op_type} '{named[0].name}': " if named else ""
        causes.append(f"{where}{_MEANINGS.get(code, 'ATC stopped')} ({code}: {text})")
    return list(dict.fromkeys(causes))


def _reported(path: Path) -> list[str]:
    try:
        return [
            f"{op['type'].rpartition('::')[2]} '{op['name']}': {cause['message']}"
            for op in json.loads(path.read_bytes())["op"]
            if op["result"] == "failed"
            for cause in op["cause"]
        ]
    except OSError, ValueError, KeyError, TypeError:  # the log still tells
        return []
