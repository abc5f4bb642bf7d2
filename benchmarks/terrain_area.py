"""The traversable area on real labelled RGB-D frames, beside a RANSAC ground plane's."""

import cv2
import numpy as np

from benchmarks.common import row, table
from edgekit.assist.roles import GROUND
from edgekit.assist.sources import Recording
from edgekit.assist.terrain import Terrain

CAMERA = {"focal": 1367.665, "max_depth": 10}
_TOLERANCES = 0.02, 0.03, 0.05, 0.1


def area(models, data):
    folder = data / "gmrp_rgbd"
    frames = list(Recording(folder, camera=CAMERA))
    paths = sorted((folder / "labels").glob("*.png"))
    truths = [cv2.imread(str(path), cv2.IMREAD_UNCHANGED) == 1 for path in paths]
    table("Traversable area, IoU", "Method", "All pixels", *(path.stem for path in paths))

    planes = [_distances_to_plane(frame) for frame in frames]
    for name, finish in (("RANSAC plane", lambda mask, _: mask), ("RANSAC plane, holes filled", _filled)):
        # The baseline gets the tolerance that suits these frames best.
        tried = {t: _ious([finish(gaps < t, gaps) for gaps in planes], truths) for t in _TOLERANCES}
        best = max(tried, key=lambda tolerance: tried[tolerance][0])
        row(f"{name}, {best * 100:.0f} cm", *tried[best])
    for name, model in models.items():
        alone, fused = [], []
        for frame in frames:
            aid = Terrain([model])
            aid.step(frame)
            alone.append(np.isin(model.predict(frame.image).mask, aid.roles.ids(*GROUND)))
            fused.append(aid.survey.traversable())
        row(f"{name} alone", *_ious(alone, truths))
        row(f"terrain with {name}", *_ious(fused, truths))


def _distances_to_plane(frame, rounds=500):
    """Plain RANSAC on the lower half's points, then least squares. NaN where there is no depth."""
    depth, camera = frame.depth[::4, ::4], frame.camera
    v, u = np.mgrid[: camera.size[0] : 4, : camera.size[1] : 4]
    points = np.dstack([(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones(u.shape)])
    points *= np.where(depth > 0, depth, np.nan)[..., None]
    rng, lower = np.random.default_rng(0), points[len(points) // 2 :][depth[len(points) // 2 :] > 0]
    sample = rng.choice(lower, 2000)
    a, b, c = rng.choice(lower, (3, rounds))
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    close = np.abs(sample @ normals.T - (normals * a).sum(axis=1)) < 0.03
    inliers = sample[close[:, close.sum(axis=0).argmax()]]
    centre = inliers.mean(axis=0)
    return np.abs((points - centre) @ np.linalg.svd(inliers - centre, full_matrices=False)[2][2])


def _filled(mask, gaps):
    """A pixel without depth goes with most of its neighbours, as in the aid."""
    around = cv2.blur(np.where(np.isnan(gaps), 0, 2.0 * mask - 1), (43, 15))
    return np.where(np.isnan(gaps), around > 1e-9, mask)


def _ious(masks, truths):
    """Over all frames, and then for each."""
    counts = []
    for mask, truth in zip(masks, truths, strict=True):
        found = cv2.resize(mask.view(np.uint8), truth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
        counts.append([(found & truth).sum(), (found | truth).sum()])
    return [round(100 * both / either, 1) for both, either in [np.sum(counts, axis=0), *counts]]
