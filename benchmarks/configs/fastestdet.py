"""FastestDet's head, as an example of a decoder of your own."""

import numpy as np


def decode(outputs, size):
    """Corners in the model input's pixels, and a score for each class."""
    head = outputs[0][0]  # [objectness + 4 box values + classes, rows, columns]
    rows, columns = np.indices(head.shape[1:]).reshape(2, -1)
    cells = head.reshape(len(head), -1).T
    pixels = np.array(size[::-1])
    centres = (np.column_stack([columns, rows]) + np.tanh(cells[:, 1:3])) / head.shape[:0:-1] * pixels
    sizes = pixels / (1 + np.exp(-cells[:, 3:5]))
    scores = np.maximum(cells[:, :1], 0) ** 0.6 * np.maximum(cells[:, 5:], 0) ** 0.4
    return np.hstack([centres - sizes / 2, centres + sizes / 2]), scores
