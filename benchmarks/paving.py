"""The paving aid's offset, heading and bearing against the renderer's truth, and on real labelled frames."""

import math
from dataclasses import replace

import cv2
import numpy as np

from benchmarks.common import row, table
from edgekit.assist.observation import Camera, Observation
from edgekit.assist.paving import Paving
from edgekit.data import scenes
from edgekit.runtime.decode import Segmentation
from examples.paving.split import HELD_OUT

SEEDS = range(920_000, 920_100)


def street_view(seed, goal):
    """A frame along the tactile "path" or toward the "crossing", with the true offset and heading."""
    rng = np.random.default_rng(seed)
    street = replace(scenes.random_street(rng), obstacles=())
    off, turned = rng.uniform(-0.6, 0.6), rng.uniform(-0.3, 0.3)
    if goal == "path":
        x, y, yaw = -street.tactile_offset - off, rng.uniform(-14, -5), turned
    else:
        x, y, yaw = rng.uniform(-2.5, 0), off, math.pi / 2 + turned
    height, pitch, fov = rng.uniform(1.1, 1.7), rng.uniform(0.15, 0.5), rng.uniform(1, 1.4)
    frame = scenes.render(street, scenes.Camera((192, 256), (x, y, height), yaw, pitch, 0.0, fov), rng)
    camera = Camera.from_fov((192, 256), fov, height=height, pitch=pitch)
    return frame, camera, (off, -math.degrees(turned))


def figures(events, goal):
    """The offset and heading that the events give for the path or the crossing, if they do."""
    for event in events:
        if event.kind == goal or (goal == "path" and event.details.get("follows") == "tactile path"):
            return event.details["offset"], event.details["heading"]
    return None


def rendered(model, seeds=SEEDS):
    table(
        "Paving on rendered streets",
        "Shape",
        "Masks",
        "Pitch",
        "Found",
        "Offset error, m",
        "Heading error, deg",
    )
    for goal in ("path", "crossing"):
        views = [street_view(seed, goal) for seed in seeds]
        for masks, pitch in (("true", "given"), ("true", "estimated"), ("example model", "given")):
            pairs = []
            for frame, camera, truth in views:
                mask = frame.mask if masks == "true" else model.predict(frame.image).mask
                told = camera if pitch == "given" else camera._replace(pitch=None)
                events = Paving(classes=scenes.CLASSES).step(
                    Observation(0, None, told), segment=Segmentation(mask)
                )
                pairs.append((figures(events, goal), truth))
            row(goal, masks, pitch, *_errors(pairs))


def real(model, data):
    """There is no true pose, so the model's result is set against the one from the data set's own labels."""
    table("Held-out real frames: model against labels", "Set", "Found", "Offset gap, m", "Heading gap, deg")
    sets = ("tactile_paving", "path", "tactile_paving"), ("zebra", "crossing", "zebra_crossing")
    for name, goal, label in sets:
        pairs, paths = [], sorted((data / name / "images").glob("*.jpg"))
        for path in (path for path in paths if int(path.stem) in HELD_OUT[label]):
            image = cv2.imread(str(path))
            labels = cv2.imread(str(data / name / "labels" / f"{path.stem}.png"), cv2.IMREAD_UNCHANGED)
            seen = Observation(0, image, Camera.from_fov(image.shape[:2]))
            wanted = figures(Paving(classes=["other", label]).step(seen, segment=Segmentation(labels)), goal)
            if wanted:
                pairs.append((figures(Paving([model]).step(seen), goal), wanted))
        row(name, *_errors(pairs))


def _errors(pairs):
    """How many were found, and the median / 90th percentile of each error."""
    errors = np.abs([np.subtract(found, truth) for found, truth in pairs if found]).reshape(-1, 2)
    if not len(errors):
        return f"0 of {len(pairs)}", "not measured", "not measured"
    (offset, heading), (offset_90, heading_90) = np.percentile(errors, [50, 90], axis=0)
    return (
        f"{len(errors)} of {len(pairs)}",
        f"{offset:.2f} / {offset_90:.2f}",
        f"{heading:.1f} / {heading_90:.1f}",
    )
