"""A navigation aid as a device image's entry point."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgekit.assist.calibration import read_calibration
from edgekit.assist.session import opened
from edgekit.runtime.bundle import Bundle


def describe_aid(
    name: str,
    bundles: Sequence[Bundle],
    settings: Mapping[str, Any] | None,
    roles: Mapping[str, Any] | None,
    calibration: str | Path | None,
    camera: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """The content of aid.json. The aid is started once here, so that a board never refuses its settings."""
    values = read_calibration(Path(calibration) if calibration else None, camera or {})
    with opened(name, bundles, settings, roles, simulate=True) as aid:
        return {
            "aid": name,
            "bundles": [f"bundles/{task}" for task in aid.models],
            "settings": dict(settings or {}),
            "roles": dict(roles or {}),
            "camera": {key: np.asarray(value).tolist() for key, value in values.items()},
        }
