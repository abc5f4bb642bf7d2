import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import edgekit
from edgekit.cli import main
from tests.runtime.bundles import stripes, write_bundle


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_bundle(tmp_path / "bundle")


def save(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), stripes(seed)[0])
    return path


def test_a_folder_keeps_its_shape_and_a_bad_image_is_named(bundle, tmp_path):
    photos = tmp_path / "photos"
    for seed, name in enumerate(["a.png", "a.bmp", "day/a.png"]):
        save(photos / name, seed)
    (photos / "broken.jpg").write_text("no image")
    (photos / "notes.txt").write_text("stray")

    for _ in range(2):  # the second run must not take the first one's pictures for input
        result = edgekit.run(bundle, photos, output=photos)

    assert [record["mask"] for record in result.predictions] == [
        "a.bmp.mask.png",
        "a.png.mask.png",
        "day/a.mask.png",
    ]
    assert len(result.skipped) == 1 and "broken.jpg" in result.skipped[0]
    np.testing.assert_array_equal(cv2.imread(str(photos / "day/a.mask.png"))[..., 0], stripes(2)[1])
    np.testing.assert_array_equal(cv2.imread(str(photos / "a.png")), stripes(0)[0])
    assert result.predictions[2]["areas"][0] == {"class": 2, "name": "blue", "share": 0.5}
    lines = (photos / "predictions.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == result.predictions


def test_a_video_gives_a_video(bundle, tmp_path):
    writer = cv2.VideoWriter("walk.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (96, 64))
    for seed in range(6):
        writer.write(stripes(seed, 64, 96)[0])
    writer.release()

    result = edgekit.run(bundle, "walk.avi", frames=5)

    assert [record["areas"][0]["class"] for record in result.predictions] == [0, 1, 2, 0, 1]
    written = cv2.VideoCapture("predictions/bundle/walk.overlay.mp4")
    assert (written.get(cv2.CAP_PROP_FRAME_COUNT), written.get(cv2.CAP_PROP_FPS)) == (5, 10)


def test_ctrl_c_ends_a_camera_normally(bundle, monkeypatch):
    class Camera:
        frames = 3

        def __init__(self, number):
            assert number == 0

        def read(self):
            self.frames -= 1
            if self.frames < 0:
                raise KeyboardInterrupt
            return True, stripes(0, 64, 96)[0]

        def get(self, _):
            return 0

        def release(self):
            released.append(True)

    released = []
    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    result = edgekit.run(bundle, 0)
    assert result.frames == len((result.output / "predictions.jsonl").read_text().splitlines()) == 3
    assert released


def test_a_streams_password_is_not_repeated(bundle, monkeypatch):
    closed = SimpleNamespace(read=lambda: (False, None), release=lambda: None)
    monkeypatch.setattr(cv2, "VideoCapture", lambda address: closed)
    with pytest.raises(edgekit.InputError, match="no frame from rtsp://camera/live"):
        edgekit.run(bundle, "rtsp://admin:hunter2@camera/live")


def test_a_boards_bundle_is_simulated_here_and_says_so(tmp_path):
    bundle = write_bundle(tmp_path / "b", target={"name": "atlas310", "backend": "ascend"})
    result = edgekit.run(bundle, save(tmp_path / "a.png", 1), output=tmp_path / "out")
    assert (result.origin, result.predictions[0]["areas"][0]["name"]) == ("simulated", "green")


@pytest.mark.parametrize(("name", "message"), [("nothing.jpg", "does not exist"), ("bad.jpg", "is damaged")])
def test_bad_input_writes_nothing(bundle, tmp_path, capsys, name, message):
    (tmp_path / "bad.jpg").write_text("no image")
    assert main(["run", str(bundle), name]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "predictions").exists()


def test_names_are_printed_as_they_are(bundle, tmp_path, capsys):
    assert main(["run", str(bundle), str(save(tmp_path / "[red]:dog:.png", 1))]) == 0
    assert "[red]:dog:.png  green 50%" in capsys.readouterr().out


def test_what_a_decoder_prints_stays_out_of_the_json(tmp_path, capsys):
    bundle = write_bundle(tmp_path / "b", decoder="def decode(outputs, size): print('hi'); return outputs[0]")
    assert main(["run", str(bundle), str(save(tmp_path / "a.png", 0)), "-o", str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["frames"] == 1
