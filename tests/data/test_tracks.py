from math import pi

import numpy as np
import pytest

from edgekit.data import kitti
from edgekit.data.scenes.walks.encounters import Encounter
from edgekit.data.tracks import Track
from edgekit.runtime.errors import InputError
from edgekit.runtime.nms import overlaps

P2 = "P2: 700 0 620 0 0 700 187 0 0 0 1 0\n"


def track(distances, reach=1.0):
    times = np.arange(len(distances), dtype=float)
    values = np.column_stack([np.tile([0.5, 0.5, 0.2, 0.4], (len(times), 1)), distances])
    return Track("any", reach, times, values, np.column_stack([times, distances]))


def write_sequence(folder, name="0000", speed=5.0):
    """A car 4 m long, seen from behind, whose middle starts 17 m ahead."""
    rows = ["0 -1 DontCare -1 -1 -10 1 1 9 9 -1000 -1000 -1000 -10 -1 -1 -1"]
    rows += [
        f"{i} 7 Car 0 0 0 620 187 760 257 1.5 1.8 4 1 1.6 {17 - speed * i / 10} {-pi / 2}" for i in range(25)
    ]
    for part, text in (("label_02", "\n".join(rows) + "\n"), ("calib", P2)):
        (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / part / f"{name}.txt").write_text(text)
    return folder / "label_02" / f"{name}.txt"


def test_arrivals_come_from_the_future_and_are_unknown_where_it_is_too_short():
    assert track([4, 3, 2, 0, 2]).arrivals() == pytest.approx([2.5, 1.5, 0.5, 0, np.nan], nan_ok=True)
    assert track([9] * 8).arrivals() == pytest.approx([np.inf] * 2 + [np.nan] * 6, nan_ok=True)
    assert track(np.arange(8, -1, -1.0)).arrivals()[:3].tolist() == [np.inf, 6, 5]


def test_a_detectors_noise_has_its_stated_levels_and_leaves_the_track_alone():
    exact = track(np.full(4000, 4.0))
    noisy = exact.as_detected(np.random.default_rng(0)).readings
    boxes = np.hstack([noisy[:, :2] - noisy[:, 2:4] / 2, noisy[:, :2] + noisy[:, 2:4] / 2])
    assert overlaps(np.array([[0.4, 0.3, 0.6, 0.7]]), boxes).mean() == pytest.approx(0.91, abs=0.005)
    assert (len(noisy) / 4000, noisy[:, 4].std()) == pytest.approx((0.95, 0.02 * 2**0.5), rel=0.03)
    assert (exact.readings[:, 4] == 4).all()


def test_a_kitti_track_is_read_to_its_nearest_corner(tmp_path):
    (car,) = kitti.read_tracks(write_sequence(tmp_path))
    assert car.readings[0] == pytest.approx([0.55, 0.525, 0.1, 0.05, 15])
    assert (car.group, car.arrivals()[0]) == ("vehicles", pytest.approx(2.0))


@pytest.mark.parametrize("separator", ["\t", ";", ", ", "  "])
def test_kitti_labels_as_a_spreadsheet_saves_them(tmp_path, separator):
    file = write_sequence(tmp_path)
    clean, rows = kitti.read_tracks(file)[0], file.read_text().lower().splitlines()[::-1]
    file.write_text("\ufeff" + "\r\n\r\n".join(["Frame id type", *rows]).replace(" ", separator))
    assert np.array_equal(kitti.read_tracks(file)[0].readings, clean.readings)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" 1.8 ", " 1,8 ", "line 2 has 18 values"),
        (" 760 ", " nan ", "line 2: x2 is 'nan'"),
        (" 760 ", " 140 ", "ends before it starts"),
        ("\n1 7", "\n0 7", "track 7 is in frame 0 twice"),
        ("\n1 7", "\n1.5 7", "whole numbers"),
        (" Car 0 0", "", "line 2 has 14 values"),
    ],
)
def test_bad_kitti_labels_are_named(tmp_path, old, new, message):
    file = write_sequence(tmp_path)
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        kitti.read_tracks(file)


def test_kitti_labels_need_their_calibration(tmp_path):
    file = write_sequence(tmp_path)
    (tmp_path / "calib/0000.txt").unlink()
    with pytest.raises(InputError, match="needs its calib"):
        kitti.read_tracks(file)


def test_rendered_readings_follow_the_true_distances():
    tracks = [each for seed in (0, 1) for each in Encounter(seed).tracks()]
    misses = np.concatenate([t.readings[:, 4] / np.interp(t.times, *t.path.T) - 1 for t in tracks])
    assert {each.group for each in tracks} == {"static", "walking", "fast"}
    assert np.median(np.abs(misses)) < 0.015 and (np.abs(misses) > 0.2).mean() < 0.02
