"""What the model is fed while it is timed."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgekit.runtime.bundle import Bundle, Tensors
from edgekit.runtime.errors import InputError
from edgekit.runtime.images import read_image
from edgekit.runtime.preprocess import Preprocessor
from edgekit.runtime.sources import Source

_FRAMES = 8


class Inputs(NamedTuple):
    description: str
    items: list[Tensors]  # a frame under the empty name, or the model's inputs by name


def timing_inputs(bundle: Bundle, source: str | Path | None, val_images: list[Path]) -> Inputs:
    """A few frames, which a board holds in memory: of `source`, or of the labelled set, or the probe's."""
    image = bundle.manifest["processing"]["image"]
    if source is not None:
        if not image:
            raise InputError(f"{bundle.folder} takes ready tensors, not frames. Leave --input out.")
        opened = Source(source)
        return _frames([frame.pixels for frame in itertools.islice(opened, _FRAMES)], opened.where)
    if val_images:
        return _frames([read_image(path) for path in val_images[:_FRAMES]], "the labelled set")
    tensors = bundle.probe("input")
    if not image:
        return Inputs("the bundle's sample, as ready tensors", [tensors])
    entry = bundle.deploy["inputs"][0]
    sample = tensors[entry["name"]]
    pixels = (sample if entry["feed"] == "pixels" else Preprocessor(image).pixels_of(sample))[0]
    frame = np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
    return Inputs(
        f"the bundle's sample ({image['width']}x{image['height']}, so it is not resized)", [{"": frame}]
    )


def _frames(frames: list[np.ndarray], origin: str) -> Inputs:
    size = f"{frames[0].shape[1]}x{frames[0].shape[0]}"
    return Inputs(f"{len(frames)} frames of {origin} ({size})", [{"": frame} for frame in frames])
