"""Metres from a depth model: only if it says that it is metric, or the user states its scale."""

from typing import Optional

import numpy as np

from edgekit.runtime.bundle import Bundle
from edgekit.runtime.errors import InputError

_FORMULAS = {"relative": "depth_scale * output", "inverse": "depth_scale / output"}
_PREFERENCE = np.array([1.5, 1.0])  # for height, since a slow turn changes a width with no jitter


class Scale:
    def __init__(self, bundle: Bundle, stated: Optional[float]) -> None:
        self._kind = bundle.manifest["processing"]["output"].get("depth")
        if self._kind is None:
            raise InputError(
                f"{bundle.folder} does not say what its depth means. Set [output] depth to metric, relative "
                "or inverse, and compile it again."
            )
        if self._kind != "metric" and stated is None:
            raise InputError(
                f"{bundle.folder} gives {self._kind} depth, which is not in metres. State its scale with "
                f"--set depth_scale=N, so that metres = {_FORMULAS[self._kind]}, or use a depth sensor."
            )
        self._scale = stated or 1.0

    def metres(self, output: np.ndarray) -> np.ndarray:
        """As a sensor gives them: 0 is no reading."""
        usable = np.isfinite(output) & (output > 1e-6)
        values = np.where(usable, output, 1)
        metres = self._scale / values if self._kind == "inverse" else self._scale * values
        return np.asarray(metres * usable, np.float32)


def by_expansion(readings: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """One track's readings [k, 5], with a model's distances replaced by those that the box's growth implies.

    A model's scale drifts from frame to frame by more than an obstacle approaches, so it gives only the
    obstacle's size. `whole` [k, 2] says where the frame cut neither the box's width nor its height.
    """
    sides = np.flatnonzero(whole.all(axis=0))
    if not len(sides) or len(readings) < 2:
        return readings
    # The steadier side counts: a stride changes a person's width, and a shadow a car's height.
    jitter = np.diff(np.log(readings[:, 2 + sides]), axis=0).std(axis=0) * _PREFERENCE[sides]
    sizes = readings[:, 2 + sides[jitter.argmin()]]
    return np.column_stack([readings[:, :4], np.median(sizes * readings[:, 4]) / sizes])
