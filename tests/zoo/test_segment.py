import numpy as np
import pytest

from edgekit import InputError
from tests.zoo.masks import SMALL, write_boxes

torch = pytest.importorskip("torch")

from edgekit.zoo.segment.augment import Augmentation, view  # noqa: E402
from edgekit.zoo.segment.erf_pspnet import ErfPspNet  # noqa: E402
from edgekit.zoo.segment.paving_blocks import CoordinateAttention, EnergyAttention  # noqa: E402
from edgekit.zoo.training import make_recipe  # noqa: E402


def test_erf_pspnet_has_the_shapes_of_table_1():
    network, seen = ErfPspNet(classes=24, dropout=0.3).eval(), []
    for module in [*network.encoder, *network.pyramid, network.dropout, network.classify, network]:
        module.register_forward_hook(lambda _, __, y: seen.append((y.shape[1], y.shape[3], y.shape[2])))
    with torch.no_grad():
        network(torch.zeros(1, 3, 240, 320))
    pyramid = [(32, 40, 30), (32, 20, 15), (32, 10, 8), (32, 5, 4), (256, 40, 30)]
    encoder = [(16, 160, 120), *[(64, 80, 60)] * 6, *[(128, 40, 30)] * 9]
    assert seen == [*encoder, *pyramid, (24, 40, 30), (24, 640, 480)]
    assert [block.branch[5].dilation[0] for block in network.encoder[8:]] == [2, 4, 8, 16, 2, 4, 8, 2]


def test_energy_attention_by_hand():
    # The variance is 3, so the gates are sigmoid(1 / 12 + 0.5) and, for the outlier, sigmoid(9 / 12 + 0.5).
    y = EnergyAttention()(torch.tensor([[[[0.0, 0.0], [0.0, 4.0]]]]) + 1)
    assert y.flatten().tolist() == pytest.approx([0.6418] * 3 + [5 * 0.7773], abs=1e-3)


def test_coordinate_attention_is_the_same_without_its_transposes():
    module, x = CoordinateAttention(32).eval(), torch.randn(2, 32, 5, 7)
    exported = module(x)
    module.training = True  # the layers inside keep their stored statistics
    assert torch.allclose(module(x), exported, atol=1e-6)


@pytest.mark.parametrize("part", ["mix", "coordinate_attention", "aspp", "parallel", "energy_attention"])
def test_each_ablation_changes_the_network(part):
    def scores(options):
        torch.manual_seed(0)
        network = make_recipe("paving", {"classes": ["a", "b"], **options}).network(False).eval()
        return network(torch.ones(1, 3, 32, 48))

    assert scores({part: False}).shape == (1, 2, 32, 48)
    assert not torch.equal(scores({part: False}), scores({}))


def test_labels_follow_their_pixels_through_every_distortion():
    mask = np.kron(np.random.default_rng(0).integers(0, 2, (3, 4)), np.ones((40, 40))).astype(np.int16)
    how = Augmentation(rotation=20, shear=0.4, squeeze=0.5, jitter=0.1, hue=0.2, noise=3)
    for seed in range(10):
        picture = np.dstack([mask * 200 + 30] * 3).astype(np.uint8), mask
        pixels, labels = view(picture, (96, 128), 4, how, np.random.default_rng(seed))
        bright = pixels.reshape(24, 4, 32, 4, 3)[:, 1:3, :, 1:3].mean((1, 3, 4)) > 130
        assert np.mean(bright[labels >= 0] == labels[labels >= 0]) > 0.98


def loaded(data, val=(), **options):
    recipe = make_recipe("paving", SMALL | options)
    recipe.load(list(map(str, data)), list(map(str, val)))
    return recipe


def test_sets_that_each_call_their_class_1_are_matched_by_name(tmp_path):
    first = write_boxes(tmp_path / "a", classes=["Background", "zebra crossing"])
    second = write_boxes(tmp_path / "b", classes=None, value=255)
    recipe = loaded([first, f"tactile_paving={second}"], batch=16, shares=[1e-9, 1])
    assert recipe.classes == ["Background", "zebra crossing", "tactile_paving"]
    assert set(recipe.batch(np.random.default_rng(0), 1)[1].unique().tolist()) == {-1, 0, 2}
    with pytest.raises(InputError, match="b have no names"):
        loaded([first, write_boxes(tmp_path / "c/b", classes=None)])


def test_an_unlabelled_class_is_ignored_and_not_learned(tmp_path):
    recipe = loaded([write_boxes(tmp_path, classes=["road", "car", "unlabelled"], value=2)], zoom=[1.5, 1.5])
    assert recipe.classes == ["road", "car"]
    assert set(recipe.batch(np.random.default_rng(0), 1)[1].unique().tolist()) == {-1, 0}


def test_scoring_on_training_images_is_refused(tmp_path):
    with pytest.raises(InputError, match="8 images are in both"):
        loaded([write_boxes(tmp_path)], [tmp_path / "images"])
