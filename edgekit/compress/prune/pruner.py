"""Narrowing a float graph: rank the units, measure each group's damage, share the cut, repair."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx_ir as ir

from edgekit.compress.calibrate import calibrate
from edgekit.compress.feeds import Feeds
from edgekit.compress.prune.cut import cut
from edgekit.compress.prune.groups import Groups
from edgekit.compress.prune.probe import output_noises
from edgekit.compress.prune.ranking import Ranking, Reader, rank
from edgekit.compress.prune.repair import narrowed_teacher, repair
from edgekit.compress.prune.sharing import share_cut
from edgekit.compress.prune.turning import turn_bottlenecks
from edgekit.compress.quantize.regions import GATES
from edgekit.compress.quantize.scaling import Scaling
from edgekit.compress.quantize.sensitivity import Sensitivity
from edgekit.data.samples import some
from edgekit.data.threads import each_ahead
from edgekit.graph.layers import layers_of
from edgekit.graph.nodes import input_of, is_float, is_op, name_of
from edgekit.target import Precision, Target

_ROWS = 4096  # positions from which a layer's channel covariance is taken
_PROBE_SAMPLES = 16  # kept out of the covariances: channels that are rare in those must not look useless
_PROBE_SHARE = 0.2  # of a group, removed alone to measure its damage


@dataclass(frozen=True)
class Pruned:
    model: ir.Model
    teacher: ir.Model  # the uncut model, with the cut one's channels under the same names
    removed: float  # the share of the multiply-adds


class Pruner:
    """Studies a model once, then cuts it by any fraction."""

    def __init__(self, model: ir.Model, feeds: Feeds, target: Target, precision: Precision) -> None:
        self.model, self.feeds, self.target, self.precision = model.clone(), feeds, target, precision
        self.groups = Groups(model)
        self.free = [group for group in self.groups.groups if len(group.widths(target.alignment)) > 1]

    def prune(self, fraction: float) -> Pruned:
        rankings, damage = self._study
        counts = share_cut(self.model, self.free, damage, fraction, self.target, self.precision)
        keep = np.ones(self.groups.count, bool)
        for ranking, count in zip(rankings, counts, strict=True):
            keep[ranking.order[:count]] = False
        model, mended = self._without(keep)
        cut(model, self.groups, keep)
        teacher = narrowed_teacher(self.model, self.groups, keep)
        repair(model, teacher, self.feeds, mended)
        before, after = (sum(layer.macs for layer in layers_of(each)) for each in (self.model, model))
        return Pruned(model, teacher, 1 - after / before)

    def limits(self) -> str:
        """What stands in the way of a deeper cut."""
        alignment = f"widths that must stay multiples of {self.target.alignment}"
        return f"{alignment}, and by {some(self.groups.pinned_by(), 4)}"

    @cached_property
    def _readers(self) -> dict[str, Reader]:
        names = {name for group in self.free for name in group.readers}
        layers = [layer for layer in layers_of(self.model) if layer.name in names and not layer.depthwise]
        watched = [*(layer.input for layer in layers), *_telling_slopes(self.model)]
        inputs = list(dict.fromkeys(map(name_of, watched)))
        feeds = self.feeds.subset(len(self.feeds), start=min(_PROBE_SAMPLES, len(self.feeds) // 4))
        sketches = dict(zip(inputs, calibrate(self.model, inputs, feeds, rows=_ROWS), strict=True))
        sensitivity = Sensitivity(Scaling(self.model, sketches))
        return {
            layer.name: Reader(
                layer,
                self.groups.channel_units(layer.input),
                sketches[name_of(layer.input)].rows,
                sensitivity.importance(layer.output),
            )
            for layer in layers
        }

    @cached_property
    def _study(self) -> tuple[list[Ranking], list[np.ndarray]]:
        """Each group's ranking, and its error curve scaled to the noise that it causes at the outputs."""
        turn_bottlenecks(self.model, self._readers)
        readers = [
            [self._readers[name] for name in group.readers if name in self._readers] for group in self.free
        ]
        rankings = list(each_ahead(lambda pair: rank(*pair), zip(self.free, readers, strict=True)))
        counts = [max(1, round(_PROBE_SHARE * len(group.units))) for group in self.free]

        def trial(index: int) -> ir.Model:
            return self._without(
                ~np.isin(np.arange(self.groups.count), rankings[index].order[: counts[index]])
            )[0]

        starts = [{reader.layer.name for reader in own} for own in readers]
        noises = output_noises(self.model, starts, trial, self.feeds.subset(_PROBE_SAMPLES))
        # The floor keeps dead channels, whose removal costs nothing, from making the rest look free.
        return rankings, [
            ranking.error * (noise + 1e-4) / (ranking.error[count] + 1e-4)
            for ranking, count, noise in zip(rankings, counts, noises, strict=True)
        ]

    def _without(self, keep: np.ndarray) -> tuple[ir.Model, set[str]]:
        """A copy in which no layer listens to the units that go, and the names of the layers changed."""
        model, changed = self.model.clone(), set()
        for layer in layers_of(model):
            if (reader := self._readers.get(layer.name)) is not None and not keep[reader.units].all():
                layer.assign(*reader.without(~keep[reader.units]))
                changed.add(layer.name)
        return model, changed


def _telling_slopes(model: ir.Model) -> list[ir.Value]:
    """The values that show how often an activation lets an error through: a shut one needs no accuracy."""
    values = [node.outputs[0] for node in model.graph if is_op(node, "Relu", "Clip", "LeakyRelu")]
    values += [input_of(node) for node in model.graph if is_op(node, *GATES)]
    return list(filter(is_float, values))
