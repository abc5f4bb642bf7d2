"""A choice of calibration samples that can be read again and again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edgekit.data.samples import Feed, Samples

_MOST_COPIES = 8


@dataclass(frozen=True)
class Feeds:
    samples: Samples
    indices: Sequence[int]  # past the number of samples, they stand for variations of them

    @staticmethod
    def all_of(samples: Samples) -> Feeds:
        return Feeds(samples, range(len(samples)))

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Feed]:
        count = len(self.samples)
        feeds = self.samples.read(index % count for index in self.indices)
        for index, feed in zip(self.indices, feeds, strict=True):
            yield feed if index < count else _varied(feed, index // count, index)

    @property
    def key(self) -> list[object]:
        """What a cache must know of them."""
        return [self.samples.digest, list(self.indices)]

    def subset(self, stop: int, start: int = 0) -> Feeds:
        """Places `start` to `stop` of a fixed shuffle, as folders are often sorted by class."""
        order = np.random.default_rng(0).permutation(len(self)).tolist()
        return Feeds(self.samples, sorted(self.indices[index] for index in order[start:stop]))

    def augmented(self, count: int) -> Feeds:
        """With mirrored and zoomed copies, up to `count` in all, if the model's one input is a picture."""
        if picture_axes(next(iter(self.subset(1)))) is None:
            return self
        rounds = range(min(_MOST_COPIES, max(1, count // len(self))))
        return Feeds(
            self.samples, [index + copy * len(self.samples) for copy in rounds for index in self.indices]
        )


def picture_axes(feed: Feed) -> tuple[int, int] | None:
    """The axes of height and width."""
    array = next(iter(feed.values()))
    if len(feed) > 1 or array.ndim != 4 or array.dtype != np.float32:
        return None
    return (2, 3) if array.shape[1] <= 4 else (1, 2) if array.shape[3] <= 4 else None


def _varied(feed: Feed, copy: int, seed: int) -> Feed:
    axes = picture_axes(feed)
    assert axes is not None
    ((name, array),) = feed.items()
    random = np.random.default_rng(seed)
    share = 1.0 if copy == 1 else random.uniform(0.6, 0.9)
    for axis in axes:
        size = array.shape[axis]
        places = random.uniform(0, (1 - share) * (size - 1)) + share * np.arange(size)
        below = places.astype(int)
        part = np.expand_dims((places - below).astype(np.float32), tuple(range(1, array.ndim - axis)))
        array = array.take(below, axis) * (1 - part) + array.take(below + 1, axis, mode="clip") * part
    return {name: np.ascontiguousarray(np.flip(array, axes[1]) if copy % 2 else array)}
