"""Drawing the input patches that a layer multiplies by its weights, with the outputs at the same places."""

import math
from collections.abc import Sequence

import numpy as np

from edgekit.data.threads import each_ahead
from edgekit.graph.layers import Layer
from edgekit.graph.nodes import shape_of, size_of


class Patches:
    """About `count` output positions of a layer, spread at random over the samples."""

    def __init__(self, layer: Layer, samples: int, count: int) -> None:
        self.layer = layer
        area = size_of(layer.output) // layer.out_channels
        each, random = min(area, -(-count // samples)), np.random.default_rng(0)
        self.places = np.sort([random.choice(area, each, replace=False) for _ in range(samples)])

    def outputs(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """[group, patch, output channel], from arrays shaped like the layer's output."""
        drawn = np.concatenate(
            [_table(array)[:, places].T for array, places in zip(arrays, self.places, strict=True)]
        )
        return drawn.reshape(len(drawn), self.layer.groups, -1).swapaxes(0, 1)

    def inputs(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """[group, patch, column], where columns run over the group's channels and then the taps."""
        layer = self.layer
        sources, inside = self._sources()
        taps, samples, each = sources.shape
        drawn = np.empty((layer.in_channels, taps, samples, each), np.float32)

        def draw(index: int) -> None:
            drawn[:, :, index] = _table(arrays[index]).take(sources[:, index], axis=1)

        for _ in each_ahead(draw, range(samples)):
            pass
        if not inside.all():
            drawn *= inside
        return drawn.reshape(layer.groups, -1, samples * each).swapaxes(1, 2)

    def _sources(self) -> tuple[np.ndarray, np.ndarray]:
        """For [tap, sample, place]: the input position read there, and whether it is real or padding."""
        layer = self.layer
        batch, _, *sizes = shape_of(layer.input)
        image, *coordinates = np.unravel_index(self.places, (batch, *shape_of(layer.output)[2:]))
        taps = np.indices(layer.kernel).reshape(len(sizes), math.prod(layer.kernel), 1, 1)
        sources, inside = image[None], np.ones((1, 1, 1), bool)
        for axis, size in enumerate(sizes):
            offset, stride = taps[axis] * layer.dilations[axis] - layer.pads[axis], layer.strides[axis]
            if layer.transposed:
                at, remainder = np.divmod(coordinates[axis] - offset, stride)
                inside = inside & (remainder == 0)
            else:
                at = coordinates[axis] * stride + offset
            inside = inside & (at >= 0) & (at < size)
            sources = sources * size + at.clip(0, size - 1)
        return sources, inside.astype(np.float32)


def _table(array: np.ndarray) -> np.ndarray:
    """[channel, position]."""
    return array.swapaxes(0, 1).reshape(array.shape[1], -1)
