"""How much an error in each channel matters to the outputs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from edgekit.compress.calibrate import Sketch, channels_of
from edgekit.compress.quantize.regions import GATES
from edgekit.compress.quantize.scaling import Scaling, norm_gain
from edgekit.graph.channels import data_inputs, rearranges
from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import attribute, channel_affine, input_of, is_float, is_op, name_of, reads, shape_of

_SELDOM = 0.01  # the share of errors that pass where calibration saw none


class Part(NamedTuple):
    value: ir.Value
    sketch: Sketch
    gain: np.ndarray


class Sensitivity:
    """Carries squared slopes from the last layers back to each channel, as if errors were independent.

    Sketches, where there are any, tell how often each activation lets an error through.
    """

    def __init__(self, scaling: Scaling) -> None:
        self.scaling = scaling
        self._gain: dict[ir.Value, np.ndarray] = {}
        for node in reversed(scaling.model.graph):
            if (layer := as_layer(node)) and layer.output not in self._gain:
                sketch = self._sketch(layer.input)
                spread = np.ones(layer.in_channels) if sketch is None else sketch.variance
                signal = (layer.power @ spread.reshape(layer.groups, -1, 1)).sum()
                self._gain[layer.output] = np.full(layer.out_channels, 1 / (signal or 1))
            if any(value in self._gain for value in node.outputs):
                for value, gain in self._back(node):
                    self._gain[value] = self._gain.get(value, 0) + gain

    def gain(self, value: ir.Value) -> np.ndarray:
        """Per channel: the relative noise at the outputs that comes of a noise of 1 there."""
        return self._gain.get(value, np.zeros(channels_of(value)))

    def importance(self, value: ir.Value) -> np.ndarray:
        """The same, with mean 1."""
        gain = self.gain(value)
        return gain / gain.mean() if gain.any() else np.ones(len(gain))

    def parts(self, value: ir.Value) -> list[Part]:
        """A value's sketch or, if it only rearranges other values, theirs."""
        if (sketch := self._sketch(value)) is not None:
            return [Part(value, sketch, self.gain(value))]
        producer = value.producer()
        assert producer is not None
        return [part for source in data_inputs(producer) for part in self.parts(source)]

    def weighed(self, values: list[ir.Value]) -> list[tuple[Sketch, np.ndarray]]:
        """The sketches of values that share a grid, each with the importance of its channels among all."""
        parts = [part for value in values for part in self.parts(value)]
        level = np.concatenate([part.gain for part in parts]).mean()
        return [(part.sketch, part.gain / level if level else np.ones(len(part.gain))) for part in parts]

    def rescale(self, scales: np.ndarray) -> None:
        for value, gain in self._gain.items():
            self._gain[value] = gain / scales[self.scaling.ids(value)] ** 2

    def _sketch(self, value: ir.Value) -> Sketch | None:
        return self.scaling.sketches.get(name_of(value))

    def _back(self, node: ir.Node) -> Iterator[tuple[ir.Value, np.ndarray]]:
        after = self.gain(node.outputs[0])
        if layer := as_layer(node):
            yield layer.input, (after.reshape(layer.groups, 1, -1) @ layer.power).ravel()
        elif affine := channel_affine(node):
            yield affine[0], after * affine[1] ** 2
        elif rearranges(node):
            yield from self._back_through_moves(node)
        else:
            for value in filter(is_float, reads(node)):
                gain = after * self._slope(node, value)
                same = len(gain) == channels_of(value)
                yield value, gain if same else np.full(channels_of(value), gain.sum() / channels_of(value))

    def _back_through_moves(self, node: ir.Node) -> Iterator[tuple[ir.Value, np.ndarray]]:
        sources, results = data_inputs(node), list(node.outputs)
        gains, widths = np.concatenate(list(map(self.gain, results))), list(map(channels_of, sources))
        if is_op(node, "Concat") and sum(widths) == len(gains):
            yield from zip(sources, np.split(gains, np.cumsum(widths)[:-1]), strict=True)
            return
        total = np.bincount(
            np.concatenate(list(map(self.scaling.streams, results))), gains, self.scaling.count
        )
        for value, width in zip(sources, widths, strict=True):
            found = total[self.scaling.streams(value)]
            yield value, found if found.any() and not total[0] else np.full(width, gains.sum() / sum(widths))

    def _slope(self, node: ir.Node, value: ir.Value) -> np.ndarray | float:
        """The mean square of a node's slope by one input, per channel of its output."""
        if is_op(node, "Relu", "Clip", "LeakyRelu", "PRelu") and (sketch := self._sketch(node.outputs[0])):
            return np.asarray(np.mean(sketch.rows > 0, axis=0) + _SELDOM)
        if is_op(node, *GATES):
            if (gate := self._gate(node.outputs[0])) is None:
                return 1 / 36
            if node.op_type == "Sigmoid":
                return np.asarray(np.square(gate * (1 - gate)).mean(axis=0))
            between = np.mean((gate > 1e-3) & (gate < 0.999), axis=0)
            return np.asarray((between + _SELDOM) * attribute(node, "alpha", 0.2) ** 2)
        if (gain := norm_gain(node)) is not None:
            sketch, power = self._sketch(value), np.square(gain, dtype=np.float64)
            spread = power.mean() if sketch is None else np.median(sketch.rows.var(axis=1))
            return np.asarray(power / (spread + 1e-12))
        if is_op(node, "Mul") and all(map(is_float, node.inputs)):
            return self._factor(value, input_of(node, 1 - node.inputs.index(value)), node.outputs[0])
        return 1.0

    def _factor(self, value: ir.Value, other: ir.Value, product: ir.Value) -> np.ndarray | float:
        """The mean square of what `value` is multiplied by."""
        rows, sketch = self._gate(other), self._sketch(other)
        rows = sketch.rows if rows is None and sketch else rows
        if rows is None or len(shape_of(other)) != len(shape_of(product)):
            return 1.0
        power, gate = np.square(rows, dtype=np.float64), self._gate(value)
        if gate is None or gate.shape != rows.shape:
            return np.asarray(power.mean(axis=0) + 1e-3 * power.mean())
        # Rows of one shape come from the same places, and a gate only errs where it is neither shut nor open.
        return np.asarray(np.average(power, axis=0, weights=gate * (1 - gate) + 1e-6))

    def _gate(self, value: ir.Value) -> np.ndarray | None:
        """Rows of a gate's output, which calibration does not look at."""
        node = value.producer()
        if not is_op(node, *GATES) or (sketch := self._sketch(input_of(node))) is None:
            return None
        if node.op_type == "Sigmoid":
            return np.asarray(0.5 + np.tanh(sketch.rows / 2) / 2)
        return np.asarray(
            np.clip(sketch.rows * attribute(node, "alpha", 0.2) + attribute(node, "beta", 0.5), 0, 1)
        )
