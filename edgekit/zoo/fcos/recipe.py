"""FCOS on the zoo's training loop."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from edgekit.config import Config
from edgekit.graph.signature import Signature, TensorSpec
from edgekit.zoo.fcos.architecture import STRIDES
from edgekit.zoo.fcos.decoder import Level
from edgekit.zoo.fcos.detector import Backbone, Detector, pixel_statistics
from edgekit.zoo.fcos.losses import losses
from edgekit.zoo.fcos.mosaics import PADDING, Mosaics
from edgekit.zoo.fcos.options import FcosOptions
from edgekit.zoo.fcos.photos import Photo, images_of, read_photos, require_apart
from edgekit.zoo.fcos.scoring import score_photos, write_coco
from edgekit.zoo.fcos.views import Views, joined, require_room, seen_by, with_targets
from edgekit.zoo.recipe import Recipe

_BACKBONE_RATE = 0.05  # of the decoder's, which starts from nothing


class Fcos(Recipe[FcosOptions]):
    option_type = FcosOptions
    steps = 20_000

    def load(self, data: Sequence[str], val: Sequence[str]) -> None:
        options, focus = self.options, self.options.focus_id()
        photos = read_photos(list(map(Path, data)), options.classes)
        self._held_out: list[Photo] = read_photos(list(map(Path, val)), options.classes) if val else []
        require_apart(photos, self._held_out)
        self._mosaics = Mosaics(photos, options.size, focus)
        self._kept: dict[int, Views] = {}

    def network(self, pretrained: bool) -> Detector:
        options = self.options
        backbone = Backbone(options.backbone, pretrained).requires_grad_(options.views is None)
        return Detector(backbone, options.built(), options.width, len(options.classes))

    def batch(self, rng: Generator, progress: float) -> Sequence[Tensor]:
        if self.options.views:
            return [torch.from_numpy(rng.integers(self.options.views, size=self.options.batch))]
        return with_targets([self._mosaics.draw(rng) for _ in range(self.options.batch)])

    def loss(self, network: Detector, batch: Sequence[Tensor]) -> Tensor:
        if self.options.views:
            views = joined([self._view(network.backbone, number) for number in batch[0].tolist()])
            return views.to(batch[0].device).loss(network.decoder)
        pixels, classes, distances = batch
        return losses(network.decoder(network.backbone.of_pixels(pixels)), classes, distances).total()

    def optimiser(self, network: Any) -> torch.optim.Optimizer:
        optimiser = super().optimiser(network.decoder)
        if not self.options.views:
            slow = {"lr": self.options.rate * _BACKBONE_RATE, "weight_decay": 0.0}
            optimiser.add_param_group({"params": list(network.backbone.parameters()), **slow})
        return optimiser

    def score(self, network: nn.Module) -> dict[str, Any]:
        if not self._held_out:
            return {}

        def run(feed: dict[str, np.ndarray]) -> list[np.ndarray]:
            return [each.numpy() for each in network(torch.from_numpy(feed[self.input_names[0]]))]

        image = TensorSpec(self.input_names[0], tuple(self.sample()[0].shape), "float32")
        return score_photos(run, self._held_out, Config(**self._processing()), Signature((image,), (), {}))

    def sample(self) -> Sequence[Tensor]:
        return [torch.randn(1, 3, self.options.size, self.options.size)]

    def output_names(self) -> Sequence[str]:
        return [f"p{stride.bit_length() - 1}_{part}" for stride in STRIDES for part in Level._fields]

    def config(self, data: Sequence[str], val: Sequence[str], folder: Path) -> dict[str, Any]:
        places = {"calib": images_of(Path(data[0]))} if Path(data[0]).exists() else {}
        if val and Path(val[0]).exists():
            places |= {"val": images_of(Path(val[0])), "labels": folder / "val.json"}
            photos = read_photos([Path(val[0])], self.options.classes)
            write_coco(photos, self.options.classes, places["val"], places["labels"])
        return self._processing() | {"data": places}

    def _processing(self) -> dict[str, Any]:
        mean, std = pixel_statistics(self.options.backbone)
        return {
            "task": "detect",
            "input": {"color": "rgb", "mean": mean, "std": std, "resize": "letterbox", "pad_value": PADDING},
            "output": {"decoder": "fcos", "distances": "strides", "classes": list(self.options.classes)},
        }

    def _view(self, backbone: Backbone, number: int) -> Views:
        if number not in self._kept:
            view = seen_by(backbone, *self._mosaics.draw(np.random.default_rng(number)))
            if not self._kept:
                require_room(view, self.options.views or 0)
            self._kept[number] = view
        return self._kept[number]


RECIPE = Fcos
