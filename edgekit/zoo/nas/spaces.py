"""The two search spaces. In each, a candidate is a row of whole numbers, one for every decision."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgekit.zoo.fcos.architecture import (
    BLOCKS,
    FEATURES,
    HEAD_LAYERS,
    HEAD_OPS,
    MERGES,
    PYRAMID_OPS,
    Architecture,
    Block,
    HeadOp,
    PyramidOp,
)


@dataclass(frozen=True)
class PyramidSpace:
    """For each block: two inputs, two operations and the merge."""

    ops: Sequence[PyramidOp] = PYRAMID_OPS

    @property
    def sizes(self) -> list[int]:
        rest = (len(self.ops), len(self.ops), len(MERGES))
        return [size for maps in range(FEATURES, FEATURES + BLOCKS) for size in (maps, maps, *rest)]

    def build(self, choices: Sequence[int], base: Architecture) -> Architecture:
        rows = zip(*[iter(choices)] * 5, strict=True)
        blocks = tuple(
            Block(inputs=(first, second), ops=(self.ops[on_first], self.ops[on_second]), merge=MERGES[merge])
            for first, second, on_first, on_second, merge in rows
        )
        return base.model_copy(update={"pyramid": blocks})


@dataclass(frozen=True)
class HeadSpace:
    """An operation for each layer, and then the layer from which the levels share weights."""

    ops: Sequence[HeadOp] = HEAD_OPS

    @property
    def sizes(self) -> list[int]:
        return [len(self.ops)] * HEAD_LAYERS + [HEAD_LAYERS + 1]

    def build(self, choices: Sequence[int], base: Architecture) -> Architecture:
        head = tuple(self.ops[choice] for choice in choices[:-1])
        return base.model_copy(update={"head": head, "shared_from": choices[-1]})
