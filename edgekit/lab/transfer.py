"""Getting files to a board: only those that it lacks, by hash."""

import json
import tempfile
from pathlib import Path

from edgekit.lab.link import Link
from edgekit.progress import track
from edgekit.runtime.bundle import MANIFEST, Bundle
from edgekit.runtime.files import sha256
from edgekit.runtime.model import SIMULATED

_BLOCK = 1 << 20


def send_bundle(link: Link, bundle: Bundle) -> str:
    """Returns the bundle's folder on the device."""
    if link.device.host is None:
        return str(bundle.folder.resolve())
    files = {name: bundle.file(name) for name in bundle.files if name != SIMULATED}
    # The manifest as it was read: a build on another board may be changing the file just now.
    with tempfile.NamedTemporaryFile("w") as manifest:
        json.dump(bundle.manifest, manifest)
        manifest.flush()
        return send_files(link, files | {MANIFEST: Path(manifest.name)})


def send_files(link: Link, files: dict[str, Path]) -> str:
    """Returns a folder on the device that holds each file under its key."""
    hashes = {name: sha256(path) for name, path in files.items()}
    paths = {digest: files[name] for name, digest in hashes.items()}
    sizes = {digest: path.stat().st_size for digest, path in paths.items()}
    lacking = link.request("offer", sizes=sizes)[0]["lacking"]
    blocks = [(digest, start) for digest in lacking for start in range(0, sizes[digest] or 1, _BLOCK)]
    for digest, start in track(blocks, f"Sending to {link.device.name}"):
        with paths[digest].open("rb") as file:
            file.seek(start)
            link.request("block", file.read(_BLOCK), last=start + _BLOCK >= sizes[digest])
    return str(link.request("assemble", hashes=hashes)[0]["folder"])
