import re

import pytest

from edgekit.config import Config, load_config
from edgekit.runtime.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "edgekit.toml").write_text(text, encoding="utf-8")
        return load_config(tmp_path / "edgekit.toml")

    return load


def test_paths_are_relative_to_the_file(load, tmp_path):
    config = load(
        'model = "m.onnx"\n[output]\ndecoder = "d.py:f"\nclasses = "c.txt"\n'
        "[data]\ncalib = '..\\images'\n[compile]\ntarget = 'board.toml'\noutput = 'out'"
    )
    assert (config.model, config.output.decoder) == (f"{tmp_path}/m.onnx", f"{tmp_path}/d.py:f")
    assert (config.output.classes, config.data.calib) == (tmp_path / "c.txt", tmp_path.parent / "images")
    assert (config.compile.target, config.compile.output) == (f"{tmp_path}/board.toml", tmp_path / "out")


def test_with_no_path_the_working_folder_is_used(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config(None) == Config()
    load('model = "timm:resnet18"')
    assert load_config(None).model == "timm:resnet18"
    with pytest.raises(InputError, match=r"Cannot read other\.toml"):
        load_config("other.toml")


def test_spelling_case_and_byte_order_mark_do_not_matter(load):
    config = load(
        '\ufefftask = "Segment"\r\n[input]\ncolor = "Grey"\nsize = 64\n[compile]\nmax_drop = "None"'
    )
    assert (config.task, config.input.color, config.input.size) == ("segment", "gray", (64, 64))
    assert config.compile.max_drop == "none"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[input]\ncolour = "rgb"', "unknown key [input] colour. Did you mean [input] color?"),
        ("mean = 3", "unknown key mean. Did you mean [input] mean?"),
        ('[data]\ntask = "depth"', "Did you mean task?"),
        ("[inputs]", "Did you mean input?"),
        ("[data]\nzzz = 1", "The keys there are calib, val"),
        (
            'task = "track"',
            "task should be 'classify', 'segment', 'detect', 'depth' or 'regress', not 'track'",
        ),
        (
            "[compile]\nmax_drop = -1",
            "[compile] max_drop should be greater than or equal to 0 or should be 'none'",
        ),
        ("[input]\nsize = [1, 3, 8, 8]", "[input] size should be [height, width]"),
        ("[input]\nstd = [1, 0, 1]", "std should be above 0"),
        ("[input]\nmean = nan", "[input] mean should be a finite number"),
        ('[output]\ndecoder = "ssd"', "should be one of yolox"),
        ("task = segment", "is not valid TOML"),
        (
            "[input]\nmean = [0.485, 0.456, 0.406]\nstd = [0.229, 0.224, 0.225]",
            "Write mean = [123.675, 116.28, 103.53] and std = [58.395, 57.12, 57.375]",
        ),
        ("[input]\nmean = 0.5\nstd = 1", "Write mean = [127.5] and std = [255.0]"),
        ("[input]\nmean = 0\nstd = 0.5", "Write std = [127.5]"),
        ("[input]\nmean = 127.5\nstd = 0.0078125", "Write std = [128.0]"),
    ],
)
def test_a_fault_is_named_with_the_way_out(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


@pytest.mark.parametrize(("mean", "std"), [(0, 1), (0, 255), (104, 1), (110.3, 18393.2)])
def test_unusual_but_real_normalisations_pass(load, mean, std):
    settings = load(f"[input]\nmean = {mean}\nstd = {std}").input
    assert (settings.mean, settings.std) == ([mean], [std])
