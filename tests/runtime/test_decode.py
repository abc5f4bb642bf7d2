import cv2
import numpy as np
import pytest

from edgekit.runtime.class_map import argmax_planes
from edgekit.runtime.decode import Decoder
from edgekit.runtime.errors import InputError
from edgekit.runtime.nms import suppress
from edgekit.runtime.preprocess import Placement

OUTPUT = {"decoder": None, "index": 0, "classes": None, "score": 0.5, "eval_score": 0.01, "iou": None}
WHOLE = Placement(64, 64, 1, 1, 0, 0)
BOXED = Placement(64, 128, 0.5, 0.5, 0, 16)  # a wide frame, halved and centred


def decode(task, outputs, placement=WHOLE, folder=None, scoring=False, **output):
    processing = {"task": task, "image": {"height": 64, "width": 64}}
    processing["output"] = OUTPUT | {"distances": "pixels"} | output
    return Decoder(processing, folder, scoring)([np.asarray(o) for o in outputs], placement)


def one_row(count, index, values, fill=0.0):
    table = np.full((1, count, len(values)), fill, np.float32)
    table[0, index] = values
    return table


def bins(*distances):
    return (50 * np.eye(8)[list(distances)]).ravel().tolist()


def levels(values, fill=0.0):
    """Strides 8, 16 and 32, with `values` at stride 16, row 2, column 1."""
    return [one_row(n, 9 if n == 16 else slice(0), values, fill) for n in (64, 16, 4)]


def as_maps(tables):
    return [t.transpose(0, 2, 1).reshape(1, t.shape[2], int(t.shape[1] ** 0.5), -1) for t in tables]


LOGIT = np.log(0.81 / 0.19)
CORNERS = np.float32([[[8, 24, 56, 56], [0, 0, 0, 0]]])
# Each holds one box of class 1 with a score of 0.81, at (8, 24) to (56, 56).
HEADS = [
    ({"decoder": "yolox"}, [one_row(84, 73, [1, 0.5, np.log(3), np.log(2), 0.9, 0, 0.9])]),
    ({"decoder": "yolov5"}, [one_row(252, 5, [32, 40, 48, 32, 0.9, 0, 0.9])]),
    ({"decoder": "yolov8"}, [one_row(84, 5, [32, 40, 48, 32, 0, 0.81]).transpose(0, 2, 1)]),
    ({"decoder": "yolov8"}, [one_row(84, 5, [32, 40, 48, 32, 0, 0.81] + [0] * 90).transpose(0, 2, 1)]),
    (
        {"decoder": "yolov8", "classes": ["a", "b"]},
        [one_row(84, 5, [32, 40, 48, 32, 0, 0.81, 5, 5]).transpose(0, 2, 1), np.zeros((1, 2, 16, 16))],
    ),
    ({"decoder": "gfl"}, levels([0, 0.81]) + levels(bins(1, 1, 2, 1))),
    ({"decoder": "gfl"}, as_maps(levels(bins(1, 1, 2, 1)) + levels([-9, LOGIT], fill=-9))),
    ({"decoder": "gfl"}, [one_row(85, 5 * 8 + 3, [0, 0.81, *bins(2, 2, 4, 2)])]),
    ({"decoder": "fcos"}, as_maps(levels([0, 0.729]) + levels([16, 16, 32, 16]) + levels([0.9]))),
    ({"decoder": "fcos", "distances": "strides"}, levels([1, 1, 2, 1]) + levels([-9, LOGIT], fill=-9)),
    ({"decoder": "boxes"}, [one_row(3, 1, [8, 24, 56, 56, 0.81, 1])]),
    ({"decoder": "boxes"}, [one_row(3, 1, [8, 24, 56, 56, 0.81]), [[0, 1, 0]]]),
    ({"decoder": "boxes"}, [CORNERS[0], [1, 0], [0.81, 0]]),
    ({"decoder": "boxes"}, [[[1]], CORNERS, [[0.81, 0]], [[1.0, 0.0]]]),
    ({"decoder": "boxes"}, [[[[0, 0.81, 0], [0, 0, 0]]], CORNERS]),
]


@pytest.mark.parametrize(("output", "outputs"), HEADS)
def test_each_format_gives_the_box_worked_by_hand(output, outputs):
    found = decode("detect", outputs, BOXED, **output)
    np.testing.assert_allclose(found.boxes, [[16, 16, 112, 64]], atol=1e-3)  # cut at the frame's edge
    assert (found.scores.tolist(), found.classes.tolist()) == ([pytest.approx(0.81, abs=1e-4)], [1])
    assert decode("detect", outputs, score=0.9, **output).boxes.shape == (0, 4)


def test_scoring_keeps_faint_boxes_whole():
    outputs = [one_row(3, 1, [-4, 0, 8, 8, 0.1, 1])]
    assert not len(decode("detect", outputs, decoder="boxes").boxes)
    assert decode("detect", outputs, decoder="boxes", scoring=True).boxes.tolist() == [[-4, 0, 8, 8]]


def test_ready_boxes_are_suppressed_only_on_request():
    outputs = [np.float32([[[0, 0, 10, 10, 0.9, 0], [0, 0, 10, 9, 0.8, 0]]])]
    assert [len(decode("detect", outputs, decoder="boxes", iou=iou).boxes) for iou in (None, 0.5)] == [2, 1]


@pytest.mark.parametrize("limit", [100, 1000])
def test_suppression_matches_opencv(limit):
    random = np.random.default_rng(0)
    corners, sizes = random.uniform(0, 60, (900, 2)), random.uniform(20, 40, (900, 2))
    scores, classes = random.random(900), random.integers(0, 3, 900)
    wanted = cv2.dnn.NMSBoxesBatched(np.hstack([corners, sizes]), scores, classes, 0, 0.5)
    kept = suppress(np.hstack([corners, corners + sizes]), scores, classes, 0.5, limit)
    assert len(wanted) > 100 and kept.tolist() == list(wanted[:limit])


@pytest.mark.parametrize("count", [2, 12, 300])
def test_argmax_matches_numpy_with_ties(count):
    planes = np.random.default_rng(0).integers(0, count, (count, 9, 7)).astype(np.float32)
    assert np.array_equal(argmax_planes(planes), planes.argmax(0))


IDS = np.random.default_rng(0).integers(0, 2, (64, 64))
ONE_HOT = np.eye(3, dtype=np.float32)[IDS][None]


@pytest.mark.parametrize(
    "output",
    [
        ONE_HOT,
        ONE_HOT.transpose(0, 3, 1, 2).copy(),
        np.eye(150, dtype=np.float32)[IDS][None],
        IDS[None],
        IDS[None, None].astype(np.uint8),
        0.3 + 0.4 * IDS[None, :, :, None],
        -0.2 + 0.4 * IDS[None, None],
    ],
    ids=["nhwc", "nchw", "more classes than rows", "ids", "uint8 ids", "probability", "logit"],
)
def test_every_form_of_class_map_lands_on_the_frame(output):
    assert np.array_equal(decode("segment", [output]).mask, IDS)
    mask = decode("segment", [output], BOXED).mask
    assert mask.dtype == np.uint8 and np.array_equal(mask, IDS[16:48].repeat(2, 0).repeat(2, 1))


def test_coarse_scores_are_enlarged_before_the_choice():
    scores = np.zeros((1, 2, 2, 2), np.float32)
    scores[0, 1] = [-1, 3]  # crosses zero a quarter of the way from column 16 to column 48
    assert decode("segment", [scores]).mask[0].tolist() == [0] * 24 + [1] * 40


def test_depth_loses_its_padding():
    depth = np.full((1, 1, 64, 64), 99, np.float32)
    depth[..., 16:48, :] = 2
    np.testing.assert_array_equal(decode("depth", [depth], BOXED).depth, np.full((64, 128), 2))


@pytest.mark.parametrize("output", [[[0.25, 0.75]], [[-5, np.log(3) - 5]], [[0.75]], [[np.log(3)]]])
def test_class_scores_become_probabilities(output):
    assert decode("classify", [output]).scores == pytest.approx([0.25, 0.75])


def test_a_users_function_gives_boxes_and_edgekit_does_the_rest(tmp_path):
    (tmp_path / "d.py").write_text(
        "def f(outputs, size):\n    return outputs[0] * size[0], [0.9, 0.8], [2, 2]"
    )
    boxes = [[0, 0.25, 0.5, 0.5], [0, 0.25, 0.49, 0.5]]
    found = decode("detect", [boxes], BOXED, tmp_path, decoder="d.py:f")
    assert (found.boxes.tolist(), found.classes.tolist()) == ([[0, 0, 64, 32]], [2])
    assert [path.name for path in tmp_path.iterdir()] == ["d.py"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.py:f", "def f(outputs, size): return 1 / 0", "d.py:f failed: ZeroDivisionError"),
        ("d.py:f", "def f(:", "failed: SyntaxError"),
        ("d.py:f", "def g(): pass", "has no function 'f'"),
        ("d.py:f", "def f(outputs, size): return None", "must return"),
        ("../d.py:f", "", "lies outside"),
    ],
)
def test_a_faulty_user_function_is_bad_input(tmp_path, name, text, message):
    (tmp_path / "d.py").write_text(text)
    with pytest.raises(InputError, match=message):
        decode("detect", [np.zeros(1)], folder=tmp_path, decoder=name)
