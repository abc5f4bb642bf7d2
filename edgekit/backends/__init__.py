"""One package per vendor, each with a `BACKEND` that follows `protocol.Backend`."""

import importlib

from edgekit.backends.protocol import Backend
from edgekit.target import Target


def backend_for(target: Target) -> Backend:
    backend: Backend = importlib.import_module(f"edgekit.backends.{target.backend}").BACKEND(target)
    return backend
