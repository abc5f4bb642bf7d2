"""Scaling whole tensors so that they fill grids whose steps are powers of two.

Left as they fall, such grids are half a bit too coarse on average.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgekit.compress.quantize.noise import Term

_FACTORS = 2 ** -(np.arange(16) / 16)  # none over 1, which could push a channel past a Clip's bound
_SWEEPS = 4


class Need(NamedTuple):
    """A grid, and the step that it would have if any were allowed."""

    term: Term
    step: float


def aligning_scales(needs: Sequence[Need], count: int) -> np.ndarray:
    """One factor for each family of channels that share a grid. Number 0's family stays as it is."""
    family = _families(needs, count)
    needs = [need for need in needs if need.step > 0 and need.term.noise > 0]
    up, down = (family[[getattr(need.term, side)[0] for need in needs]] for side in ("up", "down"))
    noise, step = np.array([need.term.noise for need in needs]), np.array([need.step for need in needs])
    factors = np.ones(count)
    for _ in range(_SWEEPS):
        for own in np.setdiff1d(up, family[0]):
            met = (up == own) | (down == own)
            above, below = (
                np.where(side[met] == own, _FACTORS[:, None], factors[side[met]]) for side in (up, down)
            )
            waste = -np.log2(step[met] * above / below) % 1
            factors[own] = _FACTORS[np.argmin(4**waste @ noise[met])]
    return np.asarray(factors[family])


def _families(needs: Sequence[Need], count: int) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph  # slow to import, and only needed here

    sides = [ids for need in needs for ids in (need.term.up, need.term.down)]
    firsts = np.concatenate([np.full_like(ids, ids[0]) for ids in sides])
    links = coo_array((np.ones(len(firsts)), (firsts, np.concatenate(sides))), shape=(count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])
