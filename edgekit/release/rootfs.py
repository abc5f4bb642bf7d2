"""The files that a device image adds to a board's system."""

import io
import json
import zipfile
from collections.abc import Sequence

import edgekit
from edgekit.bundle import manifest_bytes
from edgekit.lab.archive import runtime_archive
from edgekit.release.archive import SUMS, Member, with_sums
from edgekit.runtime.bundle import MANIFEST, Bundle
from edgekit.runtime.model import SIMULATED
from edgekit.standing import Json, Standing

HOME = "opt/edgekit"
START = f"{HOME}/start"
LISTING = f"{HOME}/{SUMS}"
UNIT = "etc/systemd/system/edgekit.service"

# What a board reads. The rest holds the build machine's paths and timings, which would change the digest.
_ON_BOARD = (
    "format",
    "edgekit",
    "status",
    "settings",
    "target",
    "signature",
    "processing",
    "roles",
    "deploy",
)

_START = """\
#!/usr/bin/env python3
\"\"\"{}\"\"\"

import os
import sys

# Every release has the same file dates, so byte code cached from an earlier one could pass for current.
sys.dont_write_bytecode = True

from edgekit.{}.__main__ import start

sys.exit(start(os.path.dirname(os.path.realpath(__file__)), sys.argv[1:]))
"""
_MODEL_START = _START.format(
    "Runs the bundle beside this file: `start run INPUT` or `start bench`.", "runtime"
)
_AID_START = _START.format(
    "Runs the aid of aid.json: `start INPUT`. It is no certified mobility aid.", "assist"
)

_UNIT = """\
[Unit]
Description=edgekit {} to the journal

[Service]
# Set EDGEKIT_INPUT (a camera's number, a URL or a path) and EDGEKIT_OPTIONS in /etc/default/edgekit.
Environment=EDGEKIT_INPUT=0 XDG_CACHE_HOME=/var/cache LANG=C.UTF-8
EnvironmentFile=-/etc/default/edgekit
ExecStart={} ${{EDGEKIT_INPUT}} $EDGEKIT_OPTIONS
Restart=on-failure
RestartSec=5
CacheDirectory=edgekit
NoNewPrivileges=yes
ProtectSystem=full

[Install]
WantedBy=multi-user.target
"""
_MODEL_UNIT = _UNIT.format("model, printing predictions", f"/{START} run")
_AID_UNIT = _UNIT.format("navigation aid, printing events", f"/{START}")


def root_files(
    standings: Sequence[Standing], aid: Json | None, *, measured: bool, service: bool
) -> dict[str, Member]:
    """`aid` is the content of aid.json; without it, the image runs its one bundle."""
    with zipfile.ZipFile(io.BytesIO(runtime_archive())) as runtime:
        contents = {f"{HOME}/{name}": runtime.read(name) for name in runtime.namelist()}
    places = dict(zip(aid["bundles"] if aid else ["bundle"], standings, strict=True))
    origins = {place: describe_origin(standing, measured=measured) for place, standing in places.items()}
    contents[START] = (_AID_START if aid else _MODEL_START).encode()
    contents[f"{HOME}/provenance.json"] = _json_bytes(origins if aid else origins["bundle"])
    if aid:
        contents[f"{HOME}/aid.json"] = _json_bytes(aid)
    if service:
        contents[UNIT] = (_AID_UNIT if aid else _MODEL_UNIT).encode()
    members = {name: Member.of_bytes(content) for name, content in contents.items()}
    for place, standing in places.items():
        members |= {f"{HOME}/{place}/{name}": file for name, file in _bundle_files(standing.bundle).items()}
    return with_sums(members, LISTING)


def _bundle_files(bundle: Bundle) -> dict[str, Member]:
    carried = {name: digest for name, digest in bundle.files.items() if _is_needed(name, bundle)}
    manifest = {key: bundle.manifest[key] for key in _ON_BOARD} | {"files": carried}
    files = {name: Member.of_file(bundle.file(name)) for name in carried}
    return files | {MANIFEST: Member.of_bytes(manifest_bytes(manifest))}


def _json_bytes(content: Json) -> bytes:
    return json.dumps(content, indent=1).encode() + b"\n"


def describe_origin(standing: Standing, *, measured: bool) -> Json:
    """Where the model came from and what it passed. Timings enter only when the release rests on them."""
    manifest, source = standing.bundle.manifest, standing.bundle.manifest["source"]
    runs = [run.figures for run in standing.runs] if measured else []
    return {
        "packaged_by": f"edgekit {edgekit.__version__}",
        "source": {
            "name": standing.model,
            "sha256": source["sha256"],
            "graph_sha256": source["graph_sha256"],
        },
        **{key: manifest[key] for key in ("versions", "settings", "gates")},
        "target": manifest["target"]["name"],
        "accuracy": manifest["figures"]["accuracy"],
        "measurements": [
            {key: run[key] for key in ("started", "fps", "latency_ms", "gates")} for run in runs
        ],
    }


def _is_needed(name: str, bundle: Bundle) -> bool:
    return name == bundle.deploy.get("binary") or not (name == SIMULATED or name.endswith(".log"))
