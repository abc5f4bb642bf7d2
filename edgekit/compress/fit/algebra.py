"""Matrix products on our own threads.

NumPy and SciPy each bring a pool of BLAS threads that spin for a while after every call. Between the many
short calls of a fit they would take the cores from each other and from ONNX Runtime, and double its time.
"""

import itertools

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, which must be there to be limited)
from threadpoolctl import threadpool_limits

from edgekit.data.threads import WORKERS, each_ahead

_WORTH_A_THREAD = 2**25  # multiply-adds


def quiet_blas() -> threadpool_limits:
    """A context in which BLAS stays on the thread that calls it."""
    return threadpool_limits(1, user_api="blas")


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` for [group, rows, inner] and [group, inner, columns]."""
    result = np.empty((*left.shape[:2], right.shape[2]), np.float32)
    parts = _parts(left.shape[1], left.size * right.shape[2])
    if len(parts) == 1:
        return np.matmul(left, right, out=result)

    def fill(rows: slice) -> None:
        np.matmul(left[:, rows], right, out=result[:, rows])

    list(each_ahead(fill, parts))
    return result


def gram(inputs: np.ndarray) -> np.ndarray:
    """XᵀX for [group, rows, columns]."""
    parts = _parts(inputs.shape[1], inputs.size * inputs.shape[2] // 2)
    pieces = [inputs[:, rows] for rows in parts]
    total, *others = each_ahead(_square, pieces) if len(pieces) > 1 else map(_square, pieces)
    for other in others:
        total += other
    return total


def _square(inputs: np.ndarray) -> np.ndarray:
    return np.asarray(inputs.swapaxes(1, 2) @ inputs)


def _parts(rows: int, work: int) -> list[slice]:
    edges = np.linspace(0, rows, 1 + int(np.clip(work // _WORTH_A_THREAD, 1, min(WORKERS, rows)))).astype(int)
    return list(itertools.starmap(slice, itertools.pairwise(edges)))
