"""One run on a machine at a time, whoever starts it. The kernel frees the lock if its holder dies."""

import contextlib
import fcntl
import os
import tempfile
from typing import Optional


class BoardLock:
    def __init__(self) -> None:
        self._path = os.path.join(tempfile.gettempdir(), "edgekit-board.lock")
        self._descriptor: Optional[int] = None

    def acquire(self) -> bool:
        """Returns at once, with whether the lock is now held."""
        try:
            descriptor = self._open()
        except (FileNotFoundError, PermissionError):  # another user's run is just ending or starting
            return False
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder removes the file, perhaps after it was opened here.
            if os.path.samestat(os.fstat(descriptor), os.stat(self._path)):
                self._descriptor = descriptor
                return True
        os.close(descriptor)
        return False

    def release(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.unlink(self._path)
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self) -> int:
        try:
            descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        except FileExistsError:
            return os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW)
        os.fchmod(descriptor, 0o444)
        return descriptor
