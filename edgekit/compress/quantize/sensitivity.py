"""How much an error in each channel matters, judged by the weights that read it."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from edgekit.compress.quantize.calibrate import Sketch
from edgekit.compress.quantize.scaling import Scaling
from edgekit.graph.channels import data_inputs
from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import channel_affine, name_of


class Part(NamedTuple):
    value: ir.Value
    sketch: Sketch
    importance: np.ndarray


class Sensitivity:
    """Carries squared weights from the outputs back to each channel, as if errors were independent."""

    def __init__(self, scaling: Scaling) -> None:
        self.scaling = scaling
        self._gain = np.zeros(scaling.count)
        for node in reversed(scaling.model.graph):
            if layer := as_layer(node):
                after = self.importance(layer.output).reshape(layer.groups, 1, -1).astype(np.float32)
                self._add(layer.input, (after @ layer.power).ravel() * self._level(layer.output))
            elif (affine := channel_affine(node)) and scaling.starts_channels(node):
                output = node.outputs[0]
                self._add(affine[0], affine[1] ** 2 * self.importance(output) * self._level(output))

    def importance(self, value: ir.Value) -> np.ndarray:
        """Per channel, with mean 1."""
        gain = self._of(value)
        return gain / gain.mean() if gain.any() else np.ones(len(gain))

    def parts(self, value: ir.Value) -> list[Part]:
        """A value's sketch or, if it only rearranges other values, theirs."""
        if (sketch := self.scaling.sketches.get(name_of(value))) is not None:
            return [Part(value, sketch, self.importance(value))]
        producer = value.producer()
        assert producer is not None
        return [part for source in data_inputs(producer) for part in self.parts(source)]

    def rescale(self, scales: np.ndarray) -> None:
        self._gain /= scales[self.scaling.classes] ** 2

    def _add(self, value: ir.Value, gain: np.ndarray) -> None:
        np.add.at(self._gain, self.scaling.streams(value), gain)

    def _of(self, value: ir.Value) -> np.ndarray:
        streams = self.scaling.streams(value)
        return np.where(streams == 0, 0.0, self._gain[streams])

    def _level(self, value: ir.Value) -> float:
        return float(np.clip(self._of(value).mean(), 1e-100, 1e100)) if self._of(value).any() else 1.0
