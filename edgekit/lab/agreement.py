"""Whether a board computes what the simulation did, on the one sample that the bundle carries."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgekit.lab.figures import Figures
from edgekit.runtime.bundle import Bundle, Tensors


class Limits(NamedTuple):
    error: float  # 1 is an output that says nothing
    changed_ids: float


_FLOAT = Limits(0.1, 0.05)
# One rounding that falls the other way grows through a quantized network: to 0.24 in small detectors.
_QUANTIZED = Limits(0.5, 0.2)


def compare(bundle: Bundle, board: Tensors) -> Figures:
    """`board` holds the board's outputs for the probe's inputs."""
    limits = _FLOAT if bundle.manifest["settings"]["precision"] in ("fp32", "fp16") else _QUANTIZED
    errors = {
        name: _error(expected, board[name], limits) for name, expected in bundle.probe("output").items()
    }
    faults = [f"'{name}' {fault}" for name, (_, fault) in errors.items() if fault]
    worst = max(error for error, _ in errors.values())
    detail = "; ".join(faults) or f"the outputs differ from the simulation's by {worst:.2%}"
    return {"passed": not faults, "error": worst, "detail": detail}


def _error(expected: np.ndarray, actual: np.ndarray, limits: Limits) -> tuple[float, str]:
    if expected.size != actual.size:
        return 1.0, f"has the shape {list(actual.shape)}, not {list(expected.shape)}"
    actual = actual.reshape(expected.shape)
    if not expected.size:
        return 0.0, ""
    if expected.dtype.kind != "f":
        return _id_error(expected, actual, limits)
    finite = np.isfinite(expected)
    if not np.isfinite(actual[finite]).all():
        return 1.0, "holds NaN or infinity"
    error = max(_relative(expected[part & finite], actual[part & finite]) for part in _parts(expected))
    return error, f"differs by {error:.0%} (limit {limits.error:.0%})" if error > limits.error else ""


def _id_error(expected: np.ndarray, actual: np.ndarray, limits: Limits) -> tuple[float, str]:
    changed = float(np.mean(expected != actual))
    if np.ptp(actual.astype(np.int64)) == 0 and changed > 0.01:  # most of a class map can be background
        return changed, "holds one value only"
    fault = f"differs in {changed:.0%} of its ids (limit {limits.changed_ids:.0%})"
    return changed, fault if changed > limits.changed_ids else ""


def _parts(expected: np.ndarray) -> Iterator[np.ndarray]:
    """The whole, and a detector's scores alone: beside pixel coordinates, lost scores would go unseen."""
    yield np.ones(expected.shape, bool)
    if expected.ndim == 3:
        in_unit_range = (expected >= 0) & (expected <= 1)
        per_anchor = 1 if expected.shape[1] > expected.shape[2] else 2
        scores = np.broadcast_to(in_unit_range.all(axis=per_anchor, keepdims=True), expected.shape)
        if scores.any() and expected[scores].max() > 0.1:
            yield scores


def _relative(expected: np.ndarray, actual: np.ndarray) -> float:
    """Against how much the tensor varies, so that a constant output is wrong whatever its level."""
    expected = expected.astype(np.float64)
    scale = max(np.linalg.norm(expected - expected.mean()), 0.1 * np.linalg.norm(expected), 1e-6)
    return float(np.linalg.norm(expected - actual) / scale)
