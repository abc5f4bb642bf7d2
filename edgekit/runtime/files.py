"""Hashing and reading files, writing them whole, and keeping a cache small. Needs no NumPy."""

import contextlib
import hashlib
import os
import shutil
import uuid
from pathlib import Path
from typing import BinaryIO, Iterator, Union

from edgekit.runtime.errors import InputError

PathLike = Union[str, "os.PathLike[str]"]

KEPT = 8


def sha256(path: PathLike) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > 2**31:
            raise InputError(f"{path} is over 2 GB, more text than edgekit reads. Use a part of it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def require_writable(folder: Path) -> None:
    """Said before a long run, and without creating anything."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(str(nearest), os.W_OK):
        raise InputError(f"Cannot write in {folder}: {nearest} is not a writable folder. Give -o another.")


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A reader sees the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            partial.unlink()


def keep_newest(folder: Path) -> None:
    """Remove all but the latest entries of a cache folder: a board's disk is small."""
    for entry in sorted(folder.glob("*"), key=lambda path: path.stat().st_mtime)[:-KEPT]:
        if entry.is_dir():
            shutil.rmtree(str(entry))
        else:
            entry.unlink()
