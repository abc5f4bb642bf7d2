"""`edgekit.verify`: whether a bundle or a device image is still what was written."""

import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from edgekit.release import oci
from edgekit.release.archive import SUMS, Members, digest_of, open_members, tar_chunks, tar_members, with_sums
from edgekit.release.rootfs import LISTING
from edgekit.runtime.bundle import MANIFEST, Bundle
from edgekit.runtime.errors import Exit, InputError
from edgekit.runtime.files import sha256
from edgekit.standing import Json, manifest_is_intact


@dataclass(frozen=True)
class Verification:
    path: Path
    kind: str  # "bundle", "tar" or "oci"
    digest: str | None  # to compare with the one that the build printed
    problems: list[str]
    unchecked: list[str] = field(default_factory=list)  # in a bundle, but never deployed: reports and results

    @property
    def passed(self) -> bool:
        return not self.problems

    @property
    def exit_code(self) -> Exit:
        return Exit.DONE if self.passed else Exit.BAD_INPUT

    def to_json(self) -> Json:
        return {**vars(self), "path": str(self.path), "passed": self.passed}


def verify(path: str | Path) -> Verification:
    """Check every hash of a bundle, an overlay, or an OCI image that may have been through a registry."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a bundle, or an image from `edgekit package`.")
    if path.is_dir() and not (path / oci.INDEX).exists():
        bundle = Bundle(path)
        problems = bundle.problems() if manifest_is_intact(bundle) else [_changed(MANIFEST)]
        with open_members(path) as members:
            unlisted = sorted(members.keys() - bundle.files.keys() - {MANIFEST})
        return Verification(path, "bundle", f"sha256:{sha256(path / MANIFEST)}", problems, unlisted)
    with open_members(path) as members:
        if LISTING in members:
            problems = _against_sums(members, LISTING) or _in_framing(path, members)
            return Verification(path, "tar", f"sha256:{sha256(path)}", problems)
        # A registry keeps the image's own hashes, but not the archive that it came in.
        if SUMS in members and (problems := _against_sums(members, SUMS) or _in_framing(path, members)):
            return Verification(path, "oci", None, problems)
        if oci.INDEX not in members:
            raise InputError(f"{path} is damaged, or is not from `edgekit package`. Copy or make it again.")
        try:
            return Verification(path, "oci", *_in_image(members))
        except InputError as error:
            return Verification(path, "oci", None, [str(error)])


def _changed(name: str) -> str:
    return f"{name} has changed since it was written"


def _against_sums(members: Members, listing: str) -> list[str]:
    stated, actual = members[listing].read(), with_sums(members, listing)[listing].read()
    if stated == actual:
        return []
    lines = set(stated.splitlines()) ^ set(actual.splitlines())
    names = sorted({line.partition(b"  ")[2].decode(errors="replace") for line in lines})
    return [_changed(name) if name in members else f"{name} is missing" for name in names] or [
        _changed(listing)
    ]


def _in_framing(path: Path, members: Members) -> list[str]:
    """Headers and padding have no hashes, but there is only one way that edgekit writes them."""
    if path.is_dir():
        return []
    with tarfile.open(path) as archive:
        epoch = int(archive.getmembers()[0].mtime)
    same = digest_of(tar_chunks(members, epoch)) == sha256(path)
    return [] if same else [_changed("the archive's headers or padding")]


def _in_image(layout: Members) -> tuple[str | None, list[str]]:
    images = oci.images(layout)
    if len(images) != 1 or not images[0].layers:
        raise InputError("it should hold one image with layers; copy that one out with skopeo")
    *_, top = (oci.blob(layout, layer) for layer in images[0].layers)
    with top.open() as file, tarfile.open(fileobj=file) as layer:
        files = tar_members(layer)
        problems = _against_sums(files, LISTING) if LISTING in files else ["its top layer is not edgekit's"]
    return images[0].digest, problems
