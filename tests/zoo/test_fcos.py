"""From images to a DPU bundle."""

import os
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

# ruff: noqa: E402
import onnx_ir as ir

import edgekit
from edgekit import zoo
from edgekit.graph.torch_import import to_onnx
from edgekit.runtime import Model
from edgekit.runtime.errors import InputError
from edgekit.target import load_target
from edgekit.zoo.fcos.architecture import Architecture, Block, read_architecture
from edgekit.zoo.fcos.decoder import Decoder
from edgekit.zoo.fcos.operations import operation
from edgekit.zoo.nas.board import decoder_ms
from edgekit.zoo.training import make_recipe
from tests.backends.vitis import vai_c_xir_standin
from tests.zoo.blobs import OPTIONS, without_download, write_blobs

WIRING = [
    ((2, 1), ("separable3", "skip"), "concat"),
    ((3, 0), ("separable3-dilation3", "skip"), "add"),
    ((2, 2), ("separable5-dilation6", "skip"), "add"),
    ((4, 0), ("skip", "skip"), "add"),
    ((6, 2), ("skip", "skip"), "add"),
    ((7, 3), ("skip", "skip"), "add"),
    ((4, 2), ("skip", "skip"), "concat"),
]
SEARCHED = Architecture(
    pyramid=[Block(inputs=inputs, ops=ops, merge=merge) for inputs, ops, merge in WIRING],
    head=("conv1", "skip", "conv3", "skip", "skip", "skip"),
    shared_from=1,
)


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    without_download(monkeypatch)


def test_a_searched_detector_learns_and_compiles_as_one_dpu_subgraph(tmp_path, monkeypatch):
    data, val = write_blobs(tmp_path / "train", 24, seed=0), write_blobs(tmp_path / "val", 8, seed=1)
    (tmp_path / "found.json").write_text(SEARCHED.to_text())
    options = OPTIONS | {"architecture": "found.json", "width": "16/32", "views": 96}
    scores = zoo.train("fcos", data, val=val, steps=100, options=options).run.scores
    assert min(scores["AP50 by class"]["blue"], scores["AP50 by class"]["red"]) > 60

    config = zoo.export("fcos").config
    monkeypatch.setenv(
        "PATH", f"{vai_c_xir_standin.install(tmp_path / 'bin')}{os.pathsep}{os.environ['PATH']}"
    )
    result = edgekit.compile(config=config, target="zcu102", effort="fast", max_drop="none")
    assert result.status == "compiled"
    assert "DPU subgraph number 1" in (result.bundle / "deploy/compile.log").read_text()
    accuracy = result.manifest["figures"]["accuracy"]
    assert accuracy["float"]["value"] == pytest.approx(scores["AP"], abs=0.1)

    # The search's estimate, made without an export, is the one that `check` gives for the decoder's nodes.
    nodes = edgekit.check(config=config, target="zcu102").nodes
    first = next(i for i, node in enumerate(nodes) if node.name.startswith("decoder."))
    channels = make_recipe("fcos", options).network(pretrained=False).backbone.channels
    ours = decoder_ms(Decoder(SEARCHED, channels, (16, 32), 2), channels, 128, load_target("zcu102"))
    assert ours == pytest.approx(sum(node.estimated_ms or 0 for node in nodes[first:]), rel=0.03)


def test_the_backbone_trains_unless_its_features_are_kept(tmp_path):
    data = write_blobs(tmp_path / "train", 4, seed=0)
    for views, moves in ((None, True), (4, False)):
        recipe = make_recipe("fcos", OPTIONS | {"width": 16, "views": views})
        recipe.load([str(data)], [])
        network = recipe.network(pretrained=True).train()
        before, optimiser = network.backbone.body.conv_stem.weight.clone(), recipe.optimiser(network)
        recipe.loss(network, recipe.batch(np.random.default_rng(0), 0)).backward()
        optimiser.step()
        assert torch.equal(before, network.backbone.body.conv_stem.weight) != moves


def test_training_images_are_not_scored(tmp_path):
    data = write_blobs(tmp_path / "train", 2, seed=0)
    with pytest.raises(InputError, match="2 images are in both"):
        zoo.train("fcos", data, val=data, options=OPTIONS)
    assert not (tmp_path / "runs").exists()


def test_a_deformable_layer_runs_on_cpu_and_is_refused_for_the_dpu(tmp_path):
    torch.manual_seed(0)
    network = torch.nn.Sequential(operation("deformable3", 16, "group"), torch.nn.Conv2d(16, 16, 3)).eval()
    torch.nn.init.normal_(network[0].convolution.offsets.weight, std=0.2)
    samples = torch.randn(8, 16, 9, 12)
    ir.save(to_onnx("deformable", network, args=(samples[:1],), input_names=["x"]), "model.onnx")
    np.save("samples.npy", samples.numpy())
    with Model(edgekit.compile("model.onnx", calib="samples.npy", precision="fp32").bundle) as model:
        (output,) = model.infer({"x": samples[1:2].numpy()}).values()
    np.testing.assert_allclose(output, network(samples[1:2]).detach(), atol=1e-4)

    checked = edgekit.check("model.onnx", target="zcu102")
    assert checked.exit_code == 2
    assert str(checked.refused[0]).startswith("DeformConv '0.convolution' is no DPU operator")


def test_the_example_detector_is_the_searched_one_and_the_dpu_takes_it():
    example = Path(__file__).parents[2] / "examples" / "obstacles"
    checked = edgekit.check(config=example, target="zcu102")
    assert not checked.refused
    assert {node.op for node in checked.nodes if node.status == "host"} == {"Sigmoid"}
    blocks = {
        node.name.split(".")[3] for node in checked.nodes if node.name.startswith("decoder.pyramid.blocks")
    }
    pyramid = read_architecture(example / "architecture.json").pyramid
    assert blocks == {str(i) for i, b in enumerate(pyramid) if b.merge == "concat" or set(b.ops) != {"skip"}}
