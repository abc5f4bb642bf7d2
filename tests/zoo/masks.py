"""A data set that a network learns in a few steps: a red box on grey."""

import cv2
import numpy as np

SMALL = {"size": [32, 48], "width": 64, "batch": 4}


def write_boxes(folder, count=8, seed=0, classes=("background", "box"), value=1):
    rng = np.random.default_rng(seed)
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    for index in range(count):
        image, mask = rng.integers(90, 130, (64, 96, 3), np.uint8), np.zeros((64, 96), np.uint8)
        top, left = rng.integers(0, 32), rng.integers(0, 56)
        image[top : top + 32, left : left + 40], mask[top : top + 32, left : left + 40] = (20, 20, 230), value
        cv2.imwrite(folder / "images" / f"{index}.png", image)
        cv2.imwrite(folder / "labels" / f"{index}.png", mask)
    if classes:
        (folder / "classes.txt").write_text("\n".join(classes))
    return folder
