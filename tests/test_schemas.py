import json
import tomllib
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import edgekit
from tests.tiny import CONFIG, compile_tiny, write_segmenter

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", ["config", "manifest"])
def test_the_published_schema_is_current(name):
    published = json.loads((ROOT / f"docs/schemas/{name}.json").read_text())
    assert published == edgekit.schema(name), f"run: edgekit schema {name} > docs/schemas/{name}.json"


def test_real_settings_fit_and_wrong_ones_do_not():
    fits = jsonschema.Draft202012Validator(edgekit.schema("config")).is_valid
    for path in (ROOT / "edgekit.toml", *ROOT.glob("benchmarks/configs/*.toml")):
        assert fits(tomllib.loads(path.read_text())), path
    assert fits(tomllib.loads(CONFIG + 'matrix = {prune = [0, "auto"], precisions = ["int8"]}'))
    assert fits({"input": {"size": 224}, "data": {"ignore": 11}})
    for wrong in ('task = "segmnet"', "input.colour = 1", "compile.prune = 1.5", 'matrix.targets = "cpu"'):
        assert not fits(tomllib.loads(wrong)), wrong


@pytest.mark.parametrize("target", ["cpu", "jetson-tx1", "atlas310", "zcu102"])
def test_a_real_manifest_fits(target, tmp_path):
    manifest = json.loads((compile_tiny(tmp_path, target=target) / "manifest.json").read_text())
    jsonschema.validate(manifest, edgekit.schema("manifest"))
    del manifest["figures"]["accuracy"]["origin"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(manifest, edgekit.schema("manifest"))


def test_a_manifest_without_labels_fits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("calib.npy", np.random.default_rng(0).normal(size=(8, 3, 16, 24)).astype(np.float32))
    bundle = edgekit.compile(write_segmenter(tmp_path / "tiny.onnx"), calib="calib.npy").bundle
    jsonschema.validate(json.loads((bundle / "manifest.json").read_text()), edgekit.schema("manifest"))
