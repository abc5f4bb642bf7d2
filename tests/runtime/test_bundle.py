import json

import pytest

from edgekit.runtime.bundle import Bundle
from edgekit.runtime.errors import InputError
from tests.runtime.bundles import seal, write_bundle


@pytest.fixture
def folder(tmp_path):
    return write_bundle(tmp_path / "bundle")


def test_a_changed_or_missing_file_is_named(folder):
    (folder / "deploy/model.onnx").write_bytes(b"other")
    (folder / "probe.npz").unlink()
    bundle = Bundle(folder)
    assert bundle.problems() == ["deploy/model.onnx has changed since it was written", "probe.npz is missing"]
    with pytest.raises(InputError, match=r"deploy/model\.onnx has changed"):
        bundle.file("deploy/model.onnx")


def test_a_file_that_the_manifest_does_not_list_is_not_handed_out(folder):
    (folder / "extra.py").write_text("")
    with pytest.raises(InputError, match="not listed"):
        Bundle(folder).file("extra.py")


@pytest.mark.parametrize("name", ["../outside", "deploy/../../outside", "link", "{tmp}/outside"])
def test_no_path_leads_out_of_the_folder(folder, tmp_path, name):
    (tmp_path / "outside").write_text("private")
    (folder / "link").symlink_to(tmp_path / "outside")
    with pytest.raises(InputError, match="outside the bundle"):
        Bundle(seal(folder)).file(name.format(tmp=tmp_path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "holds no manifest.json"),
        ("{", "is damaged"),
        ('{"name": "a web app"}', "not written by edgekit"),
        (json.dumps({"edgekit": "9.0", "format": 2}), "has format 2.*Use edgekit 9.0"),
        (json.dumps({"edgekit": "0.1", "format": 1}), "lacks its 'target' section"),
    ],
)
def test_what_is_no_bundle_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(InputError, match=message):
        Bundle(tmp_path)
