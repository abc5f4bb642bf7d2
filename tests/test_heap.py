import platform
import subprocess
import sys

import pytest

# In a process of its own, since the setting is the whole process's.
FAULTS = """
import contextlib, resource, sys
from edgekit.heap import memory_kept

def step():
    return len([bytearray(2**20) for _ in range(20)])

with memory_kept() if sys.argv[1] == "kept" else contextlib.nullcontext():
    step()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    step()
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_a_second_step_finds_its_pages_still_there(monkeypatch):
    for name in ("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"):
        monkeypatch.delenv(name, raising=False)
    kept, plain = (int(subprocess.check_output([sys.executable, "-c", FAULTS, way])) for way in ("kept", ""))
    assert kept < plain / 10
