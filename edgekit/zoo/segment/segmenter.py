"""What training any segmenter takes."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field, PositiveFloat, field_validator
from torch import Tensor, nn
from torch.nn import functional

from edgekit.config import Config, Data, Input, Level
from edgekit.data.maps import IGNORED
from edgekit.data.processing import describe_image
from edgekit.data.samples import some
from edgekit.data.scenes import CLASSES
from edgekit.example import TEST_SEEDS, TRAINING_SEEDS, write_images
from edgekit.graph.signature import Signature, TensorSpec
from edgekit.metrics.tasks import overlap_scores
from edgekit.runtime.class_map import argmax_planes
from edgekit.runtime.errors import InputError
from edgekit.zoo.recipe import RENDERED, Recipe
from edgekit.zoo.segment import sets
from edgekit.zoo.segment.augment import Augmentation, view
from edgekit.zoo.segment.sets import Picture, Pictures, PictureSet, Place

MEAN, STD = 127.5, 64.0
_MEMORY = 2 << 30  # bytes of decoded pictures
_SURVEYED = 200  # pictures that class shares and final statistics come from


class SegmenterOptions(Augmentation):
    batch: int = Field(default=12, ge=2)
    size: tuple[int, int] = (240, 320)  # height, width
    classes: list[str] | None = Field(default=None, min_length=2)
    ignore: list[int] = []
    palette: list[tuple[Level, Level, Level]] | None = None
    shares: list[PositiveFloat] | None = None  # of the samples, for each --data in turn
    balance: float = Field(default=1.02, gt=1)  # c in the class weight 1 / ln(c + share)
    small_start: float = Field(default=0.0, ge=0, le=1)  # the share of training at half the size

    @field_validator("size")
    @classmethod
    def _halves_evenly(cls, size: tuple[int, int]) -> tuple[int, int]:
        if min(size) < 32 or size[0] % 16 or size[1] % 16:
            raise ValueError("should be [height, width], each a multiple of 16 and at least 32")
        return size


class Network(nn.Module):
    classify: nn.Conv2d

    @abstractmethod
    def coarse(self, image: Tensor) -> Tensor:
        """Class scores before the last enlargement, which would cost training more than it teaches."""


class Segmenter[OptionsT: SegmenterOptions](Recipe[OptionsT]):
    label_stride: ClassVar[int] = 2
    _training: list[Pictures]
    _held_out: list[PictureSet]

    def load(self, data: Sequence[str], val: Sequence[str]) -> None:
        if self.options.shares is not None and len(self.options.shares) != len(data):
            raise InputError(f"`shares` needs one number for each of the {len(data)} --data.")
        training = [self._open(text, sets.TRAINING_SPLITS, TRAINING_SEEDS) for text in data]
        classes = self.options.classes or sets.common_classes(training)
        self.options = self.options.model_copy(update={"classes": classes})
        self._held_out = [self._open(t, sets.HELD_OUT_SPLITS, TEST_SEEDS) for t in _held_out(data, val)]
        _require_apart(training, self._held_out)
        for each in self._held_out:
            each.id_table(classes)
        height, width = (round(length * max(1, *self.options.zoom)) for length in self.options.size)
        self._training = [Pictures(each, classes, (height, width), _MEMORY // len(data)) for each in training]

    @property
    def classes(self) -> list[str]:
        assert self.options.classes is not None
        return self.options.classes

    def batch(self, rng: Generator, progress: float) -> Sequence[Tensor]:
        height, width = self.options.size
        size = (
            (height // 32 * 16, width // 32 * 16) if progress < self.options.small_start else (height, width)
        )
        views = []
        for choice in rng.choice(len(self._training), self.options.batch, p=self._shares):
            pictures = self._training[choice]
            picture = pictures[int(rng.integers(len(pictures)))]
            views.append(view(picture, size, self.label_stride, self.options, rng))
        images, labels = zip(*views, strict=True)
        return _as_input(images), torch.from_numpy(np.stack(labels)).long(), self._class_weights

    def loss(self, network: Network, batch: Sequence[Tensor]) -> Tensor:
        images, labels, weights = batch
        scores = network.coarse(images).float().contiguous()
        scores = functional.interpolate(scores, labels.shape[1:], mode="bilinear")
        total = functional.cross_entropy(scores, labels, weights, ignore_index=IGNORED, reduction="sum")
        return total / weights[labels[labels >= 0]].sum().clamp(min=1)

    def settle(self, network: Network) -> None:
        """Undo what only training needed: statistics of distorted views, and the pull of class weights."""
        _measure_statistics(network, (images for images, _ in self._plain_batches()))
        pairs = [(network.coarse(images), masks) for images, masks in self._plain_batches()]
        scores = torch.cat([scores for scores, _ in pairs]).numpy()
        masks = [_sized(mask, scores.shape[2:], cv2.INTER_NEAREST_EXACT) for _, ms in pairs for mask in ms]
        pull = self._class_weights.log().numpy()

        def mean_iou(share: float) -> float:
            predictions = (argmax_planes(planes - share * pull[:, None, None]) for planes in scores)
            return overlap_scores(zip(predictions, masks, strict=True), {}).value

        assert network.classify.bias is not None
        network.classify.bias -= torch.from_numpy(pull * max((0.0, 0.2, 0.4, 0.6, 0.8, 1.0), key=mean_iou))

    def score(self, network: nn.Module) -> dict[str, Any]:
        figures = {}
        for each in self._held_out:
            scores = overlap_scores(self._predictions(network, each), dict(enumerate(self.classes)))
            figures[each.source] = {"images": len(each.readers), "mIoU": scores.value, **scores.details}
        return figures

    def sample(self) -> Sequence[Tensor]:
        return [_as_input([sets.rendered([0], self.options.size).readers[0]()[0]]).contiguous()]

    def output_names(self) -> Sequence[str]:
        return ["scores"]

    def config(self, data: Sequence[str], val: Sequence[str], folder: Path) -> dict[str, Any]:
        paths: dict[str, Any] = {}
        if source := next(filter(_is_there, data), None):
            paths = {"calib": Place.of(source).path}
        elif RENDERED in data:
            scenes = write_images(folder, self.options.size)
            paths = scenes if self.classes == list(CLASSES) else {"calib": scenes["calib"]}
        places = (Place.of(text, sets.HELD_OUT_SPLITS) for text in _held_out(data, val) if _is_there(text))
        if place := next((place for place in places if place.is_numbered_as(self.classes)), None):
            ignore = [*self.options.ignore, *place.void] or None
            paths |= {"val": place.path, "labels": None, "ignore": ignore, "palette": self.options.palette}
        processing = {"color": "bgr", "mean": [MEAN] * 3, "std": [STD] * 3, "resize": "stretch"}
        return {"task": "segment", "input": processing, "output": {"classes": self.classes}, "data": paths}

    def _open(self, text: str, splits: Sequence[str], seeds: Sequence[int]) -> PictureSet:
        if text == RENDERED:
            return sets.rendered(seeds, self.options.size)
        place, options = Place.of(text, splits), self.options
        signature = Signature((TensorSpec("image", (1, 3, *options.size), "float32"),), ())
        image = describe_image(Config(input=Input(color="bgr")), signature)
        data, count = Data(ignore=options.ignore, palette=options.palette), len(options.classes or ())
        return sets.photographs(sets.open_place(place, data, image, count or None), place)

    @cached_property
    def _shares(self) -> np.ndarray:
        # By default by the root of a set's size: thousands of scenes must not drown a few photographs.
        odds = np.array(self.options.shares or np.sqrt([len(pictures) for pictures in self._training]))
        return np.asarray(odds / odds.sum())

    @cached_property
    def _survey(self) -> list[Picture]:
        survey = []
        for pictures, count in zip(self._training, np.ceil(_SURVEYED * self._shares), strict=True):
            indices = np.unique(np.linspace(0, len(pictures) - 1, int(count)).astype(int))
            survey += [pictures[int(index)] for index in indices]
        return [survey[index] for index in np.random.default_rng(0).permutation(len(survey))]

    @cached_property
    def _class_weights(self) -> Tensor:
        labels = np.concatenate([mask[::4, ::4].ravel() for _, mask in self._survey])
        counts = np.bincount(labels[labels >= 0], minlength=len(self.classes))
        return torch.tensor(
            1 / np.log(self.options.balance + counts / max(1, counts.sum())), dtype=torch.float32
        )

    def _plain_batches(self) -> Iterator[tuple[Tensor, Sequence[np.ndarray]]]:
        for indices in np.array_split(range(len(self._survey)), max(1, len(self._survey) // 8)):
            images, masks = zip(*(self._survey[index] for index in indices), strict=True)
            yield _as_input([_sized(image, self.options.size) for image in images]), masks

    def _predictions(self, network: nn.Module, pictures: PictureSet) -> Iterator[Picture]:
        table = pictures.id_table(self.classes)
        for read in pictures.readers:
            image, mask = read()
            scores = network(_as_input([_sized(image, self.options.size)]))
            yield argmax_planes(scores[0].contiguous().numpy()), table[mask]


def _held_out(data: Sequence[str], val: Sequence[str]) -> Sequence[str]:
    """With no --val: other scenes, and the held-out split of each data set that has one."""
    roots = [text for text in data if _is_there(text)]
    split = [text for text in roots if sets.split_of(sets.root_of(text), sets.HELD_OUT_SPLITS)]
    return val or [text for text in data if text == RENDERED or text in split]


def _is_there(text: str) -> bool:
    return text != RENDERED and sets.root_of(text).is_dir()


def _require_apart(training: Sequence[PictureSet], held_out: Sequence[PictureSet]) -> None:
    trained, scored = (
        {file.resolve() for each in side for file in each.files} for side in (training, held_out)
    )
    if both := sorted(file.name for file in trained & scored):
        raise InputError(
            f"{len(both)} images are in both --data and --val: {some(both)}. Keep the two apart."
        )


def _measure_statistics(network: Network, batches: Iterator[Tensor]) -> None:
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    for count, images in enumerate(batches, 1):
        for norm in norms:
            norm.train().momentum = 1 / count
        network.coarse(images)
    network.eval()


def _sized(pixels: np.ndarray, size: Sequence[int], method: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.resize(pixels, (size[1], size[0]), interpolation=method)


def _as_input(images: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).float().sub_(MEAN).div_(STD)
