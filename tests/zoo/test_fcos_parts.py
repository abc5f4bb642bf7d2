import json

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

# ruff: noqa: E402
from torch.nn import functional
from torchvision import ops

from edgekit.data.boxes import Boxes
from edgekit.runtime.decode_boxes import decode
from edgekit.runtime.errors import InputError
from edgekit.zoo.fcos.architecture import NAMED, STRIDES, Block, read_architecture
from edgekit.zoo.fcos.decoder import Decoder, Level
from edgekit.zoo.fcos.detector import Backbone, backbone_name
from edgekit.zoo.fcos.losses import losses
from edgekit.zoo.fcos.mosaics import Mosaics
from edgekit.zoo.fcos.operations import Depthwise
from edgekit.zoo.fcos.photos import read_photos
from edgekit.zoo.fcos.pyramid import SearchedPyramid
from edgekit.zoo.fcos.targets import BACKGROUND, IGNORED, assign
from edgekit.zoo.training import make_recipe
from tests.zoo.blobs import write_blobs


def truth(*rows):
    table = np.array(rows, float).reshape(-1, 6)
    return Boxes(table[:, :4], table[:, 4].astype(int), table[:, 5] > 0)


def as_maps(table, size):
    """[cells, channels] as one [1, channels, rows, columns] for each level."""
    sides = [size // stride for stride in STRIDES]
    parts = torch.as_tensor(table).float().split([side**2 for side in sides])
    return [part.T.reshape(1, -1, side, side) for part, side in zip(parts, sides, strict=True)]


def test_cells_by_hand():
    targets = assign(truth((10, 10, 50, 70, 0, 0), (22, 34, 34, 46, 1, 0), (96, 96, 112, 104, 0, 1)), 128)
    p3 = targets.classes[:256].reshape(16, 16)
    # The large box's centre is in row 5 and column 3. The small one holds two cell centres, and wins them.
    assert p3[4:7, 2:5].tolist() == [[0, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert (p3 >= 0).sum() == 9
    assert (targets.distances[6 * 16 + 4] * 8).tolist() == [26, 42, 14, 18]
    assert np.argwhere(p3 == IGNORED).tolist() == [[12, 12], [12, 13]]
    assert (assign(truth(), 128).classes == BACKGROUND).all()


def test_the_runtime_decodes_targets_into_their_boxes_on_every_level():
    given = truth(
        *[(500 - r, 520 - r, 500 + r, 520 + r, i, 0) for i, r in enumerate((20, 60, 120, 240, 480))]
    )
    targets = assign(given, 1024)
    scores = as_maps(targets.classes[:, None] == np.arange(5), 1024)
    assert all(each[0, level].any() for level, each in enumerate(scores))
    outputs = [each.numpy() for each in (*scores, *as_maps(targets.distances, 1024))]
    found = decode(outputs, (1024, 1024), 0.5, {"decoder": "fcos", "distances": "strides"})
    np.testing.assert_allclose(found.boxes, given.boxes[found.classes], atol=1e-3)


def test_losses_are_torchvisions():
    torch.manual_seed(0)
    boxes = truth((10, 10, 50, 70, 0, 0), (5, 20, 125, 120, 2, 0), (96, 0, 128, 16, 0, 1))
    classes, wanted = map(torch.from_numpy, assign(boxes, 128))
    logits, centre, distances = torch.randn(341, 3), torch.randn(341, 1), torch.rand(341, 4) * 5
    levels = [
        Level(*maps) for maps in zip(*(as_maps(t, 128) for t in (logits, centre, distances)), strict=True)
    ]
    got = losses(levels, classes[None], wanted[None])

    at, counted, signs = classes >= 0, classes != IGNORED, torch.tensor([-1, -1, 1, 1])
    hot = (classes[:, None] == torch.arange(3)).float()
    across, down = wanted[at][:, ::2].sort().values, wanted[at][:, 1::2].sort().values
    centreness = (across[:, 0] / across[:, 1] * down[:, 0] / down[:, 1]).sqrt()
    misfit = ops.generalized_box_iou_loss(distances[at] * signs, wanted[at] * signs)
    expected = (
        ops.sigmoid_focal_loss(logits[counted], hot[counted], reduction="sum") / at.sum(),
        (misfit * centreness).sum() / centreness.sum(),
        functional.binary_cross_entropy_with_logits(centre[at, 0], centreness),
    )
    torch.testing.assert_close(tuple(got), expected)
    assert losses(levels, torch.full_like(classes, BACKGROUND)[None], wanted[None]).total().isfinite()


@pytest.mark.parametrize(("kernel", "dilation", "shape"), [(3, 3, (7, 11)), (5, 6, (16, 13)), (5, 6, (1, 1))])
def test_a_dilated_layer_trains_as_it_runs(kernel, dilation, shape):
    layer, features = Depthwise(8, kernel, dilation), torch.randn(2, 8, *shape)
    torch.testing.assert_close(layer.train()(features), layer.eval()(features))


def test_an_unread_block_is_added_to_every_output():
    wiring = [(0, 0), (1, 1), (2, 2), (4, 5), (0, 0), (1, 1), (2, 2)]  # maps 3 and 6 are not read
    blocks = [Block(inputs=inputs, ops=("skip", "skip"), merge="add") for inputs in wiring]
    pyramid = SearchedPyramid(blocks, [1, 1, 1], 1)
    pyramid.lateral.update({key: torch.nn.Identity() for key in "012"})
    outputs = pyramid(
        [torch.full((1, 1, side, side), value) for side, value in ((8, 1.0), (4, 10.0), (2, 100.0))]
    )
    assert [(each.shape[-1], *each.unique().tolist()) for each in outputs] == [(8, 224), (4, 242), (2, 422)]


def test_layers_before_the_index_have_weights_for_each_level():
    def kernels(shared_from):
        architecture = NAMED["plain"].model_copy(update={"head": ("conv1",) * 6, "shared_from": shared_from})
        towers = Decoder(architecture, [8, 8, 8], (16, 32), 2).head.towers
        return sum(parameter.ndim == 4 for parameter in towers.parameters())

    assert [kernels(index) for index in (0, 2, 6)] == [6, 2 * 5 + 4, 6 * 5]


def test_every_backbone_gives_strides_of_8_16_and_32():
    for number in range(8):
        with torch.device("meta"):
            backbone = Backbone(backbone_name(f"B{number}"), pretrained=False)
        assert backbone.body.feature_info.reduction() == [8, 16, 32]
        assert not backbone.train().training
    assert backbone.channels == [80, 224, 640]


@pytest.mark.parametrize(
    ("given", "widths"), [(256, (256, 256)), ("128/256", (128, 256)), ([64, 32], (64, 32))]
)
def test_widths(given, widths):
    assert make_recipe("fcos", {"width": given}).options.width == widths


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"width": "100"}, "multiple of 16"),
        ({"size": 200}, "multiple of 32"),
        ({"backbone": "resnet18"}, "b0 to b7"),
        ({"classes": "car, car"}, "car twice"),
        ({"architecture": "nowhere.json"}, "not a file"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(InputError, match=words):
        make_recipe("fcos", options)


def test_an_architecture_file(tmp_path):
    path, text = tmp_path / "found.json", NAMED["paper"].to_text()
    path.write_text("\ufeff" + text.replace("concat", "Concat"), "utf-8", newline="\r\n")
    assert read_architecture(path) == NAMED["paper"]
    for broken, words in [
        (text[:-9], "not valid JSON"),
        (text.replace("[3, 0]", "[4, 0]"), "writes map 4 reads map 4"),
        (text.replace('"conv3", ', ""), "6 layers, not 5"),
        (text.replace('"conv3"', '"conv7"'), "conv7"),
        (text.replace("shared_from", "share_from"), "Did you mean shared_from"),
    ]:
        path.write_text(broken)
        with pytest.raises(InputError, match=words):
            read_architecture(path)


def test_classes_filter_by_name(tmp_path):
    folder = write_blobs(tmp_path / "blobs", 2, seed=0)
    entries = json.loads((folder / "annotations.json").read_text())["annotations"][:3]
    first = read_photos([folder], ["Blue", "red"])[0].truth
    lefts = {entry["category_id"]: entry["bbox"][0] for entry in entries}
    assert dict(zip(first.classes, first.boxes[:, 0], strict=True)) == {0: lefts[2], 1: lefts[0]}
    with pytest.raises(InputError, match=r"no box of the classes person.*red, green, blue"):
        read_photos([folder], ["person"])


def test_a_mosaics_boxes_lie_on_its_objects(tmp_path):
    photos = read_photos([write_blobs(tmp_path / "blobs", 4, seed=0)], ["red"])
    path, small, _ = photos[0]  # becomes one that is shrunk as it is read
    cv2.imwrite(str(path), cv2.imread(str(path)).repeat(8, axis=0).repeat(8, axis=1))
    photos[0] = photos[0]._replace(truth=small._replace(boxes=small.boxes * 8))
    mosaics, seen = Mosaics(photos, 256, focus=0), 0
    for seed in range(20):
        pixels, boxes = mosaics.draw(np.random.default_rng(seed))
        red, drawn = pixels[..., 2].astype(int) - pixels[..., 1] > 45, np.zeros((256, 256), np.uint8)
        for left, top, right, bottom in np.rint(boxes.boxes).astype(int):
            drawn[top:bottom, left:right] = 1
        seen += len(boxes.boxes)
        assert not cv2.erode(np.uint8(red != drawn), np.ones((5, 5))).any()
    assert seen > 40
