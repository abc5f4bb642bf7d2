"""A 16x16 block's appearance: 24 bins of rotation-invariant CS-LBP and 16 of colour, at a stride of 8.

Each pixel is coded once and each 8x8 cell counted once; a block is four cells.
"""

from typing import Tuple

import cv2
import numpy as np

CELL = 8
TEXTURE_BINS, COLOUR_BINS = 24, 16
TEXTURE_WEIGHT = 0.25  # the r of the paper's equation 6

LOG_STEPS = 64.0  # levels of a logarithm to a factor of e
# In logarithms a shadow is an offset, which differences between pixels and between channels do not see.
_LOGARITHM = np.rint(LOG_STEPS * np.log1p(np.arange(256) / 5)).astype(np.uint8)
_THRESHOLD = 5  # 8% of the brightness

_ROTATED = [min((code >> turn | code << 4 - turn) & 15 for turn in range(4)) for code in range(16)]
_PATTERNS = np.resize(np.unique(_ROTATED, return_inverse=True)[1], 256).astype(np.uint8)
_PAIRS = (0, 1), (1, 1), (1, 0), (1, -1)  # one of each opposite pair of neighbours, in turn round the circle

# The centres of the bins of red over green, blue over green and brightness, in natural logarithms.
_CENTRES = [np.array([-0.5, -0.15, 0, 0.15, 0.5])] * 2 + [np.linspace(1.2, 3.9, 6)]
_LEVELS = [(np.arange(256) - 128) / LOG_STEPS] * 2 + [np.arange(256) / LOG_STEPS]
# A value is shared between the two nearest bins, so a slight change of tint is a slight change of histogram.
_SHARES = [
    np.array([np.interp(levels, centres, one) for one in np.eye(len(centres))], np.float32).T
    for levels, centres in zip(_LEVELS, _CENTRES)
]
_TO_CHROMA = np.array([[0, -1, 1, 128], [1, -1, 0, 128], [0.25, 0.5, 0.25, 0]], np.float32)


def log_colour(image: np.ndarray) -> np.ndarray:
    """Red over green and blue over green, both about 128, and brightness: uint8, in logarithms."""
    return cv2.transform(cv2.LUT(image, _LOGARITHM), _TO_CHROMA)


def log_gray(image: np.ndarray) -> np.ndarray:
    return cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), _LOGARITHM)


def halved(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def patterns(brightness: np.ndarray) -> np.ndarray:
    """Which of the six patterns each pixel has.

    A bit is set where a pair differs in either direction. With a signed difference, half a turn would
    invert the bits, which no shift undoes.
    """
    rows, columns = brightness.shape
    padded = cv2.copyMakeBorder(brightness, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    code = np.zeros((rows, columns), np.uint8)
    for bit, (down, right) in enumerate(_PAIRS):
        first = padded[1 + down : 1 + down + rows, 1 + right : 1 + right + columns]
        second = padded[1 - down : 1 - down + rows, 1 - right : 1 - right + columns]
        code |= cv2.threshold(cv2.absdiff(first, second), _THRESHOLD, 1 << bit, cv2.THRESH_BINARY)[1]
    return cv2.LUT(code, _PATTERNS)


def describe(image: np.ndarray) -> np.ndarray:
    """[rows, columns, 40] for the blocks of a BGR picture.

    The texture bins sum to r and the colour bins to 1 - r, so plain χ² between two is equation 6.
    """
    rows, columns = image.shape[0] // CELL, image.shape[1] // CELL
    image = image[: rows * CELL, : columns * CELL]
    coded = patterns(log_gray(image))
    texture = np.dstack([_cells(_equal(coded, pattern)) for pattern in range(6)])
    texture *= TEXTURE_WEIGHT / 4 / 255

    quarters = log_colour(cv2.resize(image, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA))
    shares = np.dstack([table.take(quarters[..., i], axis=0) for i, table in enumerate(_SHARES)])
    shares = shares[::2] + shares[1::2]
    colour = sum(_corners(shares[:, ::2] + shares[:, 1::2])) * np.float32((1 - TEXTURE_WEIGHT) / 48)
    return np.dstack([*_corners(texture), colour])


def _equal(codes: np.ndarray, code: int) -> np.ndarray:
    """255 where they are equal, and 0 elsewhere."""
    return cv2.compare(codes, code, cv2.CMP_EQ)  # type: ignore[call-overload]


def whole_blocks(labels: np.ndarray, label: int) -> np.ndarray:
    """Which blocks lie wholly on that label."""
    cells = _cells(_equal(labels, label)) > 250
    return np.asarray(np.logical_and.reduce(_corners(cells)))


def _cells(picture: np.ndarray) -> np.ndarray:
    """The mean of each cell, by halving, for which OpenCV has a fast path."""
    picture = picture[: picture.shape[0] // CELL * CELL, : picture.shape[1] // CELL * CELL]
    return halved(halved(halved(picture))).astype(np.float32)


def _corners(cells: np.ndarray) -> Tuple[np.ndarray, ...]:
    return cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]
