"""The arrays in a .npy or .npz file, read a row at a time. Nothing is ever unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from edgekit.graph.limits import MAX_ELEMENTS
from edgekit.runtime.errors import InputError

ARRAY_SUFFIXES = (".npy", ".npz")


class StoredArray:
    """An array on disk. A memory map would count every row read towards the process's memory."""

    def __init__(self, path: Path, member: str | None = None) -> None:
        self.path, self._member = path, member
        self.title = f"{path} ({member.removesuffix('.npy')!r})" if member else str(path)
        with self._open() as file:
            old = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            self.shape, self._by_column, self.dtype = read_header(file)
            self._start = file.tell()
        if self.dtype.kind not in "biuf":
            raise InputError(
                f"{self.title} holds {self.dtype} values, not numbers. Save one stacked numeric array."
            )
        if not self.shape or min(self.shape) < 1:
            raise InputError(f"{self.title} has shape {list(self.shape)}. Put the samples on its first axis.")

    def rows(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        if self._by_column:  # no row lies in one piece
            whole = self.whole()
            yield from (np.array(whole[index], order="C") for index in indices)
            return
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        with self._open() as file:
            for index in indices:
                file.seek(self._start + index * size)
                yield np.frombuffer(file.read(size), self.dtype).reshape(self.shape[1:])

    def whole(self) -> np.ndarray:
        if math.prod(self.shape) > MAX_ELEMENTS:
            raise InputError(
                f"{self.title} is {list(self.shape)}, and the limit for an array that is read whole is "
                f"{MAX_ELEMENTS:,} elements. Save fewer samples, in C order."
            )
        with self._open() as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with _reported(self.path):
            if self._member is None:
                with self.path.open("rb") as file:
                    yield file
            else:
                with zipfile.ZipFile(self.path) as archive, archive.open(self._member) as member:
                    yield member


def open_arrays(path: Path) -> dict[str, StoredArray]:
    """The file's arrays by name. That of a .npy file is named ""."""
    if path.suffix.lower() == ".npy":
        return {"": StoredArray(path)}
    with _reported(path), zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): StoredArray(path, name) for name in members}


@contextmanager
def _reported(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError, EOFError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error:
        raise InputError(f"{path} is damaged or is not a NumPy {path.suffix} file. Save it again.") from None
