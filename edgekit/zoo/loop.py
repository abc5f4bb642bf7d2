"""The one training loop. A step depends only on the seed and its number, so a resumed run is the same run."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from edgekit import progress
from edgekit.data.threads import ahead
from edgekit.heap import memory_kept
from edgekit.runtime.errors import InputError
from edgekit.zoo.recipe import Lesson

_SAVE_EVERY = 30.0  # seconds
_MAX_GRADIENT = 10.0


@dataclass
class Clock:
    """How far a training has come. It ends with its steps or its minutes, whichever run out first."""

    steps: int | None
    minutes: float | None = None
    step: int = 0
    seconds: float = 0.0
    loss: float | None = None  # a running mean

    def progress(self, step: int | None = None) -> float:
        by_steps = (self.step if step is None else step) / self.steps if self.steps else 0.0
        return min(1.0, max(by_steps, self.seconds / 60 / self.minutes if self.minutes else 0.0))


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(
    recipe: Lesson[Any],
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    clock: Clock,
    seed: int,
    save: Callable[[], None] = lambda: None,
    after_step: Callable[[], None] = lambda: None,
) -> None:
    """Train `network` where it lies until `clock` runs out. `save` is called only between steps."""
    device = next(network.parameters()).device
    autocast = torch.autocast(device.type, torch.bfloat16, recipe.half_precision and _quick_bfloat16(device))
    network.train()
    saved = started = time.monotonic()
    started -= clock.seconds
    with memory_kept(), progress.bar("Training", 1.0) as show:
        for batch in _batches(recipe, clock, seed):
            if clock.progress() >= 1:
                break
            torch.manual_seed(seed << 32 | clock.step)
            with autocast:
                loss = recipe.loss(network, [tensor.to(device) for tensor in batch])
            value = _descend(network, optimiser, loss, recipe.schedule(clock.progress()), clock.step)
            after_step()
            clock.step, clock.seconds = clock.step + 1, time.monotonic() - started
            clock.loss = value if clock.loss is None else 0.98 * clock.loss + 0.02 * value
            show(clock.progress(), f"Step {clock.step}, loss {clock.loss:.3f}")
            if time.monotonic() - saved > _SAVE_EVERY:
                save()
                saved = time.monotonic()
    network.eval()


def _batches(recipe: Lesson[Any], clock: Clock, seed: int) -> Iterator[Sequence[Tensor]]:
    steps = range(clock.step, clock.steps) if clock.steps else count(clock.step)
    return ahead(partial(recipe.batch, np.random.default_rng([seed, i]), clock.progress(i)) for i in steps)


def _descend(
    network: nn.Module, optimiser: torch.optim.Optimizer, loss: Tensor, share: float, step: int
) -> float:
    value = loss.item()
    if not math.isfinite(value):
        raise InputError(f"The loss is {value} at step {step}. Train again with a lower `rate`.")
    for group in optimiser.param_groups:
        group["lr"] = group.setdefault("highest_lr", group["lr"]) * share
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT)
    optimiser.step()
    return value


def _quick_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
