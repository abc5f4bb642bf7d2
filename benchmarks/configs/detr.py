"""DETR's outputs: logits for 91 COCO ids and "no object", and boxes as fractions of the image."""

import numpy as np

UNUSED = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83, 91)


def decode(outputs, size):
    logits, boxes = outputs[0][0], outputs[1][0] * (size[::-1] * 2)
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    scores = np.delete(powers / powers.sum(axis=1, keepdims=True), UNUSED, axis=1)
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2]), scores
