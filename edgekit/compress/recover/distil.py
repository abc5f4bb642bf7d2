"""The training loop: the student learns the teacher's outputs on calibration samples, for a given time."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor

from edgekit.compress.calibrate import channels_of
from edgekit.compress.feeds import Feeds, picture_axes
from edgekit.compress.plan import Plan
from edgekit.compress.quantize.literal import literal_model
from edgekit.compress.recover.augment import augment
from edgekit.compress.recover.network import Network
from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import is_float, is_op, name_of, size_of
from edgekit.graph.session import Session
from edgekit.metrics.fidelity import relative_noise
from edgekit.progress import bar

_RATE = 4e-3  # of a weight's own size, per step
_BATCH_ELEMENTS = 16 * 3 * 224 * 224
_MEMORY = 2**30  # for the samples held
_HINTS = 4


@dataclass(frozen=True)
class Recovery:
    plan: Plan  # the better of before and after
    steps: int
    noise_before: float  # relative, on the samples held aside
    noise_after: float


def distil(plan: Plan, teacher: ir.Model, feeds: Feeds, aside: Feeds, minutes: float) -> Recovery:
    """Train a copy of `plan`, and judge it on `aside`, which nothing that made `plan` may have seen.

    A float plan also matches a few inner values that `teacher` has by the same name.
    """
    deadline, held = time.monotonic() + 60 * minutes, list(aside)
    training = feeds.subset(max(1, _MEMORY // sum(array.nbytes for array in held[0].values())))
    outputs = [name_of(value) for value in plan.model.graph.outputs if is_float(value)]
    hints = [] if plan.grids else _hints(plan.model, teacher)
    device, dtype = _hardware(exact=bool(plan.grids))
    student = Network(plan.copy(), outputs + hints, device, dtype)
    guide = Network(Plan(teacher, "fp32"), outputs + hints, device, dtype).requires_grad_(False)
    shares = [1 / len(outputs)] * len(outputs) + [1 / _HINTS] * len(hints)
    steps = _train(student, guide, shares, _batches(training, device), deadline)
    student.write_back()
    exact = list(map(Session(teacher), held))
    before, after = (
        sum(relative_noise(exact, map(Session(literal_model(each), literal=True), held)))
        for each in (plan, student.plan)
    )
    return Recovery(student.plan if after < before else plan, steps, before, after)


def _train(
    student: Network,
    guide: Network,
    shares: list[float],
    batches: Iterator[dict[str, Tensor]],
    deadline: float,
) -> int:
    optimiser = torch.optim.Adam(student.parameters(), betas=(0.9, 0.99), eps=1e-12, fused=True)
    start, steps = time.monotonic(), 0
    with bar("Distilling", 100) as update:
        while (done := (time.monotonic() - start) / max(deadline - start, 1e-9)) < 1:
            steps += 1
            optimiser.param_groups[0]["lr"] = _RATE * min(1, steps / 30) * (1 + math.cos(math.pi * done)) / 2
            batch = next(batches)
            with torch.no_grad():
                aims = guide(batch)
            errors = map(_relative_error, student(batch), aims)
            loss = torch.stack([share * error for share, error in zip(shares, errors, strict=True)]).sum()
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            if torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0).isfinite():
                optimiser.step()
            update(100 * done, "Distilling")
    return steps


def _relative_error(got: Tensor, aim: Tensor) -> Tensor:
    spread = aim[..., :: max(1, aim.shape[-1] // 8)].float().var()
    return torch.nn.functional.mse_loss(got, aim).float() / (spread + 1e-12)


def _batches(feeds: Feeds, device: torch.device) -> Iterator[dict[str, Tensor]]:
    samples = list(feeds)
    axes, random = picture_axes(samples[0]), torch.Generator().manual_seed(0)
    data = {
        name: torch.from_numpy(np.stack([feed[name] for feed in samples])).to(device) for name in samples[0]
    }
    size = int(np.clip(_BATCH_ELEMENTS // sum(array.size for array in samples[0].values()), 2, 32))
    del samples
    while True:
        chosen = torch.randint(len(feeds), (size,), generator=random)
        batch = {name: tensor[chosen] for name, tensor in data.items()}
        for name, tensor in batch.items() if axes else ():
            channel = 1 if axes == (2, 3) else 3
            pictures = augment(tensor.flatten(0, 1).movedim(channel, 1), random)
            pictures = pictures.contiguous(memory_format=torch.channels_last)
            batch[name] = torch.unflatten(pictures.movedim(1, channel), 0, tensor.shape[:2])
        yield batch


def _hints(student: ir.Model, teacher: ir.Model) -> list[str]:
    """A few feature maps, spread over the depth up to the last: they teach more than outputs alone."""
    known = ir.convenience.create_value_mapping(teacher.graph)
    maps = [
        name_of(value)
        for node in student.graph
        if (as_layer(node) or is_op(node, "Add"))
        and is_float(value := node.outputs[0])
        and not value.is_graph_output()
        and not any(is_op(reader, "Add") for reader in value.consumers())
        and size_of(value) > channels_of(value)
        and value.name in known
        and known[name_of(value)].shape == value.shape
    ]
    return maps[:: -max(1, len(maps) // (_HINTS + 1))][:_HINTS]


def _hardware(*, exact: bool) -> tuple[torch.device, torch.dtype]:
    """bfloat16 where it is fast, unless integer grids need the digits."""
    gpu = torch.cuda.is_available()
    fast = torch.cuda.is_bf16_supported() if gpu else torch.cpu._is_avx512_bf16_supported()
    return torch.device("cuda" if gpu else "cpu"), torch.bfloat16 if fast and not exact else torch.float32
