"""The far field, against the paper's equations written out plainly and against the renderer's truth."""

from itertools import product

import cv2
import numpy as np
import pytest

from benchmarks.dualfield_scores import OURS, PAPER, PAPER_FROZEN, compared_aid, pixel_scores
from benchmarks.dualfield_walks import far_field_truth
from edgekit.assist.dualfield import descriptors, farfield, views
from edgekit.assist.dualfield.ground import GROUND, OBJECT
from edgekit.assist.dualfield.prototype import CLUSTERS, Prototype, chi_squared, sample_blocks
from edgekit.assist.dualfield.spatial import SpatialContext
from edgekit.assist.observation import Camera
from edgekit.data.scenes.walks import Material, Stretch
from tests.assist.dualfield.scenes import box, person, scanned, scene, straight_on


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(60, 200, shape, np.uint8)


def histograms(count, seed=0):
    return np.random.default_rng(seed).dirichlet(np.ones(40), count).astype(np.float32)


@pytest.mark.parametrize(("ahead", "left"), [(2.5, 0.5), (6.0, -2.0), (11.0, 1.0)])
def test_the_top_view_shows_a_spot_where_it_lies(ahead, left):
    camera = Camera.from_fov((480, 640), 1.4, height=1.0, pitch=0.25, roll=0.05)
    rays = camera.rays(*np.indices(camera.size)[::-1])
    ground = rays[..., :2] / np.maximum(-rays[..., 2:], 1e-6)
    image = np.uint8(255) * (np.linalg.norm(ground - (ahead, left), axis=2) < 0.4)
    top = views.top_view(views.level_view(image, camera, 4.0).image)
    rows, columns = np.nonzero(top > 127)
    assert top.shape == (370, 210)
    assert np.multiply(views.under_top(columns.mean(), rows.mean()), 4) == pytest.approx(
        (ahead, left), abs=0.1
    )


def test_cs_lbp_has_six_patterns_that_turn_with_the_picture():
    gray = noise((40, 40)) // 8
    coded = descriptors.patterns(gray)
    assert set(coded.ravel()) == set(range(6))
    for turns in (1, 2, 3):
        assert (descriptors.patterns(np.rot90(gray, turns).copy()) == np.rot90(coded, turns)).all()


def test_a_block_is_four_cells_of_texture_and_its_colours_at_stride_8():
    image = cv2.blur(noise((48, 64, 3)), (3, 3))
    blocks, coded = descriptors.describe(image), descriptors.patterns(descriptors.log_gray(image))
    assert blocks.shape == (5, 7, 40)
    cells = [coded[r : r + 8, c : c + 8].ravel() for r, c in product((16, 24), (24, 32))]
    counts = np.concatenate([np.bincount(cell, minlength=6) for cell in cells])
    assert blocks[2, 3, :24] / descriptors.TEXTURE_WEIGHT == pytest.approx(counts / 256, abs=0.003)
    assert blocks[..., 24:].sum(axis=2) == pytest.approx(1 - descriptors.TEXTURE_WEIGHT, abs=1e-4)


def test_a_shadow_changes_a_block_less_than_another_colour_does():
    image = noise((16, 16, 3))
    lit, shaded, red = (
        descriptors.describe((image * gain).astype(np.uint8))[0, 0] for gain in (1, 0.75, (0.7, 0.9, 1.25))
    )
    assert 3 * chi_squared(lit, shaded) < chi_squared(lit, red)


def test_blocks_are_sampled_at_corners_and_only_on_ground():
    image, allowed = np.full((96, 200, 3), 120, np.uint8), np.zeros((11, 24), bool)
    allowed[4:] = True
    image[64, 48] = image[16, 96] = 255
    rows, columns = np.divmod(sample_blocks(image, allowed), 24)
    assert allowed[rows, columns].all()
    assert sorted(columns) == list(range(24))
    assert rows[columns == 5] == 7


def test_matching_finds_the_nearest_cluster_by_equation_6():
    prototype, centres = Prototype(), histograms(100)
    prototype.learn(centres, 0.0)
    blocks = 0.7 * centres[:50] + 0.3 * histograms(50, seed=1)
    exact = [min(cv2.compareHist(b, c, cv2.HISTCMP_CHISQR_ALT) / 4 for c in centres) for b in blocks]
    assert prototype.distances(blocks) == pytest.approx(exact, rel=1e-3)


def test_the_prototype_keeps_its_active_clusters_and_forgets_old_ground():
    prototype, usual = Prototype(), histograms(1, seed=99)
    for frame in range(20):
        prototype.learn(np.concatenate([usual, histograms(20, frame)]), frame / 5)
    assert len(prototype) == CLUSTERS == 150
    assert prototype.distances(np.concatenate([usual, histograms(20, 19)])).max() < 1e-5
    assert prototype.distances(histograms(20, 0)).min() > 0.05
    prototype.learn(histograms(1), 60.0)
    assert len(prototype) == 1


def test_spatial_context_is_equation_11_with_counts_for_each_half():
    rng = np.random.default_rng(0)
    units = np.full((300, 40), GROUND, np.uint8)
    units[:, :20][:, ::2] = OBJECT  # upright stripes on the left, and level ones on the right
    units[::2, 20:] = OBJECT
    context, likelihood = SpatialContext(), rng.random((6, 40), np.float32)
    context.learn(units)
    joint = context.propagate(likelihood)
    for column, agrees in ((7, lambda down, right: right == 0), (30, lambda down, right: down == 0)):
        around = [(d, r, likelihood[3 + d, column + r]) for d, r in product((-1, 0, 1), repeat=2) if d or r]
        prior = np.mean([ground if agrees(d, r) else 1 - ground for d, r, ground in around])
        assert joint[3, column] == pytest.approx(likelihood[3, column] * prior, abs=0.01)


def test_smoothing_along_a_column_equals_a_sum_over_every_labelling():
    odds = np.random.default_rng(0).normal(0, 3, (6, 1))
    away = np.array([[0.99, 0.01], [0.03, 0.97]])  # from object or ground, to object or ground
    labellings = np.array(list(product((0, 1), repeat=6)))
    weights = np.exp(labellings @ odds[:, 0]) * away[labellings[:, 1:], labellings[:, :-1]].prod(axis=1)
    expected = np.log((weights @ labellings) / (weights @ (1 - labellings)))
    assert farfield.along_columns(odds)[:, 0] == pytest.approx(expected)


def test_the_far_field_follows_a_change_of_ground_that_a_frozen_prototype_does_not():
    stretches = Stretch(0, Material.ASPHALT), Stretch(7, Material.BRICKS)
    way = scene(person(-1.2, 9), box(1.5, 13, 1, 1), box(-0.5, 17, 1.5, 1), stretches=stretches)
    aid, accuracies = compared_aid(), []
    for view in straight_on(way, 8):
        aid.step(scanned(view))
        pixels, _, ground = far_field_truth(view)
        accuracies.append({name: np.mean((s > 0) == ground) for name, s in pixel_scores(aid, pixels).items()})
    assert min(frame[OURS] for frame in accuracies) > 0.9
    assert accuracies[-1][PAPER] > 0.85 > 0.7 > accuracies[-1][PAPER_FROZEN]
