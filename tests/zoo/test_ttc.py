from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

from edgekit import zoo
from edgekit.data.tracks import Track
from edgekit.runtime.errors import InputError
from tests.data.test_tracks import write_sequence

torch = pytest.importorskip("torch")

from edgekit.zoo import checkpoint  # noqa: E402
from edgekit.zoo.ttc.network import SimpleTTC  # noqa: E402
from edgekit.zoo.ttc.samples import Samples, distance_over_speed, varied  # noqa: E402

EXAMPLE = Path(__file__).parents[2] / "examples" / "simple-ttc"


def approach(speed, height=1.7, reach=1.0):
    """It comes within reach after 5 s."""
    times = np.arange(120) / 10
    distance = reach + speed * (5 - times)
    d = distance[:48]
    values = np.column_stack([0.5 + 0.1 / d, 0.5 + (1.5 - height / 2) / 2 / d, 0.25 / d, height / 2 / d, d])
    return Track("any", reach, times[:48], values, np.column_stack([times, distance]))


def run(file, frames):
    session = ort.InferenceSession(file)
    return np.array([session.run(None, {"frames": one[None]})[0].item() for one in frames])


def test_the_network_has_eight_layers_of_sixty():
    shapes = [tuple(p.shape) for p in SimpleTTC(8, 60).parameters() if p.ndim == 2]
    assert shapes == [(60, 15), *[(60, 60)] * 7, (1, 60)]


def test_on_exact_steady_motion_arithmetic_gives_the_labels():
    samples = Samples.of([approach(2.0, reach=3.0)])
    assert samples.seconds == pytest.approx(5 - np.arange(2, 48) / 10)
    assert distance_over_speed(samples.raw, samples.span) == pytest.approx(samples.seconds, abs=1e-3)
    assert distance_over_speed(samples.fitted, 0.2) == pytest.approx(samples.seconds, abs=1e-3)
    assert samples.errors(samples.seconds + 0.25)["all"] == pytest.approx(0.25)


def test_varied_tracks_keep_their_labels_true():
    samples = Samples.of(varied([approach(2.0)] * 40, np.random.default_rng(0)))
    error = np.abs(distance_over_speed(samples.fitted, 0.2) - samples.seconds)[samples.arriving]
    assert np.median(error) < 0.08


@pytest.mark.parametrize(("speed", "height"), [(0.7, 0.8), (1.3, 0.8), (2.5, 1.7), (6.0, 1.4)])
def test_the_example_times_slow_low_and_fast_obstacles(speed, height):
    samples = Samples.of([approach(speed, height).as_detected(np.random.default_rng(0))])
    assert np.abs(run(EXAMPLE / "simple-ttc.onnx", samples.fitted) - samples.seconds)[10:].mean() < 0.16


def test_training_learns_holds_val_out_and_exports_what_it_learnt(tmp_path):
    speeds = 5, 7, 6, 4.5, 5.2, 5.5, 6.3, 6.6
    files = [write_sequence(tmp_path / "kitti", f"000{i}", speed) for i, speed in enumerate(speeds)]
    request = {"output": tmp_path / "run", "steps": 600, "options": {"batch": 128, "layers": 3}}
    with pytest.raises(InputError, match="none is left"):
        zoo.train("simple-ttc", files[2], val=tmp_path / "kitti", **request)
    trained = zoo.train("simple-ttc", tmp_path / "kitti", val=files[2], **request)
    assert trained.run.scores["KITTI"]["SimpleTTC"]["all"] < 0.2

    exported = zoo.export(tmp_path / "run")
    network, frames = SimpleTTC(3, 60), np.load(tmp_path / "run/val.npy")
    network.load_state_dict(checkpoint.read(tmp_path / "run").weights)
    wanted = network(torch.from_numpy(frames)).detach().numpy()[:, 0]
    assert run(exported.model, frames) == pytest.approx(wanted, abs=1e-4)
