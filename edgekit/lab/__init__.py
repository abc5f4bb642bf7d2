"""Boards over SSH, or this machine: building on them, measuring them, and the results."""

from edgekit.lab.archive import runtime_archive
from edgekit.lab.build import NoCompiler, build_on
from edgekit.lab.device import Device
from edgekit.lab.examine import examine

__all__ = ["Device", "NoCompiler", "build_on", "examine", "runtime_archive"]
