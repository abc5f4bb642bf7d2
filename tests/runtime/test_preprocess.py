import cv2
import numpy as np
import pytest

from edgekit.runtime.preprocess import Preprocessor

IMAGE = {"layout": "nchw", "channels": 3, "height": 8, "width": 8, "dtype": "float32", "color": "rgb"}
IMAGE |= {"mean": [10, 20, 30], "std": [2, 4, 5], "resize": "stretch", "pad_value": 114, "pad_at": "center"}
IMAGE |= {"crop_fraction": 1.0, "antialias": False}
FRAME = np.random.default_rng(0).integers(0, 256, (16, 32, 3), np.uint8)


def fed(frame, **settings):
    preprocessor = Preprocessor(IMAGE | settings)
    return preprocessor.tensor(preprocessor.fit(frame)[0])


@pytest.mark.parametrize(("color", "wanted"), [("rgb", [122.5, -5, -6]), ("bgr", [-5, -5, 45])])
def test_pure_red_reaches_its_channel(color, wanted):
    assert fed(np.full((4, 4, 3), (0, 0, 255), np.uint8), color=color)[0, :, 0, 0].tolist() == wanted


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_both_layouts_match_plain_numpy(dtype):
    wanted = ((cv2.resize(FRAME, (8, 8))[..., ::-1] - np.array([10, 20, 30])) / [2, 4, 5]).astype(dtype)[None]
    np.testing.assert_array_equal(fed(FRAME, layout="nhwc", dtype=dtype), wanted, strict=True)
    np.testing.assert_array_equal(fed(FRAME, dtype=dtype), wanted.transpose(0, 3, 1, 2), strict=True)


@pytest.mark.parametrize(("layout", "shape"), [("nchw", (1, 1, 8, 8)), ("nhwc", (1, 8, 8, 1))])
def test_a_grey_model_gets_luminance(layout, shape):
    red = np.full((4, 6, 3), (0, 0, 255), np.uint8)
    tensor = fed(red, channels=1, color="gray", mean=[0], std=[1], dtype="uint8", layout=layout)
    np.testing.assert_array_equal(tensor, np.full(shape, 76, np.uint8), strict=True)


@pytest.mark.parametrize(("pad_at", "top"), [("center", 2), ("top-left", 0)])
def test_letterbox_pads_and_tells_where_the_frame_lies(pad_at, top):
    pixels, placement = Preprocessor(IMAGE | {"resize": "letterbox", "pad_at": pad_at}).fit(FRAME)
    wanted = np.full((8, 8, 3), 114)
    wanted[top : top + 4] = cv2.resize(FRAME, (8, 4))
    assert np.array_equal(pixels, wanted) and placement == (16, 32, 0.25, 0.25, 0, top)


def test_crop_takes_the_centre_but_leaves_a_prepared_frame_alone():
    preprocessor = Preprocessor(IMAGE | {"resize": "crop", "crop_fraction": 0.5})
    pixels, placement = preprocessor.fit(FRAME)
    assert np.array_equal(pixels, FRAME[4:12, 12:20]) and placement == (16, 32, 1, 1, -12, -4)
    assert np.array_equal(preprocessor.fit(FRAME[:8, :8])[0], FRAME[:8, :8])


def test_antialiasing_averages_every_pixel():
    pixels, _ = Preprocessor(IMAGE | {"antialias": True}).fit(FRAME)
    assert np.abs(pixels - FRAME.reshape(8, 2, 8, 4, 3).mean(axis=(1, 3))).max() <= 0.5
