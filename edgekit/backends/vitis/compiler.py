"""The `vai_c_xir` call, and the checks of what it wrote."""

import re
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError

from edgekit.backends.toolchain import Command, failure
from edgekit.backends.vitis.schema import graph_type

TOOL = "vai_c_xir"
MODEL, ARCH = "model.xmodel", "arch.json"
COMMAND = Command(
    [TOOL, "-x", MODEL, "-a", ARCH, "-o", ".", "-n", "compiled"], [MODEL, ARCH], "compiled.xmodel"
)
_ON_CPU = re.compile(r"xir::Op\{name = (.+?), type = (.+?)\} has been assigned to CPU:? *(.*)")
_FATAL = re.compile(r"\[UNILOG\]\[(?:FATAL|ERROR)\](.*)")
_BOUNDARY = ("fix2float", "float2fix")  # what the CPU's subgraphs hold when the DPU runs everything


@dataclass(frozen=True)
class Compiled:
    fingerprints: list[int]  # one for each DPU subgraph
    on_cpu: list[str]  # the ops that compute there


def read_compiled(path: Path) -> Compiled:
    graph = graph_type().FromString(path.read_bytes())
    kinds, compiled = {op.name: op.type for op in graph.ops}, Compiled([], [])
    for child in graph.root.children:
        attributes = {entry.key: entry.value for entry in child.attributes}
        device = attributes["device"].text if "device" in attributes else ""
        if device == "DPU":
            fingerprint = attributes.get("dpu_fingerprint")
            compiled.fingerprints.append(fingerprint.unsigned if fingerprint else 0)
        elif device == "CPU":
            names = [name for part in (child, *child.children) for name in part.ops]
            compiled.on_cpu.extend(
                f"{kinds.get(name)} '{name}'" for name in names if kinds.get(name) not in _BOUNDARY
            )
    return compiled


def explain(log: str, folder: Path) -> list[str]:
    """Ops are named after the model's nodes, behind a number."""
    moved = [
        f"{kind} '{name}' went to the CPU: {reason.strip('[]. ')}"
        for name, kind, reason in _ON_CPU.findall(log)
    ]
    return list(dict.fromkeys([*(text.strip() for text in _FATAL.findall(log)), *moved]))


def check(log: str, folder: Path, fingerprint: int) -> None:
    """The compiler also succeeds when it splits a model, which the runtime could not then run."""
    try:
        compiled = read_compiled(folder / COMMAND.writes)
    except DecodeError:
        raise failure(
            f"{TOOL} exited 0, but what it wrote is not an xmodel", explain(log, folder), log
        ) from None
    if len(compiled.fingerprints) != 1 or compiled.on_cpu:
        causes = explain(log, folder) or [f"{op} went to the CPU" for op in compiled.on_cpu]
        count = len(compiled.fingerprints)
        headline = f"{TOOL} did not keep the whole model in one DPU subgraph (it made {count})"
        raise failure(headline, causes, log)
    if compiled.fingerprints[0] != fingerprint:
        remedy = "Use the Vitis AI release of the board's image, or correct `fingerprint` under [target]."
        raise failure(
            f"{TOOL} compiled for the DPU {compiled.fingerprints[0]:#x}, not {fingerprint:#x}", [remedy], log
        )
