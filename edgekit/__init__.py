"""Prune, quantize, compile and measure vision models for edge boards.

The public functions load on first use, so that this file imports quickly, and on a board.
"""

import importlib
import os
import sys
from typing import Any, List

__version__ = "0.1.0"

# ONNX Runtime reads this when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# OpenCV reads this as it is imported, and then refuses a larger image by its header.
MAX_PIXELS = 170_000_000
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PIXELS))
# NumPy 1.19.5, which pip chooses for Python 3.6, dies on a Jetson with "Illegal instruction" without this.
if sys.version_info[:2] == (3, 6) and os.uname().machine == "aarch64":
    os.environ.setdefault("OPENBLAS_CORETYPE", "ARMV8")

_API = {
    "EdgekitError": "edgekit.runtime.errors",
    "InputError": "edgekit.runtime.errors",
    "ToolError": "edgekit.runtime.errors",
    "bench": "edgekit.lab.benchmark",
    "check": "edgekit.checking",
    "compile": "edgekit.pipeline",
    "doctor": "edgekit.diagnosis",
    "eval": "edgekit.evaluation",
    "init": "edgekit.starter",
    "matrix": "edgekit.sweep",
    "package": "edgekit.release",
    "report": "edgekit.reporting",
    "run": "edgekit.running",
    "targets": "edgekit.target.listing",
    "schema": "edgekit.schemas",
    "verify": "edgekit.release",
}
_PACKAGES = ("assist", "zoo")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module("edgekit." + name)
    if name not in _API:
        raise AttributeError("module 'edgekit' has no attribute {!r}".format(name))
    return getattr(importlib.import_module(_API[name]), name)


def __dir__() -> List[str]:
    return sorted([*_API, *_PACKAGES, "__version__"])
