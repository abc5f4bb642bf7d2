"""A detector's AP, decoded and scored as `edgekit eval` does it, and its AP50 for each class."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgekit.config import Config
from edgekit.data.boxes import Boxes
from edgekit.data.labelled import LabelledSet
from edgekit.data.processing import describe_image, describe_output
from edgekit.data.samples import ImageSamples
from edgekit.graph.signature import Signature
from edgekit.metrics.scoring import Run, score_predictions
from edgekit.progress import track
from edgekit.runtime.decode import Decoder
from edgekit.zoo.fcos.photos import Photo


def score_photos(run: Run, photos: Sequence[Photo], config: Config, signature: Signature) -> dict[str, Any]:
    image, output = describe_image(config, signature), describe_output(config, signature)
    processing = {"task": "detect", "image": image, "output": output}
    samples, decode = ImageSamples([photo.path for photo in photos], image), Decoder(processing, scoring=True)
    found = [decode(run(feed), at) for feed, (at,) in track(samples.read_placed(), "Scoring", len(samples))]
    truths, names = [photo.truth for photo in photos], dict(enumerate(output["classes"]))
    labelled = LabelledSet(samples, truths, processing, Path(), Path(), names)
    whole, by_class = score_predictions(found, labelled), {}
    for kind in sorted({int(kind) for truth in truths for kind in truth.classes[~truth.crowd]}):
        own = [Boxes(*(column[truth.classes == kind] for column in truth)) for truth in truths]
        by_class[names[kind]] = score_predictions(found, replace(labelled, answers=own)).details["AP50"]
    return {
        "images": len(photos),
        "AP": whole.value,
        "AP50": whole.details["AP50"],
        "AP50 by class": by_class,
    }


def write_coco(photos: Sequence[Photo], classes: Sequence[str], folder: Path, path: Path) -> None:
    """The boxes of photographs in `folder`, as COCO JSON with the detector's classes alone."""
    images = [
        {"id": i, "file_name": photo.path.relative_to(folder).as_posix()} for i, photo in enumerate(photos)
    ]
    annotations = [
        {"image_id": i, "category_id": kind, "bbox": [x, y, right - x, bottom - y], "iscrowd": int(crowd)}
        for i, photo in enumerate(photos)
        for (x, y, right, bottom), kind, crowd in zip(*(c.tolist() for c in photo.truth), strict=True)
    ]
    categories = [{"id": index, "name": name} for index, name in enumerate(classes)]
    content = {"categories": categories, "images": images, "annotations": annotations}
    path.write_text(json.dumps(content), encoding="utf-8")
