"""Recordings, calibration files and range sensors' files."""

import json

import cv2
import numpy as np
import pytest

from edgekit import InputError
from edgekit.assist.calibration import camera_of, laser_of, read_calibration
from edgekit.assist.sensor_files import read_depth, read_points, read_scan
from edgekit.assist.sources import Recording
from tests.assist.scenes import SIZE, write_recording

KITTI = """P0: 1 0 0 0 0 1 0 0 0 0 1 0
P2: 700 0 600 45 0 710 170 0.2 0 0 1 0.003
R0_rect: 0.9999 0.0098 -0.0074 -0.0099 0.9999 -0.0043 0.0074 0.0044 1
Tr_velo_to_cam: 0.0075 -1 -0.0006 -0.004 0.0148 0.0007 -0.9999 -0.076 0.9999 0.0075 0.0148 -0.27
"""


def written(path, text):
    path.write_bytes(text.encode())
    return path


def test_a_recording_pairs_its_files_in_number_order_and_a_lost_one_is_none(tmp_path):
    folder = write_recording(tmp_path, 4)
    (folder / "depth/9.png").unlink()
    written(folder / "images/10.png", "damaged")
    written(folder / "times.txt", "100.0\r\n100.2\r\n\r\n100.4\r\n100.6\r\n")
    recording = Recording(folder)
    frames = list(recording)
    assert [f.depth is not None and f.depth[0, 0] for f in frames] == pytest.approx([9, False, False, 9.003])
    assert [f.image is None for f in frames] == [False, False, True, False]
    assert [*(f.time for f in frames), recording.rate] == pytest.approx([0, 0.2, 0.4, 0.6, 5])
    assert frames[0].camera[:5] == (SIZE, 100, 100, 71.5, 47.5) and not frames[0].camera.assumed


@pytest.mark.parametrize(
    ("depth", "message"),
    [(np.ones(SIZE, np.uint8), "no scale"), (np.ones((96, 96), np.uint16), "not show the same view")],
)
def test_depth_that_is_not_metric_or_not_aligned_is_refused(tmp_path, depth, message):
    cv2.imwrite(str(write_recording(tmp_path, 1) / "depth/8.png"), depth)
    with pytest.raises(InputError, match=message):
        Recording(tmp_path)


def test_a_recording_that_does_not_fit_together_is_refused(tmp_path):
    folder = write_recording(tmp_path, 1)
    written(folder / "times.txt", "1\n2\n")
    with pytest.raises(InputError, match="1 rising times"):
        Recording(folder)
    (folder / "depth/8.png").rename(folder / "depth/other.png")
    with pytest.raises(InputError, match=r"named like an image, such as 8\.png"):
        Recording(folder, rate=5)
    (folder / "images").rename(folder / "pictures")
    with pytest.raises(InputError, match="no images/ folder"):
        Recording(folder)


def test_depth_beyond_the_sensor_is_no_reading(tmp_path):
    cv2.imwrite(str(tmp_path / "d.png"), np.array([[0, 1500, 12000, 65535]], np.uint16))
    np.save(tmp_path / "d.npy", [[np.nan, 1.5, 12, np.inf]])
    for path in tmp_path.iterdir():
        assert read_depth(path)[0].tolist() == pytest.approx([0, 1.5, 12, 0])
        assert read_depth(path, most=10)[0].tolist() == pytest.approx([0, 1.5, 0, 0])


def test_kittis_matrices_project_as_kitti_defines(tmp_path):
    values = read_calibration(written(tmp_path / "calib.txt", KITTI), {})
    camera = camera_of(values, (375, 1242))
    p2, rectify, move = (np.array(line.split()[1:], float).reshape(3, -1) for line in KITTI.splitlines()[1:])
    point = np.array([8.0, 1.5, -1.0, 1.0])
    u, v, w = p2 @ np.append(rectify @ move @ point, 1)
    assert camera.project((laser_of(values, camera) @ point)[None])[0] == pytest.approx([u / w, v / w])


def test_a_calibration_is_scaled_to_the_frames_and_places_the_laser(tmp_path):
    text = "\ufeff# rig\r\nFocal = 200\r\nimage-width 288\r\n\r\nheight: 1.5\r\npitch: 0 # level\r\n"
    values = read_calibration(written(tmp_path / "c.txt", text), {"laser_height": "1", "laser_pitch": 30})
    camera = camera_of(values, SIZE)
    assert camera[1:7] == pytest.approx((100, 100, 71.5, 47.5, 1.5, 0))
    # Tilted by 30 degrees at 1 m, the middle beam meets the ground after 2 m.
    assert laser_of(values, camera) @ [2, 0, 0, 1] == pytest.approx([0, 1.5, 3**0.5])
    assert camera_of(read_calibration(tmp_path / "c.txt", {"fov": 90}), SIZE).fx == pytest.approx(72)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hieght: 1.2", "Did you mean height"),
        ("height: 140", "in metres"),
        ("height: 1,4", "one number"),
        ("focal: 4.2", "in pixels"),
        ("fov: 60\nfov: 70", "twice"),
        ("P2: 1 2 3", "12 numbers"),
        ("laser_height: 1", "also needs height, pitch, laser_pitch"),
        ("focal: 600\ncx: 320", "image_width"),
    ],
)
def test_a_wrong_calibration_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        camera_of(read_calibration(written(tmp_path / "c.txt", text), {}), SIZE)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.json",
            '{"angle_min": 0.5, "angle_increment": -0.5, "range_max": 9, "ranges": [1.5, 20, ".inf"]}',
        ),
        ("a.json", json.dumps({"angles": [0.5, 0, -0.5], "ranges": [1.5, None, float("inf")]})),
        ("a.csv", "0.5,1.5\n0,\n-0.5,inf\n"),
        ("a.csv", "\ufeffScan 1\r\n\r\nRange (m);Angle\r\n1,5;0,5\r\nNaN;0\r\n;\r\nInf;-0,5\r\n"),
    ],
)
def test_a_scan_keeps_its_gaps(tmp_path, name, text):
    np.testing.assert_equal(
        tuple(read_scan(written(tmp_path / name, text))), ([0.5, 0, -0.5], [1.5, np.nan, np.inf])
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"ranges": [1]}', "lacks 'angle_min'"),
        ("a.csv", "-60,1\n60,1", "radians"),
        ("a.csv", "angle,range_mm\n0,1000", "metres"),
        ("a.csv", "0,1\n0.1,far", "line 2"),
        ("a.csv", "angle,range\n(0.5),1\n0,1", "line 2"),
    ],
)
def test_a_wrong_scan_is_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_scan(written(tmp_path / name, text))


def test_points_come_in_metres_and_never_from_a_pickle(tmp_path):
    np.savez(tmp_path / "a.npz", xyz_cm=np.array([[150, -25, 0]], np.int16))
    np.save(tmp_path / "a.npy", [[1.5, -0.25, 0], [np.nan, 0, 0]])
    np.array([1.5, -0.25, 0, 0.7], "<f4").tofile(tmp_path / "a.bin")
    assert [read_points(path).tolist() for path in tmp_path.iterdir()] == [[[1.5, -0.25, 0]]] * 3
    np.save(tmp_path / "b.npy", np.array([{}]))
    with pytest.raises(InputError, match="no plain array"):
        read_points(tmp_path / "b.npy")
