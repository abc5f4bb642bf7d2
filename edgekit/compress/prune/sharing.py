"""Sharing a cut between groups: always the step with the least damage for the latency that it saves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from edgekit.compress.prune.groups import Group
from edgekit.graph.cost import can_be_integer, layer_size
from edgekit.graph.layers import layers_of
from edgekit.target import Precision, Target
from edgekit.target.cost import LayerSize

_OVERSHOOT = 0.02  # of all multiply-adds; going this far past the request is better than stopping short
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
    cut = _Cut(_Sizes(model, target, precision), groups, damage, target.alignment)
    wanted = fraction * cut.total
    short = cut.deepen(wanted)
    cut.give_back(wanted)
    # Where the steps are coarse, stopping before the last one may be nearer to the request.
    nearer = any(short.removed) and wanted - short.macs < cut.macs - wanted - _OVERSHOOT * cut.total
    return short.removed if nearer else cut.removed


class _Stage(NamedTuple):
    removed: list[int]
    macs: int


class _Cut:
    def __init__(
        self, sizes: _Sizes, groups: Sequence[Group], damage: Sequence[np.ndarray], alignment: int
    ) -> None:
        self._sizes, self._groups, self._damage = sizes, groups, damage
        self._choices = [[len(group.units) - width for width in group.widths(alignment)] for group in groups]
        self.total, self.macs, self.removed = sizes.macs, 0, [0] * len(groups)

    def deepen(self, wanted: float) -> _Stage:
        """Cut until `wanted` multiply-adds are gone. Returns where the last step began."""
        offers = [self._offers(index) for index in range(len(self._groups))]
        before = _Stage(self.removed.copy(), self.macs)
        while self.macs < wanted and (steps := [step for offer in offers for step in offer]):
            before = _Stage(self.removed.copy(), self.macs)
            _, index, count = min(steps)
            self._move(index, count)
            changed = self._groups[index].readers.keys() | self._groups[index].writers.keys()
            for other, group in enumerate(self._groups):
                if not (changed.isdisjoint(group.readers) and changed.isdisjoint(group.writers)):
                    offers[other] = self._offers(other)
        return before

    def give_back(self, wanted: float) -> None:
        """Undo the most harmful steps that a large last one has made needless."""
        while steps := [
            (self._harm(index, count), index, count)
            for index, choices in enumerate(self._choices)
            for count in choices
            if count < self.removed[index] and self.macs + self._saving(index, count)[0] >= wanted
        ]:
            self._move(*min(steps)[1:])

    def _offers(self, index: int) -> list[tuple[float, int, int]]:
        counts = [count for count in self._choices[index] if count > self.removed[index]][:_LOOKAHEAD]
        return [(self._harm(index, n) / max(self._saving(index, n)[1], 1e-9), index, n) for n in counts]

    def _harm(self, index: int, count: int) -> float:
        return float(self._damage[index][count] - self._damage[index][self.removed[index]])

    def _saving(self, index: int, count: int) -> tuple[int, float]:
        return self._sizes.saving(self._groups[index], count - self.removed[index])

    def _move(self, index: int, count: int) -> None:
        self.macs += self._saving(index, count)[0]
        self._sizes.shrink(self._groups[index], count - self.removed[index])
        self.removed[index] = count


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
