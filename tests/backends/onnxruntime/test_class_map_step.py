import cv2
import numpy as np
import onnx
import pytest

import edgekit
from edgekit.config import Config
from edgekit.runtime import Model
from tests.graphs import Net, run


@pytest.mark.parametrize(
    ("factor", "coordinates", "stepped"),
    [(4, "half_pixel", True), (8, "pytorch_half_pixel", True), (4, "align_corners", False)],
)
def test_the_class_map_is_that_of_the_source_model(tmp_path, factor, coordinates, stepped):
    net = Net((1, 3, 32, 48))
    coarse = net.conv(net.x, 3, 5, strides=[4, 4])
    scales = np.array([1.0, 1, factor, factor])
    proto = net.proto(
        net.Resize(coarse, "", scales, mode="linear", coordinate_transformation_mode=coordinates)
    )
    onnx.save(proto, tmp_path / "model.onnx")
    config = Config(task="segment", input={"color": "bgr", "mean": 128, "std": 64})
    bundle = edgekit.compile(tmp_path / "model.onnx", config=config, precision="fp32", output=tmp_path / "b")

    pixels = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
    wanted = run(proto, {"x": (pixels.transpose(2, 0, 1)[None].astype(np.float32) - 128) / 64})[0][0].argmax(
        0
    )
    with Model(bundle.bundle) as model:
        assert bool(model.bundle.deploy.get("tail")) == stepped
        (ids,) = model.infer({"x": pixels[None]}).values()
        mask = model.predict(pixels).mask
    assert np.mean(ids[0] == wanted) > 0.999
    assert np.array_equal(mask, cv2.resize(ids[0], (48, 32), interpolation=cv2.INTER_NEAREST_EXACT))
