"""NVIDIA TensorRT 8.2 and 10. A plan fits only the TensorRT version and GPU that built it."""

import contextlib
import hashlib
import json
import logging
import os
import platform
from pathlib import Path
from typing import Any, Iterator, List, NamedTuple, Tuple

import numpy as np

from edgekit.runtime import files, machine
from edgekit.runtime.bundle import Bundle, Tensors
from edgekit.runtime.engines import cuda
from edgekit.runtime.engines.base import (
    Engine,
    Port,
    as_declared,
    checked,
    declared_outputs,
)
from edgekit.runtime.errors import ToolError
from edgekit.runtime.trt_build import build_engine, tensorrt

# TensorRT 8.2's own `nptype` fails on a current NumPy.
_TYPES = {"FLOAT": "f4", "HALF": "f2", "INT8": "i1", "INT32": "i4", "INT64": "i8", "BOOL": "?", "UINT8": "u1"}


class _Buffer(NamedTuple):
    port: Port
    host: np.ndarray
    device: int


def built_for() -> str:
    """What a plan built on this machine fits."""
    return f"TensorRT {tensorrt().__version__} on {machine.model(Path('/')) or platform.node()}"


def plan_for(bundle: Bundle) -> bytes:
    """The bundle's plan if it fits this machine. Otherwise one is built here, once, and cached."""
    here = built_for()
    if bundle.manifest["status"] == "compiled" and bundle.deploy.get("built_for") == here:
        return bundle.file(bundle.deploy["binary"]).read_bytes()
    model, options = bundle.deploy["model"], bundle.deploy.get("options", {})
    source = bundle.file(model)
    key = json.dumps([here, bundle.files[model], options], sort_keys=True)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "edgekit/plans"
    cached = cache / hashlib.sha256(key.encode()).hexdigest()
    if cached.is_file():
        return cached.read_bytes()
    logging.getLogger(__name__).warning("Building the engine for %s. This can take minutes, once.", here)
    plan = build_engine(str(source), options)
    with contextlib.suppress(OSError):  # with a read-only or full disk, the next start builds again
        files.write_whole(cached, plan)
        files.keep_newest(cache)
    return plan


class TensorRtEngine(Engine):
    _logger: Any
    _runtime: Any
    _engine: Any
    _context: Any

    def _open(self, bundle: Bundle) -> None:
        trt = tensorrt()
        plan = plan_for(bundle)
        self._stream = cuda.open_stream(self._cleanup)
        with self._stream.current():
            self._load(trt, plan)
            self._allocate(trt)
        self._declared = declared_outputs(bundle)
        found = sorted(buffer.port.name for buffer in self._outputs)
        if found != sorted(port.name for port in self._declared):
            raise ToolError(f"The engine's outputs {found} are not the bundle's. Compile it again.")
        self.details = {"tensorrt": trt.__version__, "cuda_through": self._stream.name}

    def close(self) -> None:
        if self._closed or not hasattr(self, "_stream"):
            super().close()
            return
        with self._stream.current():
            super().close()

    def _load(self, trt: Any, plan: bytes) -> None:
        # TensorRT frees an object with its last reference, and each must outlive the next.
        self._keep("_logger", trt.Logger(trt.Logger.WARNING))
        trt.init_libnvinfer_plugins(self._logger, "")
        self._keep("_runtime", trt.Runtime(self._logger))
        self._keep("_engine", self._runtime.deserialize_cuda_engine(plan))
        self._keep("_context", self._engine.create_execution_context())

    def _keep(self, name: str, created: Any) -> None:
        if created is None:
            raise ToolError(f"TensorRT could not create its {name[1:]}; its log says why.")
        setattr(self, name, created)
        self._cleanup.callback(delattr, self, name)

    def _allocate(self, trt: Any) -> None:
        self._by_name = hasattr(self._engine, "num_io_tensors")
        self._inputs: List[_Buffer] = []
        self._outputs: List[_Buffer] = []
        self._addresses: List[int] = []
        for name, shape, dtype, is_input in self._describe(trt):
            port = Port(name, tuple(shape), _TYPES[dtype.name])
            buffer = _Buffer(port, *self._stream.allocate(port))
            (self._inputs if is_input else self._outputs).append(buffer)
            self._addresses.append(buffer.device)
            if self._by_name:
                self._context.set_tensor_address(name, buffer.device)
        self._cleanup.callback(self._outputs.clear)
        self._cleanup.callback(self._inputs.clear)

    def _describe(self, trt: Any) -> Iterator[Tuple[str, Any, Any, bool]]:
        engine = self._engine
        if self._by_name:
            for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
                is_input = engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
                yield name, engine.get_tensor_shape(name), engine.get_tensor_dtype(name), is_input
        else:
            for i in range(engine.num_bindings):
                shape, dtype = engine.get_binding_shape(i), engine.get_binding_dtype(i)
                yield engine.get_binding_name(i), shape, dtype, engine.binding_is_input(i)

    def _run(self, feeds: Tensors) -> Tensors:
        stream = self._stream
        for buffer in self._inputs:
            np.copyto(buffer.host, checked(feeds, buffer.port))
        with stream.current():
            for buffer in self._inputs:
                stream.upload(buffer.device, buffer.host)
            if self._by_name:
                queued = self._context.execute_async_v3(stream_handle=stream.handle)
            else:
                queued = self._context.execute_async_v2(bindings=self._addresses, stream_handle=stream.handle)
            for buffer in self._outputs:
                stream.download(buffer.host, buffer.device)
            stream.synchronize()
        if not queued:
            raise ToolError("TensorRT could not run the engine; its log says why.")
        results = {buffer.port.name: buffer.host for buffer in self._outputs}
        return {port.name: as_declared(results[port.name], port) for port in self._declared}
