"""A data set that a detector can learn in seconds, and a tiny backbone that needs no download."""

import json

import cv2
import numpy as np
import timm
import torch

COLOURS = {"red": (0, 0, 255), "green": (0, 255, 0), "blue": (255, 0, 0)}
OPTIONS = {"backbone": "test_efficientnet", "size": 128, "classes": "blue,red", "batch": 4, "rate": 0.01}


def write_blobs(folder, count, seed):
    """Each black image has a rectangle of each colour, in its own third."""
    folder.mkdir()
    rng, annotations = np.random.default_rng(seed), []
    for number in range(count):
        frame = np.zeros((120, 180, 3), np.uint8)
        for third, kind in enumerate(rng.permutation(3).tolist()):
            x, y, width, height = rng.integers([0, 0, 28, 28], [12, 60, 48, 60]).tolist()
            x += 60 * third
            frame[y : y + height, x : x + width] = list(COLOURS.values())[kind]
            annotations.append({"image_id": number, "category_id": kind, "bbox": [x, y, width, height]})
        cv2.imwrite(str(folder / f"{number}.png"), frame)
    content = {
        "images": [{"id": number, "file_name": f"{number}.png"} for number in range(count)],
        "categories": [{"id": index, "name": name} for index, name in enumerate(COLOURS)],
        "annotations": annotations,
    }
    (folder / "annotations.json").write_text(json.dumps(content))
    return folder


def without_download(patch):
    """Random weights in the place of ImageNet's, from the same seed each time."""

    create = timm.create_model

    def random_weights(name, pretrained, **options):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            network = create(name, **options).train()
            with torch.no_grad():  # BatchNorm needs statistics that fit
                for _ in range(30):
                    network(torch.randn(4, 3, 2, 2).repeat_interleave(32, 2).repeat_interleave(32, 3) * 2)
        return network

    patch.setattr(timm, "create_model", random_weights)
