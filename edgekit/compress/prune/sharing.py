"""Sharing a cut between groups: always the step with the least damage for the latency that it saves."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from edgekit.compress.prune.groups import Group
from edgekit.graph.cost import can_be_integer, layer_size
from edgekit.graph.layers import layers_of
from edgekit.target import Precision, Target
from edgekit.target.cost import LayerSize

_OVERSHOOT = 0.01  # of all multiply-adds; a step that goes further past the request is a last resort
_LOOKAHEAD = 4  # steps weighed as one, since padding can make a single step save nothing


def share_cut(
    model: ir.Model,
    groups: Sequence[Group],
    damage: Sequence[np.ndarray],
    fraction: float,
    target: Target,
    precision: Precision,
) -> list[int]:
    """How many units each group loses. `damage[g][n]` is the harm of group g losing n."""
    sizes = _Sizes(model, target, precision)
    wanted, total = fraction * sizes.macs, sizes.macs
    removed = [0] * len(groups)
    choices = [[len(group.units) - width for width in group.widths(target.alignment)[1:]] for group in groups]

    def options(index: int) -> list[tuple[float, int, int, int]]:
        found = []
        for count in [count for count in choices[index] if count > removed[index]][:_LOOKAHEAD]:
            macs, ms = sizes.saving(groups[index], count - removed[index])
            harm = damage[index][count] - damage[index][removed[index]]
            found.append((harm / max(ms, 1e-9), index, count, macs))
        return found

    offers = [options(index) for index in range(len(groups))]
    while wanted > 0 and (steps := [step for offer in offers for step in offer]):
        fitting = [step for step in steps if step[3] <= wanted + _OVERSHOOT * total]
        _, index, count, macs = min(fitting) if fitting else min(steps, key=lambda step: step[3])
        if not fitting and macs > 2 * wanted and any(removed):
            break  # stopping short is nearer to the request
        sizes.shrink(groups[index], count - removed[index])
        removed[index], wanted = count, wanted - macs
        changed = groups[index].readers.keys() | groups[index].writers.keys()
        for other, group in enumerate(groups):
            if not (changed.isdisjoint(group.readers) and changed.isdisjoint(group.writers)):
                offers[other] = options(other)
    return removed


class _Sizes:
    """The layers' dimensions as the cut goes on."""

    def __init__(self, model: ir.Model, target: Target, precision: Precision) -> None:
        layers = layers_of(model)
        self._sizes = {layer.name: layer_size(layer) for layer in layers}
        self._depthwise = {layer.name for layer in layers if layer.depthwise}
        self._rates = {
            layer.name: target.cost.rates(can_be_integer(layer.node, target, precision)) for layer in layers
        }
        self.macs = sum(map(_macs, self._sizes.values()))

    def saving(self, group: Group, units: int) -> tuple[int, float]:
        """Multiply-adds and milliseconds."""
        macs, ms = 0, 0.0
        for name, after in self._smaller(group, units).items():
            macs += _macs(self._sizes[name]) - _macs(after)
            ms += self._rates[name].layer_ms(self._sizes[name]) - self._rates[name].layer_ms(after)
        return macs, ms

    def shrink(self, group: Group, units: int) -> None:
        self._sizes.update(self._smaller(group, units))

    def _smaller(self, group: Group, units: int) -> dict[str, LayerSize]:
        smaller = {}
        for name in {**group.readers, **group.writers}:
            size = self._sizes[name]
            inputs = size.inputs - units * group.readers.get(name, 0)
            outputs = size.outputs - units * group.writers.get(name, 0)
            groups = inputs if name in self._depthwise else size.groups
            smaller[name] = size._replace(inputs=inputs, outputs=outputs, groups=groups)
        return smaller


def _macs(size: LayerSize) -> int:
    taps = size.kernel_height * size.kernel_width
    return size.rows * size.columns * taps * size.inputs // size.groups * size.outputs
