"""An AMD DPU through VART. Each engine owns one runner, and runners take the DPU's cores in turn."""

import functools
import json
import subprocess
from typing import Any, Dict, Iterable, List, NamedTuple, Optional, Tuple

import numpy as np

from edgekit.runtime.bundle import Bundle, Tensors
from edgekit.runtime.engines.base import (
    Engine,
    Port,
    Quantized,
    checked,
    compiled_binary,
    declared_outputs,
    input_names,
    vendor_module,
)
from edgekit.runtime.errors import InputError, ToolError

_REMEDY = "It comes with the board's Vitis AI image."


class _Buffer(NamedTuple):
    port: Port  # as the caller sees it, in float
    scale: float  # 2 ** fix_point
    array: np.ndarray


@functools.lru_cache(maxsize=None)
def board_fingerprints() -> Optional[Tuple[int, ...]]:
    """The fingerprints of this board's DPU cores, or None if `xdputil` does not tell."""
    try:
        text = subprocess.check_output(["xdputil", "query"], stderr=subprocess.DEVNULL, timeout=30)
        kernels = json.loads(text[text.index(b"{") :])["kernels"]
        found = [int(kernel["fingerprint"], 16) for kernel in kernels if "DPU Arch" in kernel]
    except (OSError, subprocess.SubprocessError, ValueError, KeyError):
        return None
    return tuple(found) or None


class VitisEngine(Engine):
    def _open(self, bundle: Bundle) -> None:
        xir, vart = vendor_module("xir", _REMEDY), vendor_module("vart", _REMEDY)
        self._graph = xir.Graph.deserialize(compiled_binary(bundle))  # must outlive the runner
        self._cleanup.callback(delattr, self, "_graph")
        subgraph = _only_dpu_subgraph(self._graph)
        fingerprint = subgraph.get_attr("dpu_fingerprint")
        _require_fingerprint(fingerprint)
        self._runner = vart.Runner.create_runner(subgraph, "run")
        self._cleanup.callback(delattr, self, "_runner")
        self._inputs = _buffers(self._runner.get_input_tensors(), input_names(bundle))
        self._declared = {port.name: port for port in declared_outputs(bundle)}
        self._outputs = _buffers(self._runner.get_output_tensors(), {name: name for name in self._declared})
        # A model that is channels-last or takes vectors is fed in its own shape: the bytes lie the same.
        entries = {entry["name"]: entry for entry in bundle.deploy["inputs"]}
        fed = [entries[buffer.port.name] for buffer in self._inputs]
        self._fed = [Port(entry["name"], tuple(entry["shape"]), entry["dtype"]) for entry in fed]
        self.quantize = functools.partial(_quantize, self._inputs[0].scale)
        self.details = {"fingerprint": hex(fingerprint)}

    def _run(self, feeds: Tensors) -> Tensors:
        for buffer, port in zip(self._inputs, self._fed):
            if isinstance(feeds, Quantized):
                integers = checked(feeds, port._replace(dtype=np.int8))
            else:
                integers = _quantize(buffer.scale, checked(feeds, port))
            np.copyto(buffer.array, integers.reshape(buffer.array.shape))
        job = self._runner.execute_async([b.array for b in self._inputs], [b.array for b in self._outputs])
        status = self._runner.wait(job)
        if status:
            raise ToolError(f"The DPU ended its job with status {status}.")
        outputs = {}
        for port, scale, array in self._outputs:
            real = np.multiply(array, np.float32(1 / scale), dtype=np.float32)
            outputs[port.name] = real.reshape(self._declared[port.name].shape)
        return outputs


def _quantize(scale: float, real: np.ndarray) -> np.ndarray:
    """The DPU rounds halves up, and VART would cast without rounding or clipping."""
    steps = np.multiply(real, scale, dtype=np.float32)
    steps += 0.5
    np.floor(steps, out=steps)
    return np.asarray(np.clip(steps, -128, 127, out=steps), np.int8)


def _only_dpu_subgraph(graph: Any) -> Any:
    children = graph.get_root_subgraph().toposort_child_subgraph()
    on_dpu = [child for child in children if child.has_attr("device") and child.get_attr("device") == "DPU"]
    if len(on_dpu) != 1:
        raise ToolError(f"The xmodel has {len(on_dpu)} DPU subgraphs, not one. See the compiler's log.")
    return on_dpu[0]


def _require_fingerprint(fingerprint: int) -> None:
    """VART would abort the process on a mismatch."""
    found = board_fingerprints()
    if found and fingerprint not in found:
        raise InputError(
            f"The bundle is for the DPU {fingerprint:#x}, but this board's is {found[0]:#x}. "
            f'Set `fingerprint = "{found[0]:#x}"` under [target] in edgekit.toml and compile again.'
        )


def _buffers(tensors: List[Any], names: Dict[str, str]) -> List[_Buffer]:
    """One int8 array for each of the runner's tensors, in the runner's order."""
    matches = [_longest_prefix(tensor.name, names) for tensor in tensors]
    if len(tensors) == len(names) == 1:
        matches = list(names)
    if sorted(matches) != sorted(names):
        raise ToolError(
            f"The xmodel's tensors {[tensor.name for tensor in tensors]} do not match "
            f"the bundle's {sorted(names)}. Compile it again."
        )
    return [
        _Buffer(
            Port(names[match], tuple(tensor.dims), np.float32),
            2.0 ** tensor.get_attr("fix_point"),
            np.empty(tuple(tensor.dims), np.int8),
        )
        for tensor, match in zip(tensors, matches)
    ]


def _longest_prefix(name: str, candidates: Iterable[str]) -> str:
    """The compiler appends suffixes such as `_fix` to names."""
    return max((candidate for candidate in candidates if name.startswith(candidate)), key=len, default="")
