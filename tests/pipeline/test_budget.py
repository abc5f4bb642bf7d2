"""The accuracy budget, with and without labels."""

from dataclasses import replace

import numpy as np
import pytest

from edgekit import InputError
from edgekit.compress.quantize import damage
from edgekit.metrics import score
from edgekit.pipeline import judge
from tests.compiling import compile_proto, outputs, pictures
from tests.graphs import Net

WIDTH = 32


def fragile():
    """One layer reads the small difference of two large inputs, which no 8-bit grid holds."""
    net, eye = Net((1, WIDTH, 4, 4)), np.eye(WIDTH)[..., None, None]
    x = net.Relu(net.conv(net.x, WIDTH, WIDTH, kernel=1, name="first"))
    large = 500 * net.rng.normal(size=eye.shape)
    both = net.Conv(x, np.concatenate([large + eye, large]), np.zeros(2 * WIDTH), name="spread")
    x = net.Conv(both, np.concatenate([eye, -eye], axis=1), np.zeros(WIDTH), name="difference")
    x = net.conv(
        net.Relu(net.conv(x, WIDTH, WIDTH, kernel=1, name="sound")), WIDTH, WIDTH, kernel=1, name="late"
    )
    return net.proto(net.gemm(net.Flatten(x), 16 * WIDTH, 10, name="head"))


def labelled(folder, proto, shape, count=60):
    """The float model's own answers, so that it scores 100."""
    samples = pictures(count, shape, seed=5)
    np.save(folder / "val.npy", samples)
    np.save(folder / "labels.npy", outputs(proto, samples).argmax(axis=1))
    return {"val": folder / "val.npy", "labels": folder / "labels.npy", "config": {"task": "classify"}}


def compile_fragile(folder, **options):
    return compile_proto(folder, fragile(), pictures(64, (WIDTH, 4, 4)), **{"max_drop": None} | options)


def test_only_the_harmful_layers_are_lifted(tmp_path):
    data = labelled(tmp_path, fragile(), (WIDTH, 4, 4), 260)  # enough for the bootstrap to go in parts
    plain = compile_fragile(tmp_path, max_drop="none", **data)
    assert (plain.exit_code, plain.manifest["gates"]) == (0, [])
    assert plain.manifest["figures"]["accuracy"]["drop"]["value"] > 30
    result = compile_fragile(tmp_path, max_drop=6, **data)
    accuracy, samples = result.manifest["figures"]["accuracy"], np.load(data["val"])
    assert (result.exit_code, result.to_json()["lifted"]) == (0, ["spread", "difference"])
    right = outputs(result.bundle / "simulated.onnx", samples).argmax(axis=1) == np.load(data["labels"])
    assert accuracy["drop"]["value"] == pytest.approx(100 - 100 * right.mean())
    assert accuracy["drop"]["low"] <= accuracy["drop"]["value"] <= min(6, accuracy["drop"]["high"])
    assert any("ranked on calibration data" in note for note in result.manifest["notes"])


def test_a_target_that_cannot_lift_exits_4_with_the_bundle_marked(tmp_path):
    result = compile_fragile(tmp_path, target="zcu102", **labelled(tmp_path, fragile(), (WIDTH, 4, 4)))
    assert result.exit_code == 4
    assert [(gate["name"], gate["passed"]) for gate in result.manifest["gates"]] == [("max-drop", False)]
    assert (result.bundle / "deploy/model.xmodel").is_file()


def test_without_labels_the_drop_is_not_measured_and_layers_are_lifted_on_likeness(tmp_path):
    result = compile_fragile(tmp_path)
    figures = result.manifest["figures"]
    assert (result.exit_code, figures["accuracy"]["origin"]) == (0, "not measured")
    assert set(result.to_json()["lifted"]) == {"spread", "difference"}
    assert (figures["fidelity"]["samples"], figures["fidelity"]["held_aside"]) == (8, True)
    assert min(figures["fidelity"]["sqnr_db"].values()) > 20


def test_a_collapse_without_labels_exits_4(tmp_path):
    result = compile_fragile(tmp_path, target="zcu102")
    assert (result.exit_code, result.manifest["gates"][0]["name"]) == (4, "collapse")


def test_a_budget_without_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match="--max-drop needs labelled data"):
        compile_fragile(tmp_path, max_drop=1)
    assert not (tmp_path / "bundle").exists()


def wide():
    net = Net((1, 3, 8, 8))
    x = net.Relu(net.conv(net.Relu(net.conv(net.x, 3, 64)), 64, 64))
    return net.proto(net.gemm(net.Flatten(net.conv(x, 64, 2)), 128, 10))


def test_a_requested_cut_counts_only_against_an_explicit_budget(tmp_path):
    options = {"prune": 0.9, "precision": "fp32", **labelled(tmp_path, wide(), (3, 8, 8))}
    default, explicit = (
        compile_proto(tmp_path, wide(), pictures(32, (3, 8, 8)), max_drop=drop, **options)
        for drop in (None, 1)
    )
    accuracy = default.manifest["figures"]["accuracy"]
    assert accuracy["drop"]["value"] == accuracy["pruning_drop"]["value"] > 10
    assert (default.exit_code, explicit.exit_code) == (0, 4)


def test_auto_keeps_the_fastest_point_within_the_budget(tmp_path):
    data = labelled(tmp_path, wide(), (3, 8, 8))
    result = compile_proto(tmp_path, wide(), pictures(32, (3, 8, 8)), prune="auto", max_drop=25, **data)
    points = result.manifest["figures"]["search"]
    (chosen,) = (point for point in points if point["chosen"])
    assert chosen["removed"] > 0 and any(not point["passed"] for point in points)
    assert chosen["estimated_ms"] == min(point["estimated_ms"] for point in points if point["drop"] <= 25)
    assert (result.exit_code, result.manifest["figures"]["accuracy"]["drop"]["value"]) == (0, chosen["drop"])


def test_a_score_that_is_no_number_misses_the_gate(tmp_path, monkeypatch):
    def broken(session, labelled):
        return replace(score(session, labelled), value=np.nan)

    monkeypatch.setattr(judge, "score", broken)
    result = compile_fragile(tmp_path, precision="fp32", **labelled(tmp_path, fragile(), (WIDTH, 4, 4), 8))
    assert (result.exit_code, result.manifest["figures"]["accuracy"]["origin"]) == (4, "not measured")


def test_a_deep_model_is_ranked_in_runs_of_neighbouring_layers(tmp_path, monkeypatch):
    monkeypatch.setattr(damage, "_MOST_RUNS", 2)
    result = compile_fragile(tmp_path, effort="fast")
    assert result.passed
    assert {"spread", "difference"} <= set(result.to_json()["lifted"])
    assert "head" not in result.to_json()["lifted"]
