"""A device's address, and the command that starts Python on it."""

import re
import shlex
import sys
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from edgekit.runtime.errors import InputError

LOCAL = "local"

_OPTIONS = ("python", "dir", "sysroot")
# Reads a program from stdin. The board's shell sees only this and the interpreter's quoted path.
_READ_PROGRAM = "import sys; del sys.path[0]; exec(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())))"


@dataclass(frozen=True)
class Device:
    address: str
    host: str | None = None  # None: this machine
    user: str | None = None
    port: int | None = None
    python: str = "python3"
    dir: str = "~/.cache/edgekit/board"
    sysroot: str = "/"

    @classmethod
    def parse(cls, address: str) -> Device:
        """`local` or `ssh://[USER@]HOST[:PORT]`, then optionally `?python=PATH&dir=PATH&sysroot=PATH`."""
        base, _, query = address.partition("?")
        options = _options(address, query)
        if base == LOCAL:
            return cls(address, None, None, None, **{"python": sys.executable, **options})
        try:
            url = urlsplit(base)
            port = url.port
        except ValueError:
            raise _malformed(address) from None
        if url.password is not None:
            raise InputError("A device's address takes no password. Install a key with `ssh-copy-id`.")
        # `hostname` is in lower case, and an alias in ~/.ssh/config must keep its case.
        host = re.sub(r":\d*$", "", url.netloc.rpartition("@")[2]).strip("[]")
        names = [host] if url.username is None else [host, url.username]
        plain = all(re.fullmatch(r"[\w:][\w.:%@-]*", name) for name in names)
        if url.scheme != "ssh" or url.path.strip("/") or not plain:
            raise _malformed(address)
        return cls(address, host, url.username, port, **options)

    @property
    def name(self) -> str:
        return self.address.partition("?")[0].rstrip("/")

    def command(self, timeout: float) -> list[str]:
        if self.host is None:
            return [self.python, "-c", _READ_PROGRAM]
        # Batch mode never asks, so an unknown host key fails as a changed one does.
        ssh = ["ssh", "-T", "-o", "BatchMode=yes", "-o", f"ConnectTimeout={max(1, int(timeout))}"]
        ssh += ["-l", self.user] if self.user else []
        ssh += ["-p", str(self.port)] if self.port else []
        python = re.sub("^~/", "./", self.python)  # a login starts in the home folder
        # Without a locale, Python 3.6 can open no file whose name is not ASCII.
        return [*ssh, "--", self.host, shlex.join(["env", "LC_ALL=C.UTF-8", python, "-c", _READ_PROGRAM])]


def _options(address: str, query: str) -> dict[str, str]:
    options = {}
    for pair in filter(None, query.split("&")):
        key, _, value = pair.partition("=")
        if key not in _OPTIONS or not value:
            known = ", ".join(f"{name}=PATH" for name in _OPTIONS)
            raise InputError(f"The device {address} has the option {pair!r}. The options are {known}.")
        options[key] = unquote(value)
    return options


def _malformed(address: str) -> InputError:
    return InputError(f"{address!r} is not a device. Write ssh://[USER@]HOST[:PORT], or {LOCAL}.")
