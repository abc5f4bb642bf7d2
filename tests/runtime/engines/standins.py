"""Where the stand-ins for a board's modules and programs are."""

import json
from pathlib import Path

from tests.backends.ascend import atc_standin
from tests.backends.vitis import vai_c_xir_standin

VENDORS = Path(__file__).with_name("vendors")


def install_tools(folder, fingerprint="0x101000056010407"):
    """Puts the vendors' compilers and `xdputil` into a folder for PATH."""
    atc_standin.install(folder)
    vai_c_xir_standin.install(folder)
    core = {"DPU Arch": "DPUCZDX8G_ISA1_B4096", "fingerprint": fingerprint}
    softmax = {"IP Type": "SM", "fingerprint": "0x0"}
    (folder / "xdputil").write_text(f"#!/bin/sh\necho '{json.dumps({'kernels': [core, core, softmax]})}'\n")
    (folder / "xdputil").chmod(0o755)
    return folder
