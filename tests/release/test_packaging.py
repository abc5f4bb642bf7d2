import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import cv2
import pytest

import edgekit
from edgekit.cli import main
from tests.runtime.bundles import BOARD_PYTHON
from tests.tiny import compile_tiny, edit_manifest, write_tiny


def tool(*argv, cwd=None):
    if not shutil.which(argv[0]):
        pytest.skip(f"{argv[0]} is not installed")
    done = subprocess.run(list(map(str, argv)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def start(program, *arguments):
    """Under the board's Python 3.6, where there is one, which cannot import this checkout."""
    path = f"{Path(BOARD_PYTHON or sys.executable).parent}:/usr/bin:/bin"
    printed = subprocess.check_output([program, *arguments], env={"PATH": path, "LANG": "C.UTF-8"}, cwd="/")
    return [json.loads(line) for line in printed.splitlines()]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """A layout made by umoci, with an image for each of two architectures."""
    folder = tmp_path_factory.mktemp("base")
    (folder / "etc").mkdir()
    tool("umoci", "init", "--layout", "layout", cwd=folder)
    for arch in ("amd64", "arm64"):
        (folder / "etc/base").write_text(arch)
        image = ["--image", f"layout:{arch}"]
        tool("umoci", "new", *image, cwd=folder)
        tool("umoci", "insert", "--rootless", *image, "etc", "/etc", cwd=folder)
        tool("umoci", "config", *image, "--architecture", arch, "--config.env", "KEPT=1", cwd=folder)
    return folder / "layout"


def test_skopeo_and_umoci_unpack_an_image_that_predicts_like_run(compiled, base, tmp_path):
    made = edgekit.package(compiled, base=f"{base}:amd64", output=tmp_path / "image.tar")
    assert json.loads(tool("skopeo", "inspect", f"oci-archive:{made.path}"))["Digest"] == made.digest
    tool("skopeo", "copy", f"oci-archive:{made.path}", f"oci:{tmp_path}/copy:latest")
    assert edgekit.verify(tmp_path / "copy").passed
    tool("umoci", "unpack", "--rootless", "--image", f"{tmp_path}/copy:latest", tmp_path / "unpacked")
    root = tmp_path / "unpacked/rootfs"
    process = json.loads((tmp_path / "unpacked/config.json").read_text())["process"]
    assert "KEPT=1" in process["env"] and (root / "etc/base").read_text() == "amd64"

    program, images = f"{root}{process['args'][0]}", compiled.parent / "data/images"
    expected = edgekit.run(compiled, images, output=tmp_path / "host").predictions
    assert start(program, "run", images, "-o", tmp_path / "board") == expected
    assert [record["areas"] for record in start(program, "run", images)] == [r["areas"] for r in expected]
    for record in expected:
        host, board = (cv2.imread(tmp_path / side / record["mask"]) for side in ("host", "board"))
        assert (host == board).all()
    (timing,) = start(program, *process["args"][1:], "--duration", "0.05")
    assert 0 < timing["latency_ms"]["p50"] <= timing["latency_ms"]["p99"]


@pytest.mark.parametrize("format", ["oci", "tar"])
def test_two_builds_in_other_folders_at_other_times_are_the_same(compiled, tmp_path, monkeypatch, format):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    first = edgekit.package(compiled, format=format, output=tmp_path / "first.tar")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    again = tmp_path / "elsewhere"
    command = [sys.executable, "-m", "edgekit", "compile", "--config", write_tiny(tmp_path), "-o", again]
    tool(*command, cwd=Path(__file__).parents[2])
    for path in again.rglob("*"):
        os.utime(path, (1e9, 1e9))
        path.chmod(0o700)
    monkeypatch.setattr("time.time", lambda: 2e9)
    second = edgekit.package(again, format=format)
    assert first.path.read_bytes() == second.path.read_bytes()
    assert str(tmp_path).encode() not in second.path.read_bytes()
    with tarfile.open(first.path) as archive:
        assert {member.mtime for member in archive} == {1700000000}


def test_the_overlay_checks_with_sha256sum_and_leaves_the_systems_folders_alone(bundle, tmp_path):
    made = edgekit.package(bundle, format="tar")
    names = tool("tar", "-tf", made.path).split()
    assert all("edgekit" in name for name in names)
    assert not [name for name in names if name.endswith(("worst-images.json", ".html"))]
    tool("tar", "-xf", made.path, cwd=tmp_path)
    assert "start: OK" in tool("sha256sum", "--check", "opt/edgekit/SHA256SUMS", cwd=tmp_path)
    assert edgekit.verify(tmp_path / "opt/edgekit/bundle").passed
    provenance = json.loads((tmp_path / "opt/edgekit/provenance.json").read_text())
    assert provenance["source"]["name"] == "tiny.onnx" and provenance["gates"][0]["passed"]
    unit = tmp_path / "etc/systemd/system/edgekit.service"
    unit.write_text(unit.read_text().replace("=/opt", f"={tmp_path}/opt"))
    tool("systemd-analyze", "verify", unit)


def test_the_board_decides_the_architecture(base, tmp_path):
    jetson = compile_tiny(tmp_path, target="jetson-tx1")
    made = edgekit.package(jetson, base=base)
    assert json.loads(tool("skopeo", "inspect", f"oci-archive:{made.path}"))["Architecture"] == "arm64"
    with pytest.raises(edgekit.InputError, match=r"one arm64 image is needed.*amd64 \(amd64\)"):
        edgekit.package(jetson, base=f"{base}:amd64")
    assert edgekit.package(jetson, base=base, arch="x86_64").architecture == "amd64"


def test_a_base_may_be_an_archive_but_not_dockers_old_kind_or_damaged(bundle, base, tmp_path):
    for kind in ("oci-archive", "docker-archive"):
        tool("skopeo", "copy", f"oci:{base}:arm64", f"{kind}:{tmp_path}/{kind}")
    from_archive = edgekit.package(bundle, base=tmp_path / "oci-archive")
    assert from_archive.digest == edgekit.package(bundle, base=f"oci:{base}:arm64").digest
    with pytest.raises(edgekit.InputError, match="skopeo copy docker-archive:"):
        edgekit.package(bundle, base=tmp_path / "docker-archive")
    with pytest.raises(edgekit.InputError, match="Fetch it first: skopeo copy"):
        edgekit.package(bundle, base="python:3.11")
    damaged = shutil.copytree(base, tmp_path / "damaged")
    for blob in damaged.glob("blobs/*/*"):
        if blob.read_bytes().startswith(b"\x1f\x8b"):
            blob.write_bytes(blob.read_bytes()[::-1])
    with pytest.raises(edgekit.InputError, match="has changed"):
        edgekit.package(bundle, base=f"{damaged}:arm64")
    assert edgekit.verify(from_archive.path).passed


def test_a_missed_gate_is_refused(bundle, capsys):
    edit_manifest(bundle, lambda manifest: manifest["gates"][0].update(passed=False))
    assert main(["package", str(bundle)]) == 4
    assert "missed a gate: max-drop" in capsys.readouterr().err
    assert not list(bundle.parent.glob("*.tar"))


def test_a_bundle_that_the_board_cannot_finish_is_refused(tmp_path, capsys):
    bundle = compile_tiny(tmp_path, target="zcu102", prepare_only=True)
    assert main(["package", str(bundle)]) == 3
    assert f"edgekit compile {bundle}" in capsys.readouterr().err
    edit_manifest(bundle, lambda manifest: manifest.update(status="compiled"))
    assert edgekit.package(bundle).format == "tar"


def test_require_measured_needs_a_passing_run_of_this_model(bundle):
    command = ["package", str(bundle), "--require-measured"]
    assert main(command) == 4
    result = Path(edgekit.bench(bundle, duration=0.05, streams=1, sensor="none").runs[0]["files"]["result"])
    assert main(command) == 0
    run = json.loads(result.read_text())
    for change in ({"model_sha256": "another"}, {"status": "partial"}):
        result.write_text(json.dumps(run | change))
        assert main(command) == 4
    result.write_text(json.dumps(run))
    later = run | {"gates": [{"name": "min-fps", "passed": False, "detail": "too slow"}]}
    result.with_stem(f"{result.stem}-2").write_text(json.dumps(later))
    assert main(command) == main(command[:-1]) == 4


@pytest.mark.parametrize("name", ["manifest.json", "deploy/model.onnx"])
def test_a_changed_bundle_is_refused(bundle, name):
    (bundle / name).write_bytes((bundle / name).read_bytes() + b" ")
    with pytest.raises(edgekit.InputError, match=f"{name} has changed"):
        edgekit.package(bundle)


def test_bad_arguments_lose_nothing(bundle, tmp_path, monkeypatch):
    (tmp_path / "mine").write_text("mine")
    for arguments in (["-o", f"{tmp_path}/mine"], ["--format", "iso"], ["--format", "tar", "--base", "x"]):
        assert main(["package", str(bundle), *arguments]) == 2
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "yesterday")
    assert main(["package", str(bundle)]) == 2
    assert sorted(os.listdir(tmp_path)) == ["bundle", "mine"] and (tmp_path / "mine").read_text() == "mine"
