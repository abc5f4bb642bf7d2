import io
import json
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest

from edgekit import InputError
from edgekit.graph import torch_import
from edgekit.graph.torch_import import import_exported, import_timm

torch = pytest.importorskip("torch", reason="needs the torch extra")
timm = pytest.importorskip("timm", reason="needs the torch extra")

TINY = "test_resnet.r160_in1k"


def assert_same(model, network, x):
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString())
    found = session.run(None, {session.get_inputs()[0].name: x.numpy()})[0]
    np.testing.assert_allclose(found, network(x).detach().numpy(), atol=1e-4)


def small_network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3, 2), torch.nn.BatchNorm2d(4), torch.nn.Flatten())


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("pt2") / "net.pt2"
    free = {0: torch.export.Dim.AUTO, 2: torch.export.Dim.AUTO}
    program = torch.export.export(small_network().eval(), (torch.ones(2, 3, 8, 8),), dynamic_shapes=(free,))
    torch.export.save(program, path)
    return path


def edited(source, folder, member, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(folder / "edited.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(member) else old.read(name))
    return folder / "edited.pt2"


def test_an_exported_program_equals_pytorch_and_keeps_its_free_axes(exported):
    model = import_exported(exported)
    assert_same(model, small_network().eval(), torch.randn(1, 3, 12, 8))
    assert __file__.encode() not in ir.to_proto(model).SerializeToString()


def test_a_pickle_among_the_samples_is_not_run(exported, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    pickled = io.BytesIO()
    torch.save(Touch(), pickled)
    with pytest.raises(InputError, match="pickled object among its sample inputs"):
        import_exported(edited(exported, tmp_path, "model.pt", lambda _: pickled.getvalue()))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("member", "old", "new"),
    [
        ("weights_config.json", b'"use_pickle": false', b'"use_pickle": true'),
        ("weights_config.json", b'"weight_0"', b'"opaque_obj_0"'),
        ("model.json", b"torch.ops.aten.conv2d.default", b"torch.os.getcwd"),
        ("model.json", b"Integer(", b"print("),
        ("model.json", b'"name": "conv2d"', b'"name": "print(1)"'),
        ("model.json", b"builtins.dict", b"collections.defaultdict"),
    ],
)
def test_whatever_pytorch_would_evaluate_is_refused(exported, tmp_path, member, old, new):
    with pytest.raises(InputError, match=r"edited\.pt2: it holds .* could run code"):
        import_exported(edited(exported, tmp_path, member, lambda content: content.replace(old, new)))


def test_training_mode_is_refused(tmp_path):
    torch.export.save(torch.export.export(small_network(), (torch.ones(2, 3, 8, 8),)), tmp_path / "net.pt2")
    with pytest.raises(InputError, match=r"model\.eval\(\)"):
        import_exported(tmp_path / "net.pt2")


def test_a_checkpoint_is_not_an_exported_program(tmp_path):
    torch.save(small_network().state_dict(), tmp_path / "net.pt2")
    with pytest.raises(InputError, match=r"not a torch\.export file"):
        import_exported(tmp_path / "net.pt2")


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Stands in for the hub: each call publishes new random weights and returns their network."""
    from safetensors.torch import save_file

    weights = str(tmp_path / "model.safetensors")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for module in ("huggingface_hub", "timm.models._hub"):
        monkeypatch.setattr(f"{module}.hf_hub_download", lambda *_, **__: weights)

    def publish(seed):
        torch.manual_seed(seed)
        network = timm.create_model(TINY).eval()
        save_file(network.state_dict(), weights)
        return network

    return publish


def test_timm_is_exported_once_and_again_when_its_weights_change(publish, monkeypatch):
    network, x = publish(0), torch.randn(1, 3, 160, 160)
    model = import_timm(TINY)
    assert_same(model, network, x)
    assert json.loads(model.metadata_props["timm.pretrained_cfg"])["input_size"] == [3, 160, 160]
    assert model.graph[0].name == "conv1.0"
    with monkeypatch.context() as patch:
        patch.delattr(torch_import, "_export_timm")
        assert_same(import_timm(TINY), network, x)
    network = publish(1)
    assert_same(import_timm(TINY), network, x)


@pytest.mark.parametrize(
    ("name", "message"),
    [("resnet_18", "Did you mean resnet18"), ("resnet18.nope", "It has .*resnet18.a1_in1k")],
)
def test_an_unknown_timm_name_gets_a_suggestion(name, message):
    with pytest.raises(InputError, match=message):
        import_timm(name)


def test_a_refusal_by_the_hub_is_quoted(publish, monkeypatch):
    def refuse(*_, **__):
        raise OSError("403 Forbidden")

    for module in ("huggingface_hub", "timm.models._hub"):
        monkeypatch.setattr(f"{module}.hf_hub_download", refuse)
    with pytest.raises(InputError, match="could not be downloaded: 403 Forbidden"):
        import_timm(TINY)


def test_the_missing_extra_is_named(monkeypatch):
    def missing(package):
        raise metadata.PackageNotFoundError(package)

    monkeypatch.setattr(metadata, "version", missing)
    with pytest.raises(InputError, match=r"needs timm.*torch extra"):
        import_timm(TINY)
