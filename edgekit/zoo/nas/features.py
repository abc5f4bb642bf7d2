"""The backbone's features of the search's views, computed once and kept in one file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from edgekit.progress import track
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import write_whole
from edgekit.zoo import checkpoint
from edgekit.zoo.fcos.detector import Backbone
from edgekit.zoo.fcos.mosaics import Mosaics
from edgekit.zoo.fcos.photos import Photo
from edgekit.zoo.fcos.views import Views, joined, require_room, seen_by
from edgekit.zoo.loop import best_device
from edgekit.zoo.nas.settings import SearchOptions

_ONE_IN = 5  # of the photographs with objects is held out


def split(photos: Sequence[Photo], seed: int) -> tuple[list[Photo], list[Photo]]:
    """The photographs that candidates train on, and those that give their reward."""
    showing = [index for index, photo in enumerate(photos) if not photo.truth.crowd.all()]
    if len(showing) < _ONE_IN:
        raise InputError(
            f"A search needs at least {_ONE_IN} images with boxes, and these have {len(showing)}."
        )
    held = set(np.random.default_rng(seed).permutation(showing)[::_ONE_IN].tolist())
    return [p for i, p in enumerate(photos) if i not in held], [photos[i] for i in sorted(held)]


def open_backbone(name: str, init: Path | None) -> Backbone:
    """With ImageNet's weights, or with those of a run of `zoo train fcos`."""
    stored = checkpoint.read(init) if init else None
    if stored and stored.run.options.get("backbone") != name:
        raise InputError(
            f"{init} is not a run of fcos on {name}. Give --set backbone=NAME as that run had it."
        )
    backbone = Backbone(name, pretrained=stored is None)
    if stored:
        backbone.load_state_dict({key: stored.weights[f"backbone.{key}"] for key in backbone.state_dict()})
    return backbone.to(best_device())


def compute(backbone: Backbone, parts: Sequence[Sequence[Photo]], options: SearchOptions, seed: int) -> Views:
    """The views to train on, and then the held-out ones."""
    random, views = np.random.default_rng(seed), list[Views]()
    for photos, count in zip(parts, (options.views, options.views // 4), strict=True):
        mosaics = Mosaics(photos, options.size, options.focus_id())
        for _ in track(range(count), "Backbone features"):
            views.append(seen_by(backbone, *mosaics.draw(random)))
            require_room(views[0], options.views)
    return joined(views)


def write(views: Views, path: Path) -> None:
    write_whole(path, safetensors.torch.save({k: v.contiguous() for k, v in views._asdict().items()}))


def read(path: Path) -> Views:
    try:
        return Views(**safetensors.torch.load_file(path))
    except safetensors.SafetensorError, TypeError:
        raise InputError(f"{path} is damaged. Remove it, and run the search again.") from None


def channels_of(views: Views) -> list[int]:
    return [each.shape[-1] for each in views[:3]]


def held_out(views: Views, options: SearchOptions) -> list[Views]:
    return [views.take(rows) for rows in torch.split(torch.arange(options.views, len(views.c3)), 32)]
