import csv
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

# ruff: noqa: E402
from benchmarks.detector import SEEDS, best_found
from edgekit import zoo
from edgekit.jobs import Outcome
from edgekit.runtime.errors import InputError, ToolError
from edgekit.target import load_target
from edgekit.zoo.fcos.architecture import Architecture, read_architecture
from edgekit.zoo.fcos.decoder import Decoder
from edgekit.zoo.fcos.photos import read_photos
from edgekit.zoo.nas import candidate, features, judge
from edgekit.zoo.nas.board import refused_by
from edgekit.zoo.nas.controller import Controller, RandomSearch
from edgekit.zoo.nas.spaces import HeadSpace, PyramidSpace
from tests.zoo.blobs import OPTIONS, without_download, write_blobs

SMALL = OPTIONS | {"steps": 2, "views": 8, "batch": 2, "round": 2, "pyramid_width": 16, "head_width": 16}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    without_download(monkeypatch)
    return write_blobs(tmp_path / "blobs", 10, seed=0)


class InProcess:
    """Runs the real job without PyTorch's start-up, and lets one job be killed."""

    def __init__(self, killed=None):
        self.killed, self.count = killed, 0

    def __call__(self, jobs, workers, scheduler):
        for index, job in reversed(list(enumerate(jobs))):
            self.count += 1
            if self.count == self.killed:
                yield index, Outcome(-9, "The job was ended by signal 9.")
                continue
            with tempfile.TemporaryDirectory() as folder:
                candidate.try_candidates(json.loads(json.dumps(job.request)), Path, Path(folder))
                yield index, Outcome(0, "", {file.name: file.read_bytes() for file in Path(folder).iterdir()})


@pytest.mark.parametrize("seed", SEEDS)
def test_the_controller_beats_random_search(seed):
    assert best_found(Controller, seed) > best_found(RandomSearch, seed) + 0.1


def test_any_row_of_the_spaces_builds_a_decoder():
    pyramids, heads = PyramidSpace(), HeadSpace()
    assert (pyramids.sizes[:5], pyramids.sizes[-5:], heads.sizes) == (
        [3, 3, 5, 5, 2],
        [9, 9, 5, 5, 2],
        [7] * 7,
    )
    rows = (Controller(space.sizes, 0).propose(12).tolist() for space in (pyramids, heads))
    maps = [torch.randn(2, 8, side, side) for side in (20, 10, 5)]
    for first, second in zip(*rows, strict=True):
        built = heads.build(second, pyramids.build(first, Architecture()))
        decoder = Decoder(Architecture(**built.model_dump()), [8] * 3, (16, 16), 3)
        levels = decoder(maps)
        assert [level.classes.shape[1:] for level in levels] == [(3, n, n) for n in (20, 10, 5, 3, 2)]
        sum(each.sum() for level in levels for each in level).backward()
        assert all(parameter.grad is not None for parameter in decoder.parameters())


def test_what_each_target_drops():
    dropped = {name: refused_by(load_target(name)) for name in ("cpu", "jetson-tx1", "atlas310", "zcu102")}
    assert dropped["cpu"] == []
    assert dropped["jetson-tx1"] == dropped["atlas310"] == ["deformable3"]
    assert dropped["zcu102"] == ["deformable3", "GroupNorm"]


def test_the_reward_comes_from_other_images(data):
    trained, held = features.split(read_photos([data], ["red"]), seed=0)
    assert (len(trained), len(held), len({photo.path for photo in trained + held})) == (8, 2, 10)


def test_a_killed_search_goes_on_to_the_same_result(data, monkeypatch):
    def search(output, jobs, **changes):
        monkeypatch.setattr(judge, "run_jobs", jobs)
        settings = {"target": "zcu102", "pyramids": 4, "heads": 2, "options": SMALL} | changes
        return zoo.search(data, output=output, **settings)

    whole = search("whole", InProcess())
    with pytest.raises(ToolError, match="signal 9"):
        search("killed", InProcess(killed=3))
    resumed = search("killed", rest := InProcess())
    assert rest.count == 3
    assert resumed.best() == whole.best()

    found = read_architecture(resumed.path)
    pyramids, heads = resumed.stages["pyramid"], resumed.stages["head"]
    assert found.pyramid == max(pyramids, key=lambda each: each.reward).trial.architecture.pyramid
    assert found == max(heads, key=lambda each: each.reward).trial.architecture
    assert {each.trial.architecture.head for each in pyramids} == {None}
    assert found.norm == "batch"
    assert "deformable" not in Path("killed/search.json").read_text()
    rows = list(csv.DictReader(Path("killed/rewards.csv").read_text().splitlines()))[:4]
    prices = [(-float(row["reward"]) - float(row["loss"])) / float(row["estimated_ms"]) for row in rows]
    assert prices[0] > 0
    np.testing.assert_allclose(prices, prices[0], rtol=0.01)

    with pytest.raises(InputError, match="seed = 0, not 1"):
        search("killed", InProcess(), seed=1)


def test_candidates_run_as_jobs_of_their_own(data):
    found = zoo.search(data, pyramids=0, heads=2, per_job=2, options=SMALL)
    assert (found.architecture.pyramid, found.architecture.norm) == (None, "group")
    assert all(each.reward == -each.trial.loss < 0 for each in found.stages["head"])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"pyramids": 0, "heads": 0}, "count candidates"),
        ({"strategy": "greedy"}, "ppo or random"),
        ({"target": "zcu"}, "Unknown target"),
        ({"output": "blobs"}, "holds files"),
        ({"options": SMALL | {"focus": "green"}}, "not among the classes"),
    ],
)
def test_a_bad_request_writes_nothing(data, settings, words):
    with pytest.raises(InputError, match=words):
        zoo.search(data, **{"options": SMALL} | settings)
    assert not Path("runs").exists()
    assert not (data / "search.json").exists()
