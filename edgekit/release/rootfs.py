"""The files that a device image adds to a board's system."""

import io
import json
import zipfile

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

_START = b"""\
#!/usr/bin/env python3
\"\"\"Runs the bundle beside this file: `start run INPUT` or `start bench`.\"\"\"

import os
import sys

# Every release has the same file dates, so byte code cached from an earlier one could pass for current.
sys.dont_write_bytecode = True

from edgekit.runtime.__main__ import main

sys.exit(main([os.path.join(os.path.dirname(os.path.realpath(__file__)), "bundle")] + sys.argv[1:]))
"""

_UNIT = f"""\
[Unit]
Description=edgekit model, printing predictions to the journal

[Service]
# Set EDGEKIT_INPUT (a camera's number, a URL, a video or a folder) in /etc/default/edgekit.
Environment=EDGEKIT_INPUT=0 XDG_CACHE_HOME=/var/cache LANG=C.UTF-8
EnvironmentFile=-/etc/default/edgekit
ExecStart=/{START} run ${{EDGEKIT_INPUT}}
Restart=on-failure
RestartSec=5
CacheDirectory=edgekit
NoNewPrivileges=yes
ProtectSystem=full

[Install]
WantedBy=multi-user.target
""".encode()


def root_files(standing: Standing, provenance: Json, *, service: bool) -> dict[str, Member]:
    bundle = standing.bundle
    carried = {name: digest for name, digest in bundle.files.items() if _is_needed(name, bundle)}
    manifest = {key: bundle.manifest[key] for key in _ON_BOARD} | {"files": carried}
    with zipfile.ZipFile(io.BytesIO(runtime_archive())) as runtime:
        contents = {f"{HOME}/{name}": runtime.read(name) for name in runtime.namelist()}
    contents[START] = _START
    contents[f"{HOME}/bundle/{MANIFEST}"] = manifest_bytes(manifest)
    contents[f"{HOME}/provenance.json"] = json.dumps(provenance, indent=1).encode() + b"\n"
    if service:
        contents[UNIT] = _UNIT
    members = {name: Member.of_bytes(content) for name, content in contents.items()}
    members |= {f"{HOME}/bundle/{name}": Member.of_file(bundle.file(name)) for name in carried}
    return with_sums(members, LISTING)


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
