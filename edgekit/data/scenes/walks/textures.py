"""Seamless tiles of paving and of what stands on it, drawn once and looked up by world position."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgekit.data.scenes.camera import Floats
from edgekit.data.scenes.street import Colour
from edgekit.data.scenes.surfaces import fraction

_SIDE = 384  # texels
_METRES = 2.4
_LEVELS = 6  # of blur, each twice the last


class Material(IntEnum):
    ASPHALT = 0
    SLABS = 1
    BRICKS = 2
    COBBLES = 3
    GRAVEL = 4
    PLANKS = 5
    TILES = 6
    MASONRY = 7
    HEDGE = 8
    BARK = 9
    CLOTH = 10
    PAINT = 11
    RIPPLES = 12


PAVINGS = tuple(Material)[: Material.MASONRY]


def look_up(material: NDArray[np.uint8], u: Floats, v: Floats, blur: Floats) -> Floats:
    """The colour (H, W, 3) at (u, v) metres on each pixel's material. `blur` is the length under a pixel."""
    level = np.clip(np.rint(np.log2(blur * (_SIDE / _METRES))), 0, _LEVELS - 1)
    column = fraction(u / _METRES) * _SIDE + level * (_SIDE + 1)
    row = fraction(v / _METRES) * _SIDE + material * np.float32(_SIDE + 1)
    return np.asarray(cv2.remap(_atlas(), column, row, cv2.INTER_LINEAR) * np.float32(1 / 255), np.float32)


@cache
def _atlas() -> NDArray[np.uint8]:
    """A row of ever more blurred tiles for each material. A tile repeats its first row and column."""
    rows = []
    for material in Material:
        tile = np.clip(_DRAW[material](np.random.default_rng(material)) * 255, 0, 255).astype(np.uint8)
        levels = [
            np.pad(_blurred(tile, 2**level), ((0, 1), (0, 1), (0, 0)), "wrap") for level in range(_LEVELS)
        ]
        rows.append(np.hstack(levels))
    return np.vstack(rows)


def _blurred(tile: NDArray[np.uint8], span: int) -> NDArray[np.uint8]:
    wide = np.pad(tile, ((span, span), (span, span), (0, 0)), "wrap")
    return np.asarray(cv2.blur(wide, (span, span))[span:-span, span:-span], np.uint8)


def _grain(rng: Generator, across: int, along: int | None = None) -> Floats:
    """Seamless noise of about unit variance, with so many features across and along the tile."""
    coarse = np.pad(rng.standard_normal((along or across, across), np.float32), 2, "wrap")
    rows, columns = (np.arange(_SIDE, dtype=np.float32) * ((n - 4) / _SIDE) + 2 for n in coarse.shape)
    u, v = np.meshgrid(columns, rows)
    return np.asarray(cv2.remap(coarse, u, v, cv2.INTER_CUBIC), np.float32)


def _mottled(rng: Generator, colour: Colour, *layers: tuple[float, int, int]) -> Floats:
    shading = np.ones((_SIDE, _SIDE), np.float32)
    for strength, across, along in layers:
        shading += strength * _grain(rng, across, along)
    return np.array(colour, np.float32) * shading[..., None]


def _laid(
    rng: Generator, face: Floats, counts: tuple[int, int], joint: Colour, variety: float, stagger: float = 0.5
) -> Floats:
    """`face` cut into (columns, rows) of blocks, each with a tone of its own."""
    v, u = np.mgrid[:_SIDE, :_SIDE] / _SIDE * np.array(counts[::-1])[:, None, None]
    u += stagger * np.floor(v)
    tones = 1 + variety * (rng.standard_normal((*counts, 1)) + 0.2 * rng.standard_normal((*counts, 3)))
    blocks = face * tones[u.astype(int) % counts[0], v.astype(int)]
    edges = [(0.5 - np.abs(fraction(axis) - 0.5)) * _SIDE / n for axis, n in zip((u, v), counts, strict=True)]
    inside = np.clip(np.minimum(*edges) + 0.25 * _grain(rng, 96) - 0.4, 0, 1)[..., None]
    return np.asarray(inside * blocks + (1 - inside) * joint, np.float32)


def _stones(rng: Generator, colour: Colour, count: int, variety: float) -> Floats:
    """Rounded stones, about `count` to a side, with dark gaps."""
    places = (np.mgrid[:count, :count].reshape(2, -1) + rng.uniform(0.1, 0.9, (2, count**2))) * (
        _SIDE / count
    )
    seeds = np.ones((_SIDE, _SIDE), np.uint8)
    seeds[tuple(places.astype(int))] = 0
    tones = np.zeros((_SIDE, _SIDE, 3), np.float32)
    tones[seeds == 0] = 1 + variety * (rng.normal(size=((seeds == 0).sum(), 1)) * rng.normal(1, 0.15, 3))
    margin = _SIDE // count * 2
    seeds, tones = (
        np.pad(seeds, margin, "wrap"),
        np.pad(tones, ((margin,) * 2, (margin,) * 2, (0, 0)), "wrap"),
    )
    _, cell = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    inner = (cell == np.roll(cell, 1, 0)) & (cell == np.roll(cell, 1, 1))
    dome = np.minimum(cv2.distanceTransform(inner.astype(np.uint8), cv2.DIST_L2, 3) * (5 * count / _SIDE), 1)
    shaded = tones[seeds == 0][cell - 1] * (0.5 + 0.55 * dome)[..., None]
    return np.asarray(shaded[margin:-margin, margin:-margin] * _mottled(rng, colour, (0.05, 192, 192)))


_GRIT = (0.05, 192, 192), (0.03, 12, 12)
_DRAW: dict[Material, Callable[[Generator], Floats]] = {
    Material.ASPHALT: lambda r: _mottled(
        r, (0.31, 0.3, 0.29), (0.16, 256, 256), (0.06, 64, 64), (0.04, 8, 8)
    ),
    Material.SLABS: lambda r: _laid(r, _mottled(r, (0.62, 0.63, 0.64), *_GRIT), (4, 6), (0.3,) * 3, 0.05),
    Material.BRICKS: lambda r: _laid(r, _mottled(r, (0.3, 0.36, 0.6), *_GRIT), (12, 24), (0.24,) * 3, 0.1),
    Material.COBBLES: lambda r: _stones(r, (0.52, 0.48, 0.45), 20, 0.12),
    Material.GRAVEL: lambda r: _stones(r, (0.52, 0.68, 0.78), 80, 0.18),
    Material.PLANKS: lambda r: _laid(
        r, _mottled(r, (0.24, 0.38, 0.52), (0.1, 8, 192), (0.03, 96, 96)), (2, 16), (0.08,) * 3, 0.1
    ),
    Material.TILES: lambda r: _laid(r, _mottled(r, (0.5, 0.55, 0.4), *_GRIT), (12, 12), (0.7,) * 3, 0.06, 0),
    Material.MASONRY: lambda r: _laid(r, _mottled(r, (0.42, 0.53, 0.64), *_GRIT), (6, 16), (0.7,) * 3, 0.12),
    Material.HEDGE: lambda r: _mottled(r, (0.14, 0.34, 0.18), (0.35, 80, 80), (0.18, 16, 16)),
    Material.BARK: lambda r: _mottled(r, (0.25, 0.33, 0.42), (0.3, 128, 16), (0.1, 128, 128)),
    Material.CLOTH: lambda r: _mottled(r, (0.8, 0.8, 0.8), (0.14, 32, 10), (0.05, 192, 192)),
    Material.PAINT: lambda r: _laid(
        r, _mottled(r, (0.82,) * 3, (0.06, 24, 6), *_GRIT), (6, 4), (0.3,) * 3, 0.06, 0
    ),
    Material.RIPPLES: lambda r: _mottled(r, (0.6, 0.58, 0.55), (0.08, 10, 32)),
}
