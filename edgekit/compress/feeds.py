"""A choice of calibration samples that can be read again and again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edgekit.data.samples import Feed, Samples


@dataclass(frozen=True)
class Feeds:
    samples: Samples
    indices: Sequence[int]

    @staticmethod
    def all_of(samples: Samples) -> "Feeds":
        return Feeds(samples, range(len(samples)))

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Feed]:
        return self.samples.read(self.indices)

    @property
    def key(self) -> list[object]:
        """What a cache must know of them."""
        return [self.samples.digest, list(self.indices)]

    def subset(self, stop: int, start: int = 0) -> "Feeds":
        """Places `start` to `stop` of a fixed shuffle, as folders are often sorted by class."""
        order = np.random.default_rng(0).permutation(len(self))
        return Feeds(self.samples, sorted(self.indices[index] for index in order[start:stop]))
