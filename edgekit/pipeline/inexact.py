"""What a backend's inexact rewrites cost by themselves."""

from typing import Any

import onnx_ir as ir

from edgekit.backends.protocol import Backend
from edgekit.compress.feeds import Feeds
from edgekit.graph.session import Session
from edgekit.metrics.fidelity import Noise, decibels

_SAMPLES = 8


def inexact_cost(model: ir.Model, backend: Backend, host: frozenset[str], feeds: Feeds) -> dict[str, Any]:
    """The SQNR of the worst output, in float and before any fit."""
    approximated, noise = model.clone(), Noise()
    backend.approximate(approximated, host)
    exact, near = Session(model), Session(approximated)
    for feed in feeds.subset(_SAMPLES):
        noise.add(exact(feed), near(feed))
    return {"origin": "simulated", "sqnr_db": decibels(max(noise.relative()))}
