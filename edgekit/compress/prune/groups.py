"""Channel groups: which channels must be removed together, and which cannot be removed at all."""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edgekit.graph.channels import ChannelMap, is_spatial, rearranges
from edgekit.graph.layers import Layer, as_layer, layers_of
from edgekit.graph.nodes import (
    attribute,
    axes_of,
    describe,
    input_of,
    is_float,
    is_op,
    name_of,
    reads,
    shape_of,
)

ELEMENTWISE = (
    *(
        "Relu",
        "LeakyRelu",
        "PRelu",
        "Clip",
        "Sigmoid",
        "HardSigmoid",
        "Tanh",
        "Elu",
        "Selu",
        "Celu",
        "Gelu",
        "Mish",
    ),
    *("Softplus", "Softsign", "Erf", "Exp", "Log", "Sqrt", "Reciprocal", "Abs", "Neg"),
    *("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Mean"),
)
NORMALISATIONS = ("BatchNormalization", "InstanceNormalization", "GroupNormalization")
_REDUCTIONS = ("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2")


@dataclass(frozen=True)
class Group:
    """Units that pass through the same layers. A unit is a set of channels that stay or go as one."""

    units: np.ndarray
    writers: dict[str, int]  # layer -> its output channels in each unit
    readers: dict[str, int]  # layer -> its input channels in each unit

    def widths(self, alignment: int) -> list[int]:
        """The numbers of units that may stay, widest first."""
        step = alignment // math.gcd(alignment, *self.writers.values())
        return [len(self.units), *range((len(self.units) - 1) // step * step, 0, -step)]


class Groups:
    """Gives each channel of a clean graph the number of its unit; unit 0 holds the pinned ones."""

    def __init__(self, model: ir.Model) -> None:
        self._map, self._pins = ChannelMap(), dict[str, list[np.ndarray]]()
        for node in model.graph:
            if not self._follow(node):
                self._pin(reads(node), describe(node))
            for value in filter(self._map.__contains__, node.outputs):
                self._keep_one_axis(value, node)
        self._pin(list(model.graph.outputs), "the model's outputs")
        classes = self._map.classes()
        self.count = len(classes)
        values = [value for node in model.graph for value in node.outputs if value in self._map]
        self._units = {name_of(value): classes[self._map.ids(value)] for value in values}
        self.groups = self._gather(layers_of(model))

    def units(self, value: ir.Value) -> np.ndarray:
        """Unit numbers that broadcast against a value of the model, or of a clone of it."""
        return np.asarray(self._units.get(name_of(value), np.zeros((1,) * len(shape_of(value)), int)))

    def channel_units(self, value: ir.Value) -> np.ndarray:
        units = self.units(value)
        return np.broadcast_to(units[(0, slice(None)) + (0,) * (units.ndim - 2)], shape_of(value)[1])

    def pinned_by(self) -> list[str]:
        """What pins channels, the weightiest first."""
        return sorted(self._pins, key=lambda cause: -sum(ids.size for ids in self._pins[cause]))

    def _pin(self, values: list[ir.Value], cause: str) -> None:
        if numbered := [value for value in values if value in self._map]:
            self._map.pin(numbered)
            self._pins.setdefault(cause, []).extend(map(self._map.ids, numbered))

    def _follow(self, node: ir.Node) -> bool:
        computed = [value for value in reads(node) if value.const_value is None]
        if node.domain or not all(map(is_float, [*computed, *node.outputs])):
            return False
        if layer := as_layer(node):
            self._follow_layer(layer)
        elif rearranges(node):
            return self._follow_rearranging(node)
        elif is_op(node, *ELEMENTWISE):
            self._follow_elementwise(node.outputs[0], computed)
        elif computed != [node.inputs[0]]:
            return False
        elif is_spatial(node) or is_op(node, *NORMALISATIONS):
            channels = self._map.channels(input_of(node))
            self._map.assign(node.outputs[0], channels)
            if is_op(node, "GroupNormalization"):  # channels that share statistics go as one
                members = channels.reshape(attribute(node, "num_groups"), -1)
                self._map.join(members, members[:, :1])
        else:
            return self._follow_reduction(node)
        return True

    def _follow_layer(self, layer: Layer) -> None:
        channels = self._map.channels(layer.input)
        if layer.depthwise:
            self._map.assign(layer.output, channels.repeat(layer.out_channels // layer.groups))
            return
        for side in (channels, self._map.start(layer.output)):  # every group loses the same places
            places = side.reshape(layer.groups, -1)
            self._map.join(places, places[:1])

    def _follow_rearranging(self, node: ir.Node) -> bool:
        if (
            is_op(node, "Gather")
            and input_of(node, 1).shape is not None
            and len(shape_of(input_of(node, 1))) > 1
        ):
            return False
        if is_op(node, "DepthToSpace", "SpaceToDepth"):
            self._map.channels(input_of(node))
        self._map.rearrange(node)
        return True

    def _follow_elementwise(self, output: ir.Value, computed: list[ir.Value]) -> None:
        """Operands are joined, but for one that is broadcast along the channels, such as a spatial mask."""
        shape = shape_of(output)
        numbered = [value for value in computed if value in self._map]
        if not numbered:
            return
        lead = max((self._map.ids(value) for value in numbered), key=lambda ids: ids.size)
        lead = lead.reshape((1,) * (len(shape) - lead.ndim) + lead.shape)
        for value in computed:
            own = (1,) * (len(shape) - len(shape_of(value))) + shape_of(value)
            if any(length > 1 and size > 1 for length, size in zip(lead.shape, own, strict=True)):
                self._map.join(lead, self._map.ids(value))
            else:
                self._map.pin([value])
        self._map.assign_ids(output, lead)

    def _follow_reduction(self, node: ir.Node) -> bool:
        """A Softmax or reduction passes channels on, unless it works across them."""
        ids = self._map.ids(input_of(node))
        axes = (
            [attribute(node, "axis", -1)]
            if is_op(node, "Softmax")
            else is_op(node, *_REDUCTIONS) and axes_of(node)
        )
        if not axes or any(ids.shape[axis] > 1 for axis in axes):
            return False
        if ids.size == 1:
            self._map.pin([input_of(node)])
        else:
            self._map.assign_ids(
                node.outputs[0], ids if attribute(node, "keepdims", 1) else ids.squeeze(tuple(axes))
            )
        return True

    def _keep_one_axis(self, value: ir.Value, node: ir.Node) -> None:
        """A tensor stays rectangular only if it is cut along one axis, so units span all the others."""
        ids = self._map.ids(value)
        varying = [axis for axis, length in enumerate(ids.shape) if length > 1]
        if is_op(node, "DepthToSpace", "SpaceToDepth"):
            self._map.assign(value, self._map.channels(value))
        elif len(varying) > 1:
            # Of [batch, groups, channels, ...] in a shuffle, the longest; of a Concat of maps, the channels.
            chosen = max(varying, key=lambda axis: len(np.unique(_along(ids, axis))))
            self._map.join(ids, _along(ids, chosen))
            self._map.assign_ids(value, _along(ids, chosen))

    def _gather(self, layers: list[Layer]) -> list[Group]:
        """Units that occur equally often in every value form a group."""
        random, marks = np.random.default_rng(0), np.zeros(self.count, np.uint64)
        for units in self._units.values():
            np.add.at(marks, units.ravel(), random.integers(2**63, dtype=np.uint64))
        live = np.flatnonzero(marks)
        _, first, owner = np.unique(marks[live], return_index=True, return_inverse=True)
        groups = {int(live[start]): Group(live[owner == index], {}, {}) for index, start in enumerate(first)}
        groups.pop(0, None)
        for layer in layers:
            for side, value in (("writers", layer.output), ("readers", layer.input)):
                for unit, count in zip(
                    *np.unique(self.channel_units(value), return_counts=True), strict=True
                ):
                    if unit in groups:
                        getattr(groups[unit], side)[layer.name] = int(count)
        return [groups[unit] for unit in sorted(groups) if len(groups[unit].units) > 1]


def _along(ids: np.ndarray, axis: int) -> np.ndarray:
    return ids[tuple(slice(None) if other == axis else slice(1) for other in range(ids.ndim))]
