"""The code that a board needs, as one file."""

import functools
import io
import zipfile
from pathlib import Path

import edgekit

PACKAGE = Path(edgekit.__file__).parent


@functools.cache
def runtime_archive() -> bytes:
    """A zip file that Python can import `edgekit.runtime` and `edgekit.assist` from. It has no dates."""
    parts = [path for name in ("runtime", "assist") for path in (PACKAGE / name).rglob("*.py")]
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for path in sorted([PACKAGE / "__init__.py", *parts]):
            entry = zipfile.ZipInfo(path.relative_to(PACKAGE.parent).as_posix())
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, path.read_bytes())  # stored: a small board's Python may lack zlib
    return stream.getvalue()
