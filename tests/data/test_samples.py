import shutil
import time

import cv2
import numpy as np
import pytest
from PIL import Image

from edgekit.data import threads, video
from edgekit.data.tensors import TensorSamples
from edgekit.graph.signature import TensorSpec
from edgekit.runtime.errors import InputError
from tests.projects import PLAIN, RGB, as_stored, project, quarters, save, solid

RAW = PLAIN | {"std": 1}
X = TensorSpec("x", (1, 2, 3), "float32")


def calib(folder, input=RAW, path="images", **settings):
    return project(folder, "segment", input=input, calib=path, **settings).calib


def colours(samples, indices=None):
    return [feed["image"][0, :, 0, 0].tolist() for feed in samples.read(indices)]


def test_images_are_found_at_any_depth_in_any_format_and_strays_are_skipped(tmp_path):
    folder = tmp_path / "images"
    save(folder / "a/deep/ä.PNG", solid(0))
    save(folder / "b.bmp", np.full((5, 5), 70, np.uint8))
    save(folder / "c.png", np.dstack([solid(1), np.full((8, 12), 128, np.uint8)]))
    save(folder / "d.tiff", np.full((5, 5), 200 * 257, np.uint16))
    save(folder / "e.png", Image.fromarray(solid(2)).quantize())
    save(folder / ".thumbnails/f.png", solid(0))
    (folder / "a/loop").symlink_to(folder)
    for stray in (".DS_Store", "._b.jpg", "notes.txt", "Thumbs.db"):
        (folder / stray).write_text("stray")
    assert colours(calib(tmp_path)) == [
        RGB[0].tolist(),
        [70] * 3,
        RGB[1].tolist(),
        [200] * 3,
        RGB[2].tolist(),
    ]


@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_corrupt_image_is_named(tmp_path, kept):
    save(tmp_path / "images/a.jpg", solid(0))
    bad = save(tmp_path / "images/bad.jpg", np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    bad.write_bytes(bad.read_bytes()[: int(kept * bad.stat().st_size)])
    with pytest.raises(InputError, match=r"bad\.jpg is damaged"):
        colours(calib(tmp_path))


def test_a_folder_without_images_is_refused(tmp_path):
    (tmp_path / "images").mkdir()
    with pytest.raises(InputError, match="holds no images"):
        calib(tmp_path)


def test_masks_beside_the_images_are_not_calibrated_on(tmp_path):
    save(tmp_path / "set/images/a.png", solid(0))
    save(tmp_path / "set/labels/a.png", quarters())
    assert colours(calib(tmp_path, path="set")) == [RGB[0].tolist()]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_rotated_images_are_fed_upright(tmp_path, orientation, suffix):
    save(tmp_path / f"images/a.{suffix}", as_stored(RGB[quarters()], orientation), orientation)
    (feed,) = calib(tmp_path).read()
    assert np.array_equal(feed["image"][0].argmax(0), quarters(8, 12))


def test_any_subset_can_be_read_again_in_any_order(tmp_path):
    for index in range(3):
        save(tmp_path / f"images/{index}.png", solid(index))
    assert colours(calib(tmp_path), np.array([2, 0, 2])) == RGB[[2, 0, 2]].tolist()


def test_a_fixed_batch_is_filled_from_the_start(tmp_path):
    for index in range(3):
        save(tmp_path / f"images/{index}.png", solid(index))
    samples = calib(tmp_path, model=("float[2,3,8,12] out", "out = Relu(image)", "float[2,3,8,12] image"))
    assert len(samples) == 2
    assert [feed["image"][:, :, 0, 0].argmax(1).tolist() for feed in samples.read()] == [[0, 1], [2, 0]]


def test_the_digest_follows_content_and_processing_but_not_place(tmp_path):
    save(tmp_path / "images/a.bmp", solid(0))
    first = calib(tmp_path).digest
    shutil.copytree(tmp_path / "images", tmp_path / "moved")
    assert calib(tmp_path, path="moved").digest == first
    assert calib(tmp_path, RAW | {"color": "bgr"}).digest != first
    save(tmp_path / "images/a.bmp", solid(1))
    assert calib(tmp_path).digest != first


def test_a_video_gives_frames_spread_over_its_length(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAMES", 4)
    writer = cv2.VideoWriter(str(tmp_path / "walk.AVI"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (32, 32))
    for number in range(10):
        writer.write(np.full((32, 32, 3), 20 * number, np.uint8))
    writer.release()
    samples = calib(tmp_path, path="walk.AVI")
    assert [round(colour[0] / 20) for colour in colours(samples)] == [0, 3, 6, 9]
    assert [round(colour[0] / 20) for colour in colours(samples, [3, 1])] == [9, 3]
    (tmp_path / "bad.mp4").write_text("no video")
    with pytest.raises(InputError, match=r"bad\.mp4 is damaged"):
        calib(tmp_path, path="bad.mp4")


def test_reading_ahead_is_bounded():
    started = []
    results = threads.ahead(lambda index=index: started.append(index) or index for index in range(1000))
    assert next(results) == 0
    time.sleep(0.05)
    assert len(started) <= 16
    assert list(results) == list(range(1, 1000))


@pytest.mark.parametrize("form", ["plain", "with batch axis", "column order", "npz", "compressed"])
def test_ready_tensors_arrive_unchanged(tmp_path, form):
    values = np.arange(24.0).reshape(4, 2, 3)
    path = tmp_path / ("x.npz" if form in ("npz", "compressed") else "x.npy")
    stored = {"with batch axis": values[:, None], "column order": np.asfortranarray(values)}.get(form, values)
    {"npz": np.savez, "compressed": np.savez_compressed}.get(form, np.save)(path, stored)
    feeds = [feed["x"] for feed in TensorSamples(path, [X]).read([3, 1])]
    assert feeds[0].dtype == np.float32 and np.array_equal(feeds, values[[3, 1], None])


def test_several_inputs_are_matched_by_name(tmp_path):
    inputs = [X, TensorSpec("k", (), "int64")]
    np.savez(tmp_path / "x.npz", k=[7, 8], x=np.ones((2, 2, 3)))
    assert [(feed["x"].shape, feed["k"]) for feed in TensorSamples(tmp_path / "x.npz", inputs).read()] == [
        ((1, 2, 3), 7),
        ((1, 2, 3), 8),
    ]
    np.savez(tmp_path / "x.npz", k=[7], x=np.ones((2, 2, 3)))
    with pytest.raises(InputError, match="2 of 'x', 1 of 'k'"):
        TensorSamples(tmp_path / "x.npz", inputs)
    np.savez(tmp_path / "x.npz", j=[7], x=np.ones((1, 2, 3)))
    with pytest.raises(InputError, match=r"inputs are \['x', 'k'\]"):
        TensorSamples(tmp_path / "x.npz", inputs)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.array([0, np.nan]).repeat(6).reshape(2, 2, 3), "sample 1 holds NaN"),
        (np.full((1, 2, 3), -np.inf), "sample 0 holds NaN, infinity"),
        (np.full((1, 2, 3), 1e300), "too large for float32"),
        (np.zeros((4, 3, 2)), r"shape \[4, 3, 2\].*Save it as \[samples, 2, 3\]"),
        (np.zeros((0, 2, 3)), "first axis"),
        (np.array([{"a": 1}]), "holds object values"),
    ],
)
def test_bad_tensors_are_refused_with_the_file(tmp_path, values, message):
    np.save(tmp_path / "x.npy", values)
    with pytest.raises(InputError, match=rf"x\.npy.*{message}"):
        TensorSamples(tmp_path / "x.npy", [X])


def test_a_cut_tensor_file_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((4, 2, 3)))
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-20])
    with pytest.raises(InputError, match=r"x\.npy is damaged"):
        TensorSamples(tmp_path / "x.npy", [X])
