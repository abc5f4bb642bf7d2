"""The budget search: lift the most harmful layers, and as few of them as will do."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from edgekit.compress.plan import Plan
from edgekit.compress.quantize.quantizer import Quantizer
from edgekit.compress.quantize.regions import FLOAT

log = logging.getLogger(__name__)

_REFINEMENTS = 2  # each is a whole fit


class Verdict(Protocol):
    @property
    def excess(self) -> float:
        """How far over the budget a plan is: zero or less if it passes."""


@dataclass(frozen=True)
class Trial[V: Verdict]:
    plan: Plan
    verdict: V
    lifted: dict[str, int]  # layer -> bits


def search[V: Verdict](
    quantizer: Quantizer, attempt: Callable[[dict[str, int]], Trial[V]], *, lift: bool = True
) -> Trial[V]:
    """The passing plan with the fewest lifts that was found or, failing that, the one that came closest.

    The order of the lifts comes from calibration data alone; the verdicts only say where to stop.
    """
    best = attempt({})
    if best.verdict.excess <= 0 or not lift:
        return best
    base: dict[str, int] = {}
    for bits in quantizer.ladder:
        damage = quantizer.damage(base, bits)
        ranked, failed = sorted(damage, key=lambda name: -damage[name]), 0
        for count in _counts(np.array([damage[name] for name in ranked])):
            log.info(
                "Over the budget. Lifting %d of %d layers to %s.", count, len(ranked), describe_bits(bits)
            )
            trial = attempt(base | dict.fromkeys(ranked[:count], bits))
            if trial.verdict.excess <= 0:
                for _ in range(_REFINEMENTS):
                    if (middle := (failed + count) // 2) > failed:
                        fewer = attempt(base | dict.fromkeys(ranked[:middle], bits))
                        trial, failed, count = (
                            (fewer, failed, middle) if fewer.verdict.excess <= 0 else (trial, middle, count)
                        )
                return trial
            best, failed = min(best, trial, key=lambda trial: trial.verdict.excess), count
        base |= dict.fromkeys(ranked, bits)
    return best


def describe_bits(bits: int) -> str:
    return "float" if bits == FLOAT else f"{bits} bits"


def _counts(damage: np.ndarray) -> Iterator[int]:
    """Rising numbers of lifts: each at least doubles the last, and leaves at most half its damage."""
    left, count = np.append(np.cumsum(damage[::-1])[::-1], 0), 0
    while count < len(damage):
        count = min(len(damage), max(2 * count, 1, int(np.argmax(left <= left[count] / 2))))
        yield count
