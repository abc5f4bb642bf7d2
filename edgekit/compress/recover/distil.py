"""The training loop: the student learns the teacher's outputs on calibration samples, for a given time."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor

from edgekit.compress.feeds import Feeds, picture_axes
from edgekit.compress.plan import Plan
from edgekit.compress.quantize.literal import literal_model
from edgekit.compress.recover.augment import augment
from edgekit.compress.recover.network import Network
from edgekit.compress.recover.objective import Objective
from edgekit.compress.recover.optimiser import Optimiser
from edgekit.graph.layers import layers_of
from edgekit.graph.nodes import shape_of, size_of
from edgekit.graph.session import Session
from edgekit.heap import memory_kept
from edgekit.metrics.fidelity import relative_noise
from edgekit.progress import bar

_BATCH_ELEMENTS = 8 * 3 * 224 * 224
_GPU_BYTES_PER_BATCH = 2**31
_MOST_BATCHES = 8  # that a GPU takes in one step
_MEMORY = 2**30  # for the samples held
_POSITIONS_PER_WEIGHT = 50  # of a filter; a layer that has these learns at half the rate
_SLOWEST = 0.05  # a layer that would learn more slowly is left alone
_WARM_UP = 20  # steps
_FULL_RATE_STEPS = 500  # the rate then falls with the root of the steps, or a long run would stray too far
_PASSES_TO_VARY_ALL = 200  # over the samples; variety is needed as they become familiar


@dataclass(frozen=True)
class _Regimen:
    rate: float  # of a weight's own size, per step
    varied: tuple[float, float]  # the least and the greatest share of pictures that are much changed


# A picture says little to a classifier, which needs all the variety that it can get. A map of outputs says
# much, and a small network would only spend itself on pictures that it will never meet.
_FOR_VECTORS, _FOR_MAPS = _Regimen(4e-3, (1, 1)), _Regimen(1e-2, (0, 0.25))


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
    objective = Objective(plan.model, teacher, hinted=not plan.grids)
    device, dtype = _hardware(exact=bool(plan.grids))
    student = Network(plan.copy(), objective.names, device, dtype, _paces(plan.model, len(training)))
    guide = Network(Plan(teacher, "fp32"), objective.names, device, dtype, {})
    regimen = _FOR_MAPS if any(len(shape_of(value)) > 2 for value in teacher.graph.outputs) else _FOR_VECTORS
    optimiser = Optimiser(student.parameters(), dtype, regimen.rate)
    steps = _train(student, guide, objective, optimiser, _batches(training, device, regimen), deadline)
    student.write_back()
    exact = list(map(Session(teacher), held))
    before, after = (
        list(map(Session(literal_model(each), literal=True), held)) for each in (plan, student.plan)
    )
    better = student.plan if objective.miss(exact, after) < objective.miss(exact, before) else plan
    return Recovery(better, steps, sum(relative_noise(exact, before)), sum(relative_noise(exact, after)))


def _train(
    student: Network,
    guide: Network,
    objective: Objective,
    optimiser: Optimiser,
    batches: Iterator[dict[str, Tensor]],
    deadline: float,
) -> int:
    start, steps = time.monotonic(), 0
    with memory_kept(), bar("Distilling", 100) as update:
        while (done := (time.monotonic() - start) / max(deadline - start, 1e-9)) < 1:
            steps += 1
            batch = next(batches)
            student.zero_grad()
            torch.autograd.backward(objective(student(batch), guide(batch)))
            if torch.nn.utils.get_total_norm(
                p.grad for p in student.changes if p.grad is not None
            ).isfinite():
                optimiser.step(min(1, steps / _WARM_UP, (_FULL_RATE_STEPS / steps) ** 0.5) * (1 - done))
            update(100 * done, "Distilling")
    return steps


def _paces(model: ir.Model, samples: int) -> dict[str, float]:
    """A layer learns as fast as its data allows. With few positions a weight, it would learn by heart."""
    paces = {}
    for layer in layers_of(model):
        positions = samples * size_of(layer.output) / layer.out_channels
        paces[layer.name] = positions / (positions + _POSITIONS_PER_WEIGHT * layer.filters[0, 0].size)
    fastest = max(paces.values())
    return {name: pace / fastest for name, pace in paces.items() if pace >= _SLOWEST * fastest}


def _batches(feeds: Feeds, device: torch.device, regimen: _Regimen) -> Iterator[dict[str, Tensor]]:
    samples = list(feeds)
    axes, random = picture_axes(samples[0]), torch.Generator().manual_seed(0)
    data = {
        name: torch.from_numpy(np.stack([feed[name] for feed in samples])).to(device) for name in samples[0]
    }
    size = int(np.clip(_BATCH_ELEMENTS // sum(array.size for array in samples[0].values()), 2, 32))
    if device.type == "cuda":  # a small batch would leave it waiting for Python
        size *= int(np.clip(torch.cuda.mem_get_info(device)[0] // _GPU_BYTES_PER_BATCH, 1, _MOST_BATCHES))
    del samples
    for step in itertools.count():
        share = float(np.clip(step * size / len(feeds) / _PASSES_TO_VARY_ALL, *regimen.varied))
        chosen = torch.randint(len(feeds), (size,), generator=random)
        batch = {name: tensor[chosen].flatten(0, 1) for name, tensor in data.items()}
        for name, tensor in batch.items() if axes else ():
            channel = 1 if axes == (2, 3) else 3
            batch[name] = augment(tensor.movedim(channel, 1), random, share).movedim(1, channel)
        yield batch


def _hardware(*, exact: bool) -> tuple[torch.device, torch.dtype]:
    """bfloat16 on a CPU that has it, unless integer grids need the digits. A GPU is fast enough without."""
    if torch.cuda.is_available():
        return torch.device("cuda"), torch.float32
    fast = torch.cpu._is_avx512_bf16_supported()
    return torch.device("cpu"), torch.bfloat16 if fast and not exact else torch.float32
