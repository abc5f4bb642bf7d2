"""Results of slow stages, kept under XDG_CACHE_HOME by a hash of everything they depend on."""

import contextlib
import functools
import hashlib
import json
import os
import zipfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import numpy as np

from edgekit.runtime.files import whole_file

MAX_BYTES = 4 * 2**30

Arrays = dict[str, np.ndarray]


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgekit"


def cached(stage: str, key: object, compute: Callable[[], Arrays]) -> Arrays:
    """`compute()`, or what it gave before for the same JSON `key`. A cache that fails only costs time."""
    digest = hashlib.sha256(json.dumps([key, code_digest()], sort_keys=True).encode()).hexdigest()
    path = cache_dir() / "stages" / f"{stage}-{digest[:32]}.npz"
    with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as archive:
        arrays = dict(archive)
        path.touch()
        return arrays
    arrays = compute()
    with contextlib.suppress(OSError):
        with whole_file(path) as file:
            np.savez(file, allow_pickle=False, **arrays)
        _evict(path.parent)
    return arrays


def as_array(content: object) -> np.ndarray:
    """Bytes, or anything that JSON holds, as an array to cache."""
    return np.frombuffer(content if isinstance(content, bytes) else json.dumps(content).encode(), np.uint8)


@functools.cache
def library_versions() -> dict[str, str]:
    import onnx
    import onnxruntime

    return {
        "numpy": np.__version__,
        "onnx": onnx.__version__,
        "onnxruntime": onnxruntime.__version__,
        "scipy": metadata.version("scipy"),
    }


@functools.cache
def code_digest() -> str:
    """edgekit's own source stands for its version, so that a checkout that changes is never stale either."""
    digest = hashlib.sha256(json.dumps(library_versions()).encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _evict(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob("*.npz"), key=lambda path: -path.stat().st_mtime):
        total += path.stat().st_size
        if total > MAX_BYTES:
            path.unlink()
