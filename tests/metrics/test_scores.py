from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from edgekit.data.boxes import Boxes
from edgekit.metrics import drop, score_predictions
from edgekit.runtime.decode import Classification, Depth, Detections, Regression, Segmentation
from edgekit.runtime.errors import InputError


class Labelled(SimpleNamespace):
    def __len__(self):
        return len(self.answers)

    def truths(self):
        return iter(self.answers)


def score(task, predictions, truths, depth=None):
    labelled = Labelled(answers=truths, class_names={}, notes=[], labels="labels")
    labelled.processing = {"task": task, "output": {"depth": depth}}
    labelled.samples = SimpleNamespace(names=list(range(len(truths))))
    return score_predictions(predictions, labelled)


def classified(right):
    return score("classify", [Classification(np.array([hit, 0.5])) for hit in right], [0] * len(right))


def test_top_1_and_top_5():
    scores = score("classify", [Classification(np.arange(8.0))] * 4, [7, 3, 2, 0])
    assert (scores.value, scores.details["top-5"]) == (25, 50)


def test_a_constant_or_nan_output_earns_nothing_from_ties():
    assert score("classify", [Classification(np.ones(4))] * 4, [0, 1, 2, 3]).value == 25
    assert score("classify", [Classification(np.full(4, np.nan))], [0]).value == 0


def test_segmentation_worked_by_hand():
    truths = [np.array([[0, 0, 1, -1]], np.int16), np.array([[1, 1, 0, 0]], np.int16)]
    masks = [np.array([[0, 1, 1, 0]], np.uint8), np.array([[1, 2, 0, 0]], np.uint8)]
    scores = score("segment", map(Segmentation, masks), truths)
    assert scores.details["per_class"] == {"0": 75, "1": 50}  # class 2 is in no label
    assert scores.value == 62.5
    assert scores.details["mPA"] == pytest.approx(100 * (3 / 4 + 2 / 3) / 2)
    assert scores.details["pixel accuracy"] == pytest.approx(100 * 5 / 7)
    assert scores.per_image.tolist() == [50, 75]
    assert scores.weighted(np.array([[1, 1], [2, 0]])).tolist() == [62.5, 50]


def test_metric_depth_worked_by_hand():
    scores = score("depth", [Depth(np.float32([[1.1, 3, 9]]))], [np.float32([[1, 2, 0]])])
    assert (scores.value, scores.details["delta1"]) == (pytest.approx(0.3), 50)


@pytest.mark.parametrize("kind", ["relative", "inverse"])
def test_depth_that_is_not_metric_must_be_declared_and_is_then_aligned(kind):
    truth = np.linspace(1, 9, 40, dtype=np.float32).reshape(5, 8)
    output = [Depth(50 * (truth if kind == "relative" else 1 / truth) + 20)]
    with pytest.raises(InputError, match=f'Set \\[output\\] depth = "{kind}"'):
        score("depth", output, [truth])
    assert score("depth", output, [truth], kind).value < 1e-5
    assert score("depth", [Depth(-output[0].depth)], [truth], kind).value > 0.3


def test_an_errors_drop_is_in_percent():
    truths = [np.zeros(2)] * 3
    before = score("regress", [Regression(np.array([1.0, -3.0]))] * 3, truths)
    after = score("regress", [Regression(np.array([2.0, -3.0]))] * 3, truths)
    assert (before.value, before.details["per_value"]) == (2, [1, 3])
    assert drop(before, after).to_json() == {"value": 25, "low": 25, "high": 25, "unit": "percent"}


def test_the_interval_is_paired_and_matches_scipy():
    random = np.random.default_rng(1)
    before = random.random(400) < 0.7
    after = before ^ (random.random(400) < 0.1)
    losses = 100 * (before.astype(int) - after)
    found = drop(classified(before), classified(after))
    wanted = stats.bootstrap([losses], np.mean, method="percentile", random_state=0).confidence_interval
    assert found.value == pytest.approx(losses.mean())
    assert (found.low, found.high) == pytest.approx(wanted, abs=0.5)
    assert found == drop(classified(before), classified(after))
    assert drop(classified(before), classified(before)).high == 0


def test_a_drop_of_exactly_one_point_is_not_more():
    assert drop(classified(np.arange(500) < 323), classified(np.arange(500) < 318)).value == 1


def random_detections(count=12):
    random = np.random.default_rng(0)
    found, truths = [], []
    for size in random.integers(0, 9, count):
        corners = random.uniform(0, 200, (size, 2))
        boxes = np.hstack([corners, corners + random.uniform(20, 80, (size, 2))])
        truths.append(Boxes(boxes, random.integers(0, 4, size), random.random(size) < 0.2))
        guesses = (boxes.repeat(2, 0) + random.normal(0, 3, (2 * size, 4))).astype(np.float32)
        classes = truths[-1].classes.repeat(2) + (random.random(2 * size) < 0.2)
        found.append(Detections(guesses, random.random(2 * size), classes))
    return found, truths


def test_average_precision_matches_pycocotools():
    pytest.importorskip("pycocotools")
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def entries(all_boxes, field, key):
        return [
            {"image_id": image, "category_id": int(c), "bbox": [*box[:2], *(box[2:] - box[:2])], key: extra}
            for image, boxes in enumerate(all_boxes)
            for box, c, extra in zip(
                boxes.boxes.astype(float), boxes.classes, getattr(boxes, field), strict=True
            )
        ]

    found, truths = random_detections()
    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(truths))],
        "categories": [{"id": c} for c in range(5)],
        "annotations": [
            e | {"id": i, "area": 1} for i, e in enumerate(entries(truths, "crowd", "iscrowd"), 1)
        ],
    }
    reference.createIndex()
    evaluation = COCOeval(reference, reference.loadRes(entries(found, "scores", "score")), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    scores = score("detect", found, truths)
    assert 10 < scores.value < 90
    assert [scores.value, scores.details["AP50"], scores.details["AP75"]] == pytest.approx(
        100 * evaluation.stats[:3]
    )


def test_reweighed_precision_is_that_of_the_resampled_set():
    found, truths = random_detections()
    scores = score("detect", found, truths)
    for drawn in np.random.default_rng(0).integers(0, 12, (5, 12)):
        wanted = score("detect", [found[i] for i in drawn], [truths[i] for i in drawn]).value
        weights = np.bincount(drawn, minlength=12)[None].astype(np.float32)
        assert scores.weighted(weights)[0] == pytest.approx(wanted, abs=0.1)


def test_a_detector_that_finds_nothing_scores_zero():
    found, truths = random_detections()
    nothing = score("detect", [Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))] * 12, truths)
    before = score("detect", found, truths)
    assert nothing.value == 0 and drop(before, nothing).value == pytest.approx(before.value)
