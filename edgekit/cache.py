"""Results of slow stages, kept under XDG_CACHE_HOME by a hash of everything they depend on."""

import os
from pathlib import Path


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgekit"
