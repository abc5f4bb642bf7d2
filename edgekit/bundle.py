"""Writing bundles. One appears whole or not at all, and never in the place of anything else."""

import contextlib
import ctypes
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from edgekit.runtime.bundle import MANIFEST, Bundle
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import require_writable, sha256, write_whole

REPORT = "report.html"
RESULTS = "results"
# The manifest does not list this file, so the user's images never travel to a board or into a device image.
WORST = "worst-images.json"
_UNLISTED = (MANIFEST, REPORT, WORST)  # written by edgekit, but not part of what is deployed
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def is_bundle(folder: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return isinstance(manifest, dict) and {"edgekit", "format", "files"} <= manifest.keys()
    return False


def check_destination(folder: Path) -> None:
    """Refuse a place that holds anything but a bundle, before any work is done."""
    if folder.exists() and not is_bundle(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} exists and is not an edgekit bundle, so it is left alone. Give -o a new folder."
        )
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} is the working folder, which cannot be replaced. Give -o another folder.")
    require_writable(folder.resolve().parent)


@contextlib.contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` if the block ends well."""
    folder = folder.resolve()
    parent = next(path for path in folder.parents if path.exists())
    prefix = f".{folder.name}.partial-"
    _remove_abandoned(parent, prefix)
    with tempfile.TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=parent) as temporary:
        new = Path(temporary) / folder.name
        new.mkdir()
        yield new
        check_destination(folder)
        if is_bundle(folder):
            _carry_over(folder, new)
            _exchange(folder, new)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            new.replace(folder)


def hash_files(folder: Path, under: str = "") -> dict[str, str]:
    paths = {path.relative_to(folder).as_posix(): path for path in sorted((folder / under).rglob("*"))}
    return {name: sha256(path) for name, path in paths.items() if path.is_file() and name not in _UNLISTED}


def manifest_bytes(manifest: Mapping[str, Any]) -> bytes:
    """The manifest as it is stored: with the hash of all the rest as its last entry."""
    body = {key: value for key, value in manifest.items() if key != "sha256"}
    body = json.loads(json.dumps(body), parse_constant=lambda _: None)  # JSON has no NaN or infinity
    own = hashlib.sha256(json.dumps(body).encode()).hexdigest()
    return (json.dumps({**body, "sha256": own}, indent=1) + "\n").encode()


def write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    write_whole(folder / MANIFEST, manifest_bytes(manifest))


def mark_compiled(folder: Path, deploy: Mapping[str, Any]) -> None:
    """Record the binary and the log that a vendor's compiler has put under deploy/."""
    manifest = Bundle(folder).manifest
    manifest["status"] = "compiled"
    manifest["deploy"] |= deploy
    manifest["files"] |= hash_files(folder, "deploy")
    write_manifest(folder, manifest)


def _carry_over(old: Path, new: Path) -> None:
    """Keep what a compile cannot make again: bench results, and files that the user put there."""
    before, after = (json.loads((folder / MANIFEST).read_bytes()) for folder in (old, new))
    same = all(before["files"].get(name) == digest for name, digest in after["files"].items())
    for path in old.rglob("*"):
        name = path.relative_to(old)
        if name.as_posix() in (*before["files"], *_UNLISTED) or (path.is_dir() and not path.is_symlink()):
            continue
        if name.parts[0] == "deploy":  # a vendor's leftovers, which must not pass for this model's
            continue
        if name.parts[0] == RESULTS and name.parts[1:2] != ("earlier",) and not same:
            name = Path(RESULTS, "earlier", sha256(old / MANIFEST)[:12], *name.parts[1:])
        if not (new / name).exists():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, new / name, follow_symlinks=False)


def _exchange(first: Path, second: Path) -> None:
    """Swap two folders, in one step where the system can."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if swap and swap(_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE) == 0:
        return
    aside = first.rename(first.with_name(f"{first.name}.replaced-{os.getpid()}"))
    second.rename(first)
    aside.rename(second)


def _remove_abandoned(parent: Path, prefix: str) -> None:
    """Clear away what a killed compile left."""
    for path in parent.iterdir() if os.name == "posix" else ():
        owner = path.name.removeprefix(prefix).partition("-")[0]
        if path.name.startswith(prefix) and owner.isdigit():
            try:
                os.kill(int(owner), 0)
            except ProcessLookupError:
                shutil.rmtree(path, ignore_errors=True)
            except PermissionError:
                pass  # another user's, and alive
