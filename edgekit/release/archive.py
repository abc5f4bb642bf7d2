"""Tar files whose every byte follows from their members and one date, and that list their own hashes."""

import hashlib
import io
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from edgekit.runtime.errors import InputError

SUMS = "SHA256SUMS"
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Member:
    """A file that is read only when it is needed: a base image's layers can be larger than memory."""

    size: int
    open: Callable[[], IO[bytes]]

    @classmethod
    def of_bytes(cls, content: bytes) -> Member:
        return cls(len(content), partial(io.BytesIO, content))

    @classmethod
    def of_file(cls, path: Path) -> Member:
        return cls(path.stat().st_size, lambda: path.open("rb"))

    def chunks(self) -> Iterator[bytes]:
        with self.open() as file:
            yield from iter(partial(file.read, _CHUNK), b"")

    def read(self) -> bytes:
        return b"".join(self.chunks())

    @cached_property
    def sha256(self) -> str:
        return digest_of(self.chunks())


Members = Mapping[str, Member]


def digest_of(chunks: Iterator[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def with_sums(members: Members, listing: str) -> dict[str, Member]:
    """`members` and, under the name `listing`, their hashes as `sha256sum --check` reads them."""
    lines = [f"{members[name].sha256}  {name}\n" for name in sorted(members) if name != listing]
    return {**members, listing: Member.of_bytes("".join(lines).encode())}


def tar_chunks(members: Members, epoch: int) -> Iterator[bytes]:
    """The archive. It is not compressed, because zlib's output differs between its builds."""
    # /opt, /etc and /etc/systemd are the system's: unpacking must not change their owner or mode.
    folders = {str(parent) for name in members for parent in PurePosixPath(name).parents}
    own = {folder for folder in folders if "edgekit" in folder.split("/") or folder.startswith("blobs")}
    for name in sorted(members.keys() | own):
        header = tarfile.TarInfo(name)
        header.mtime = epoch
        if name in members:
            with members[name].open() as file:
                header.size, header.mode = members[name].size, 0o755 if file.read(2) == b"#!" else 0o644
        else:
            header.type, header.mode = tarfile.DIRTYPE, 0o755
        yield header.tobuf(tarfile.PAX_FORMAT, "utf-8")
        if name in members:
            yield from members[name].chunks()
            yield bytes(-header.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def tar_members(archive: tarfile.TarFile) -> dict[str, Member]:
    """The regular files of an open archive. Nothing is unpacked, so a member's name can do no harm."""

    def reader(header: tarfile.TarInfo) -> IO[bytes]:
        file = archive.extractfile(header)
        assert file is not None
        return file

    files = (header for header in archive.getmembers() if header.isfile())
    return {header.name.removeprefix("./"): Member(header.size, partial(reader, header)) for header in files}


@contextmanager
def open_members(path: Path) -> Iterator[dict[str, Member]]:
    """The files in a folder or a tar file."""
    if path.is_dir():
        files = (file for file in path.rglob("*") if file.is_file())
        yield {file.relative_to(path).as_posix(): Member.of_file(file) for file in files}
        return
    try:
        with tarfile.open(path) as archive:
            yield tar_members(archive)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged, or is not a tar file. Copy or make it again.") from error
