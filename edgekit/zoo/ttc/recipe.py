"""How SimpleTTC is trained, scored and exported."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field, PositiveInt
from torch import Tensor

from edgekit import progress
from edgekit.assist.ttc.readings import HORIZON
from edgekit.data import kitti
from edgekit.data.scenes.walks.encounters import Encounter
from edgekit.data.tracks import Track
from edgekit.runtime.errors import InputError
from edgekit.zoo.recipe import RENDERED, Options, Recipe
from edgekit.zoo.ttc.network import SimpleTTC
from edgekit.zoo.ttc.samples import Samples, compare, detected, varied
from edgekit.zoo.ttc.splits import VALIDATION_ENCOUNTERS

_COPIES = {"rendered": 4, "KITTI": 30}  # varied copies of each track
_RENDERED_SHARE = 0.85  # of a batch, where both are given
_KEPT_FAR = 0.25  # the share of samples beyond the horizon that are trained on: they are many, and easy


class TtcOptions(Options):
    batch: PositiveInt = 1024
    rate: float = Field(default=6e-3, gt=0)
    layers: PositiveInt = 8
    width: PositiveInt = 60
    walks: int = Field(default=800, ge=1, le=VALIDATION_ENCOUNTERS.start)  # rendered to train on
    fitted: bool = True  # false: the last three readings as they are, which is the paper's input


class TtcRecipe(Recipe[TtcOptions]):
    option_type = TtcOptions
    steps = 30_000
    half_precision = False
    input_names = ("frames",)

    def load(self, data: Sequence[str], val: Sequence[str]) -> None:
        held_out = _files(val)
        files = [file for file in _files(data) if file not in held_out]
        if not files and RENDERED not in data:
            raise InputError("Every sequence of --data is in --val too, so none is left to train on.")
        self._val = _tracks(held_out, VALIDATION_ENCOUNTERS[: self.options.walks] if RENDERED in val else ())
        sources = _tracks(files, range(self.options.walks) if RENDERED in data else ())
        self._pools = {name: self._pool(name, tracks) for name, tracks in sources.items()}

    def network(self, pretrained: bool) -> SimpleTTC:
        return SimpleTTC(self.options.layers, self.options.width)

    def batch(self, rng: Generator, progress: float) -> Sequence[Tensor]:
        shares = {"rendered": _RENDERED_SHARE, "KITTI": 1 - _RENDERED_SHARE}
        scale = self.options.batch / sum(shares[name] for name in self._pools)
        drawn = [
            pool[rng.integers(len(pool), size=max(1, round(shares[name] * scale)))]
            for name, pool in self._pools.items()
        ]
        rows = torch.from_numpy(np.concatenate(drawn))
        return rows[:, :-1].reshape(len(rows), -1, 5), rows[:, -1:]

    def loss(self, network: SimpleTTC, batch: Sequence[Tensor]) -> Tensor:
        """The absolute error. Going past an end of the range costs nothing where the truth lies there too."""
        frames, truth = batch
        error = network.unbounded(frames) - truth
        return (error.relu() * (truth < HORIZON) + (-error).relu() * (truth > 0)).mean()

    def score(self, network: SimpleTTC) -> dict[str, Any]:
        def predict(frames: np.ndarray) -> np.ndarray:
            return np.asarray(network(torch.from_numpy(frames)).numpy()[:, 0])

        fitted = self.options.fitted
        return {name: compare(detected(tracks), predict, fitted) for name, tracks in self._val.items()}

    def sample(self) -> Sequence[Tensor]:
        """A person 4 m ahead, 1.5 m/s nearer."""
        return [torch.tensor([[[0.5, 0.5 + 0.3 / d, 0.25 / d, 0.85 / d, d] for d in (4.3, 4.15, 4.0)]])]

    def output_names(self) -> Sequence[str]:
        return ("seconds",)

    def config(self, data: Sequence[str], val: Sequence[str], folder: Path) -> dict[str, Any]:
        """The samples are rendered whatever the data, so that they may be passed on."""
        files = {key: folder / f"{key}.npy" for key in ("calib", "val", "labels")}
        calib, held_out = (detected(_render(seeds[:4])) for seeds in (range(4), VALIDATION_ENCOUNTERS))
        np.save(files["calib"], self._inputs(calib)[::8])
        np.save(files["val"], self._inputs(held_out)[held_out.arriving][::2])
        np.save(files["labels"], held_out.seconds[held_out.arriving][::2, None].astype(np.float32))
        # Readings 0.1 s apart differ by less than float16 resolves.
        return {"task": "regress", "data": files, "compile": {"precision": "fp32"}}

    def _inputs(self, samples: Samples) -> np.ndarray:
        return samples.fitted if self.options.fitted else samples.raw

    def _pool(self, name: str, tracks: list[Track]) -> np.ndarray:
        """Rows of 15 inputs and the target."""
        rng, rows = np.random.default_rng(0), []
        for _ in range(_COPIES[name]):
            samples = Samples.of(varied(tracks, rng, boldly=name == "KITTI"))
            kept = samples.arriving | (rng.random(len(samples.seconds)) < _KEPT_FAR)
            inputs = self._inputs(samples)[kept].reshape(-1, 15)
            rows.append(np.column_stack([inputs, np.minimum(samples.seconds[kept], HORIZON)]))
        pool = np.concatenate(rows).astype(np.float32)
        if not ((pool[:, -1] > 0) & (pool[:, -1] < HORIZON)).any():
            raise InputError(f"No {name} track comes within reach, so they cannot teach when one will.")
        return pool


def _files(places: Sequence[str]) -> list[Path]:
    found = (file for place in places if place != RENDERED for file in kitti.label_files(Path(place)))
    return list(dict.fromkeys(file.resolve() for file in found))


def _tracks(files: Sequence[Path], seeds: Sequence[int]) -> dict[str, list[Track]]:
    real = [track for file in files for track in kitti.read_tracks(file)]
    return {name: tracks for name, tracks in (("rendered", _render(seeds)), ("KITTI", real)) if tracks}


def _render(seeds: Sequence[int]) -> list[Track]:
    return [track for seed in progress.track(seeds, "Rendering walks") for track in Encounter(seed).tracks()]


RECIPE = TtcRecipe
