"""The board's copies of bundles. A file is kept once, under its hash, and linked into each bundle."""

import hashlib
import json
import os
import shutil
from pathlib import Path, PurePosixPath
from typing import IO, Dict, List, Optional

from edgekit.runtime.errors import ToolError
from edgekit.runtime.files import keep_newest, sha256

_SPARE_BYTES = 1 << 20


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._blobs = folder / "files"
        self._incoming = folder / "incoming"
        self._file: Optional[IO[bytes]] = None

    def lacking(self, sizes: Dict[str, int]) -> List[str]:
        """Which of these hashes the board must be sent. A copy that has gone bad counts as absent."""
        self._blobs.mkdir(parents=True, exist_ok=True)
        held = {
            blob.name for blob in self._blobs.iterdir() if blob.name in sizes and sha256(blob) == blob.name
        }
        lacking = [digest for digest in sizes if digest not in held]
        needed, free = sum(sizes[digest] for digest in lacking), shutil.disk_usage(str(self._blobs)).free
        if lacking and needed + _SPARE_BYTES > free:
            raise self._no_room(f"{needed / 1e6:.1f} MB are needed and {free / 1e6:.1f} MB are free")
        return lacking

    def receive(self, block: bytes, last: bool) -> None:
        """Take the next block of a file. The file is stored under the hash of what really arrived."""
        try:
            self._file = self._file or self._incoming.open("wb")
            self._file.write(block)
            if last:
                self._file.close()
                self._incoming.replace(self._blobs / sha256(self._incoming))
                self._file = None
        except OSError as error:
            self.discard()
            raise self._no_room(error.strerror or str(error)) from None

    def discard(self) -> None:
        """Remove a file that arrived only in part."""
        if self._file is not None:
            self._file = None
            self._incoming.unlink()

    def assemble(self, hashes: Dict[str, str]) -> Path:
        """A folder with these files, by relative path."""
        key = hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()
        folder = self._folder / "bundles" / key[:16]
        shutil.rmtree(str(folder), ignore_errors=True)
        for name, digest in hashes.items():
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise ToolError(f"{name!r} lies outside the bundle.")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(str(self._blobs / digest), str(folder / name))
            except PermissionError:  # FAT, as on a USB stick, has no links
                shutil.copyfile(str(self._blobs / digest), str(folder / name))
        keep_newest(folder.parent)
        keep_newest(self._folder / "runtime")
        for blob in self._blobs.iterdir():
            if blob.stat().st_nlink == 1:
                blob.unlink()
        return folder

    def _no_room(self, cause: str) -> ToolError:
        return ToolError(
            f"The bundle does not fit into {self._folder} ({cause}). "
            "Free some space, or choose another disk with `?dir=PATH` after the device's address."
        )
