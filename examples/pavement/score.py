"""Score the example's segmenter on seeds that it never saw, beside two naive baselines.

python examples/pavement/score.py
"""

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from edgekit.data.scenes import CLASSES, Frame, render_seed
from edgekit.example import MODEL

TEST_SEEDS = range(10_000, 10_500)
BASELINE_SEEDS = range(1_000_000, 1_000_500)


def position(frame: Frame) -> NDArray[np.intp]:
    return np.arange(frame.mask.size).reshape(frame.mask.shape)


def colour_and_row(frame: Frame) -> NDArray[np.intp]:
    blue, green, red = frame.image.transpose(2, 0, 1) // 16
    return np.ravel_multi_index((blue, green, red, np.indices(frame.mask.shape)[0] // 16), (16, 16, 16, 12))


def main() -> None:
    # Each baseline answers with the class that was commonest, in training, at the pixel's key.
    votes = {key: np.zeros((192 * 256, len(CLASSES))) for key in (position, colour_and_row)}
    for frame in map(render_seed, BASELINE_SEEDS):
        for key, counts in votes.items():
            np.add.at(counts, (key(frame), frame.mask), 1)
    tables = {key: counts.argmax(1) for key, counts in votes.items()}

    session = onnxruntime.InferenceSession(MODEL)
    confusion = np.zeros((3, len(CLASSES), len(CLASSES)))
    for frame in map(render_seed, TEST_SEEDS):
        image = (frame.image.transpose(2, 0, 1)[None].astype(np.float32) - 127.5) / 64
        answers = [session.run(None, {"image": image})[0][0].argmax(0)]
        answers += [table[key(frame)] for key, table in tables.items()]
        for counts, answer in zip(confusion, answers, strict=True):
            np.add.at(counts, (frame.mask, answer), 1)

    print("", "mIoU", *CLASSES, sep=" | ")
    for name, counts in zip(("segmenter", "position", "colour and row"), confusion, strict=True):
        iou = 100 * counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal())
        print(name, *(f"{value:.1f}" for value in (iou.mean(), *iou)), sep=" | ")


if __name__ == "__main__":
    main()
