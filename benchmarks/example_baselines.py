"""Two naive segmenters on the scenes that the packaged example is scored on: the table of docs/example.md.

python -m benchmarks.example_baselines
"""

import numpy as np

from edgekit.data.scenes import CLASSES, render_seed
from edgekit.example import TEST_SEEDS, TRAINING_SEEDS
from edgekit.metrics.tasks import overlap_scores


def position(frame):
    return np.arange(frame.mask.size).reshape(frame.mask.shape)


def colour_and_row(frame):
    blue, green, red = frame.image.transpose(2, 0, 1) // 16
    return np.ravel_multi_index((blue, green, red, np.indices(frame.mask.shape)[0] // 16), (16, 16, 16, 12))


def main():
    """Each answers with the class that was commonest, in training, at the pixel's key."""
    training, test = (list(map(render_seed, seeds)) for seeds in (TRAINING_SEEDS[:500], TEST_SEEDS))
    print("", "mIoU", *CLASSES, sep=" | ")
    for key in (colour_and_row, position):
        votes = np.zeros((192 * 256, len(CLASSES)), np.int32)
        for frame in training:
            np.add.at(votes, (key(frame), frame.mask), 1)
        table = votes.argmax(1)
        scores = overlap_scores(((table[key(f)], f.mask.astype(int)) for f in test), dict(enumerate(CLASSES)))
        print(
            key.__name__,
            *(f"{x:.1f}" for x in (scores.value, *scores.details["per_class"].values())),
            sep=" | ",
        )


if __name__ == "__main__":
    main()
