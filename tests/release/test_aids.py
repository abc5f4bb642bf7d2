"""`package --aid`."""

import json
import tarfile

import pytest

import edgekit
from edgekit.cli import main
from tests.assist.scenes import write_recording
from tests.release.test_packaging import start


def unpacked(path):
    assert edgekit.verify(path).passed
    with tarfile.open(path) as archive:
        archive.extractall(path.parent / "root", filter="tar")
    return path.parent / "root"


def test_an_image_starts_its_aid_with_its_settings_roles_and_calibration(bundle, tmp_path):
    walk = write_recording(tmp_path / "walk")
    (walk / "calib.txt").rename(tmp_path / "rig.txt")
    options = [
        "--aid=paving",
        "--role=paving=0",
        "--set=dark_level=250",
        "--camera=height=1.2",
        "--format=tar",
    ]
    assert main(["package", str(bundle), *options, "--calibration", str(tmp_path / "rig.txt")]) == 0
    root = unpacked(tmp_path / "bundle-paving.tar")
    program = root / "opt/edgekit/start"

    assert {event["details"]["reason"] for event in start(program, walk)} == {"dark frame"}
    camera = {"focal": 100, "height": 1.2}
    assert json.loads((root / "opt/edgekit/aid.json").read_text())["camera"] == camera
    host = edgekit.assist("paving", walk, bundle, roles={"paving": 0}, camera=camera).to_json()["events"]
    board = start(program, walk, "--set", "dark_level=24")
    assert [(e["kind"], e["state"], e["say"]) for e in board] == [
        (e["kind"], e["state"], e["say"]) for e in host
    ]
    assert (
        "ExecStart=/opt/edgekit/start ${EDGEKIT_INPUT}"
        in (root / "etc/systemd/system/edgekit.service").read_text()
    )


def test_an_aid_with_no_bundle_is_packaged(tmp_path):
    made = edgekit.package(aid="dual-field", format="tar", output=tmp_path / "image.tar")
    events = start(unpacked(made.path) / "opt/edgekit/start", write_recording(tmp_path / "walk") / "images")
    assert [event["state"] for event in events] == ["unknown"] * 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aid": "obstacles"}, "takes a detect bundle"),
        ({"aid": "pavng"}, "Did you mean paving"),
        ({"aid": "paving"}, "No class of the model has the role"),
    ],
)
def test_what_the_board_would_refuse_is_refused_here(bundle, tmp_path, options, message):
    with pytest.raises(edgekit.InputError, match=message):
        edgekit.package(bundle, output=tmp_path / "image.tar", **options)
    assert not (tmp_path / "image.tar").exists()
