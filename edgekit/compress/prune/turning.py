"""Turning a linear bottleneck to its principal axes, which changes nothing that the model computes.

Where layers read another's output with no activation between, any mixture of its channels may stay. The best
few mixtures keep more than the best few channels.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir
from scipy import linalg

from edgekit.compress.prune.ranking import Reader
from edgekit.graph.layers import layers_of

_FAINTEST = 1e-6  # of the strongest axis; keeps the turn well conditioned


def turn_bottlenecks(model: ir.Model, readers: Mapping[str, Reader]) -> None:
    """In place, the readers' statistics included."""
    mixing = {reader.layer.node: reader for reader in readers.values() if len(reader.precision) == 1}
    for layer in layers_of(model):
        after = layer.output.consumers()
        if layer.groups == 1 and after and all(node in mixing for node in after):
            own = [mixing[node] for node in after]
            if len(set(own[0].units) - {0}) == layer.out_channels:  # each channel is free, and goes alone
                axes = _principal_axes(own)
                layer.assign(np.tensordot(axes, layer.filters[0], 1)[None], axes @ layer.bias)
                for reader in own:
                    reader.turn(axes)


def _principal_axes(readers: Sequence[Reader]) -> np.ndarray:
    """Mixtures that are uncorrelated, and whose effects on the readers are too: a balanced truncation."""
    precision = readers[0].precision[0]
    strengths, sources = linalg.eigh(sum(reader.reach[0] for reader in readers), precision)
    variances = np.sqrt(np.maximum(strengths / max(strengths[-1], 1e-300), _FAINTEST))
    variances *= np.square(sources).sum() / variances.sum()  # as much in all as before
    return np.asarray(np.sqrt(variances)[:, None] * (sources.T @ precision))
