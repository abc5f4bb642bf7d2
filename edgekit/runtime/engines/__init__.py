"""One interface over ONNX Runtime, TensorRT, pyACL and VART. Only the one that is used gets imported."""

import importlib

from edgekit.runtime.bundle import Bundle
from edgekit.runtime.engines.base import Engine
from edgekit.runtime.engines.onnx import OnnxEngine
from edgekit.runtime.errors import InputError

_VENDORS = {"tensorrt": "TensorRtEngine", "ascend": "AscendEngine", "vitis": "VitisEngine"}


def open_engine(bundle: Bundle, threads: int = 0) -> Engine:
    """Load the bundle's deployed model. `threads` limits ONNX Runtime; 0 leaves the choice to it."""
    backend = bundle.target["backend"]
    if backend == "onnxruntime":
        return OnnxEngine(bundle, bundle.deploy["binary"], threads)
    if backend not in _VENDORS:
        raise InputError(f"{bundle.folder} needs the unknown backend {backend!r}. Compile it again.")
    engine: Engine = getattr(importlib.import_module(f"{__name__}.{backend}"), _VENDORS[backend])(bundle)
    return engine
