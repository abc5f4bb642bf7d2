"""The proxy task, as a program for `edgekit.jobs`: decoders trained briefly on cached features."""

import json
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor
from torch.optim import swa_utils

import edgekit
from edgekit.jobs import serve
from edgekit.runtime.errors import InputError, ToolError
from edgekit.runtime.files import write_whole
from edgekit.zoo.fcos.architecture import Architecture
from edgekit.zoo.fcos.decoder import Decoder
from edgekit.zoo.fcos.views import Views
from edgekit.zoo.loop import Clock, best_device, fit
from edgekit.zoo.nas import features
from edgekit.zoo.nas.settings import SearchOptions
from edgekit.zoo.recipe import Lesson

RESULTS = "results.json"
POLYAK_DECAY = 0.9


class Proxy(Lesson[SearchOptions]):
    def __init__(self, options: SearchOptions, views: Views) -> None:
        super().__init__(options)
        self.views = views

    def batch(self, rng: Generator, progress: float) -> Sequence[Tensor]:
        return self.views.take(torch.from_numpy(rng.integers(self.options.views, size=self.options.batch)))

    def loss(self, network: Decoder, batch: Sequence[Tensor]) -> Tensor:
        return Views(*batch).loss(network)

    def schedule(self, progress: float) -> float:
        """The rate stays up: averaging the weights does what lowering it would."""
        return min(1.0, 0.2 + 10 * progress)

    def held_out_loss(self, architecture: Architecture, widths: tuple[int, int], seed: int) -> float | None:
        """The sum of the three losses, with Polyak-averaged weights. None if the training diverged."""
        torch.manual_seed(seed)
        device = best_device()
        decoder: Any = Decoder(
            architecture, features.channels_of(self.views), widths, len(self.options.classes)
        )
        decoder.to(device, memory_format=torch.channels_last)
        polyak = swa_utils.get_ema_multi_avg_fn(POLYAK_DECAY)  # type: ignore[no-untyped-call]
        averaged: Any = swa_utils.AveragedModel(decoder, multi_avg_fn=polyak)
        clock, optimiser = Clock(self.options.steps), self.optimiser(decoder)
        try:
            fit(self, decoder, optimiser, clock, seed, after_step=lambda: averaged.update_parameters(decoder))
        except InputError:
            return None
        parts = features.held_out(self.views, self.options)
        with torch.no_grad():
            sums = [len(part.c3) * part.to(device).loss(averaged.eval()).item() for part in parts]
        loss = sum(sums) / sum(len(part.c3) for part in parts)
        return loss if math.isfinite(loss) else None


def try_candidates(request: dict[str, Any], find: Callable[[str], Path], output: Path) -> None:
    """All candidates see the same batches, so that luck with those does not rank them."""
    if request["edgekit"] != edgekit.__version__:
        raise ToolError(f"This worker has edgekit {edgekit.__version__}. Install {request['edgekit']} on it.")
    proxy = Proxy(SearchOptions(**request["options"]), features.read(find(request["features"])))
    results, counted = [], 0.0  # the first one's time includes the start of the process
    for architecture in request["architectures"]:
        loss = proxy.held_out_loss(Architecture(**architecture), tuple(request["widths"]), request["seed"])
        results.append({"loss": loss, "cpu_seconds": round(time.process_time() - counted, 2)})
        counted = time.process_time()
    write_whole(output / RESULTS, json.dumps(results).encode())


if __name__ == "__main__":
    serve(try_candidates)
