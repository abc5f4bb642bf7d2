import json
import tomllib

import pytest

import edgekit
from edgekit import InputError
from edgekit.cli import main
from tests.zoo.masks import SMALL, write_boxes

torch = pytest.importorskip("torch")

from edgekit.zoo import checkpoint, loop  # noqa: E402
from edgekit.zoo.segment.paving import PavingRecipe  # noqa: E402


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("boxes")
    write_boxes(root / "train"), write_boxes(root / "val", 4, seed=1)
    (root / "classes.txt").write_text("background\nbox\n")
    return root


@pytest.fixture(scope="module")
def trained(data):
    return edgekit.zoo.train("paving", data, output=data / "run", steps=50, options=SMALL)


def test_it_learns_and_scores_on_the_held_out_split(trained, data):
    assert trained.run.scores[str(data / "val")]["images"] == 4
    assert trained.run.scores[str(data / "val")]["per_class"]["box"] > 70


@pytest.mark.parametrize("half", [False, True])
def test_the_export_is_ready_to_score_and_scores_the_same(trained, data, tmp_path, half):
    exported = edgekit.zoo.export(trained.folder, output=tmp_path / "out", half=half)
    assert exported.difference < 1e-4
    assert (exported.model.stat().st_size < 450_000) == half
    assert tomllib.loads(exported.config.read_text())["output"]["classes"] == ["background", "box"]
    wanted = trained.run.scores[str(data / "val")]["mIoU"]
    assert edgekit.eval(config=exported.config).scores.value == pytest.approx(wanted, abs=0.2)

    exported.config.write_text("# edited")
    with pytest.raises(InputError, match=r"edgekit\.toml exists and differs"):
        edgekit.zoo.export(trained.folder, output=tmp_path / "out", half=half)
    assert exported.config.read_text() == "# edited"


def test_a_killed_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    def train(name, **more):
        edgekit.zoo.train("paving", data, output=tmp_path / name, steps=6, options=SMALL, **more)
        return checkpoint.read(tmp_path / name).weights

    whole, calls, loss = train("whole"), [], PavingRecipe.loss

    def dying(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(loop, "_SAVE_EVERY", 0)
    monkeypatch.setattr(PavingRecipe, "loss", dying)
    with pytest.raises(KeyboardInterrupt):
        train("killed")
    resumed, steps = train("killed"), len(calls) - 1
    assert steps == 6
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    assert not torch.equal(whole["classify.weight"], train("other", seed=1)["classify.weight"])


def test_a_finished_run_is_not_trained_again_or_overwritten(trained, data):
    before = checkpoint.read(trained.folder).weights
    edgekit.zoo.train("paving", data, output=trained.folder, steps=50, options=SMALL)
    with pytest.raises(InputError, match=r"holds a run with rate = 0\.004, not 0\.1"):
        edgekit.zoo.train("paving", data, output=trained.folder, options=SMALL | {"rate": 0.1})
    after = checkpoint.read(trained.folder).weights
    assert all(torch.equal(before[name], after[name]) for name in before)


def test_the_clock_ends_with_whichever_limit_comes_first():
    assert loop.Clock(steps=100, minutes=1, step=10, seconds=30).progress() == 0.5
    assert loop.Clock(steps=100, minutes=1, step=80, seconds=30).progress() == 0.8
    assert loop.Clock(steps=None, minutes=1, step=10**6, seconds=90).progress() == 1


def test_the_command_keeps_to_its_minutes_and_starts_from_other_weights(trained, data, tmp_path, capsys):
    settings = [part for key, value in SMALL.items() for part in ("--set", f"{key}={value}")]
    given = ["--data", str(data), "-o", str(tmp_path), "--init", str(trained.folder), "--set", "rate=1e-6"]
    assert main(["zoo", "train", "Paving", *given, *settings, "--minutes", "0.001", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["clock"]["steps"] is None
    assert result["scores"][str(data / "val")]["mIoU"] > 70


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "pavin"}, "Did you mean paving"),
        ({"options": {"widht": 64}}, "Did you mean width"),
        ({"options": {"size": [100, 100]}}, "multiple of 16"),
        ({"steps": 0}, "at least 1"),
        ({"minutes": float("nan")}, "above 0"),
        ({"data": "absent"}, "absent is not a folder"),
        ({"init": "absent"}, "absent does not exist"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(data, tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        edgekit.zoo.train(**{"name": "paving", "data": data, "output": tmp_path / "run"} | arguments)
    assert not any(tmp_path.iterdir())


def test_a_file_that_is_no_checkpoint_is_refused(tmp_path):
    torch.save({"a": torch.zeros(1)}, tmp_path / checkpoint.NAME)
    with pytest.raises(InputError, match="not a checkpoint"):
        edgekit.zoo.export(tmp_path)
