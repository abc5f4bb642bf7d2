import json
import random
import tarfile

import pytest

import edgekit
from edgekit.cli import main


def missed_changes(subject, file, offsets):
    """The offsets in `file` at which a flipped bit still lets `subject` pass."""
    content, missed = file.read_bytes(), []
    for offset in offsets:
        file.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        try:
            missed += [offset] * edgekit.verify(subject).passed
        except edgekit.InputError:
            continue
    file.write_bytes(content)
    assert edgekit.verify(subject).passed
    return missed


@pytest.mark.parametrize("format", ["oci", "tar"])
def test_a_changed_byte_is_found_in_headers_content_and_padding(bundle, format):
    path = edgekit.package(bundle, format=format).path
    with tarfile.open(path) as archive:
        members = archive.getmembers()
    offsets = [path.stat().st_size - 1, *random.Random(0).sample(range(path.stat().st_size), 40)]
    for member in members[:8] + members[-2:]:
        fields = (0, 100, 108, 140, 150, 155, 156, 511)  # name, mode, owner, time, checksum, type, padding
        offsets += [member.offset + at for at in fields] + [
            member.offset_data,
            member.offset_data + member.size,
        ]
    assert missed_changes(path, path, offsets) == []


@pytest.mark.parametrize("change", [lambda content: content + b"\0", lambda content: content[:-512]])
def test_a_longer_or_shorter_image_fails(bundle, change):
    path = edgekit.package(bundle).path
    path.write_bytes(change(path.read_bytes()))
    assert main(["verify", str(path)]) == 2


def test_a_changed_byte_is_found_in_a_bundle(bundle):
    manifest = json.loads((bundle / "manifest.json").read_text())
    for name in ("manifest.json", *manifest["files"]):
        offsets = random.Random(0).sample(range((bundle / name).stat().st_size), 60)
        assert missed_changes(bundle, bundle / name, offsets) == []


def test_the_file_at_fault_is_named_and_so_is_what_has_no_hash(bundle, capsys):
    (bundle / "probe.npz").unlink()
    assert main(["verify", str(bundle), "--json"]) == 2
    result = json.loads(capsys.readouterr().out)
    assert result["problems"] == ["probe.npz is missing"]
    assert result["unchecked"] == ["report.html", "worst-images.json"]


def test_something_else_does_not_pass(bundle):
    with tarfile.open(bundle / "other.tar", "w") as archive:
        archive.add(bundle / "probe.npz")
    for name in ("other.tar", "probe.npz", "deploy", "absent"):
        assert main(["verify", str(bundle / name)]) == 2
