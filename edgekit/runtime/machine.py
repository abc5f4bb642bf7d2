"""What machine this is, and how hot and fast it runs. A fact that it does not offer is left out."""

import os
import platform
import re
import subprocess
from pathlib import Path
from typing import Dict, Optional

_OFFLINE_C = -200
_THROTTLES = re.compile("cpufreq|devfreq|balanced|throttle|processor|powerclamp", re.IGNORECASE)


def identity(root: Path) -> Dict[str, str]:
    facts = {
        "host": platform.node(),
        "model": model(root),
        "compatible": _read(root / "proc/device-tree/compatible").replace("\0", " "),
        "cpu": _search(r"^model name\s*: (.+)", _read(root / "proc/cpuinfo")),
        "cores": str(usable_cores()),
        "architecture": platform.machine(),
        "system": _search(r'^PRETTY_NAME="?([^"\n]+)', _read(root / "etc/os-release")),
        "kernel": platform.release(),
        "python": platform.python_version(),
        "governor": _read(root / "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
        "ascend_driver": _search(r"^Version=(.+)", _read(root / "usr/local/Ascend/driver/version.info")),
    }
    release = re.search(r"R(\d+) \(release\), REVISION: ([\d.]+)", _read(root / "etc/nv_tegra_release"))
    if release:
        facts.update(l4t=".".join(release.groups()), power_mode=_power_mode())
    return {name: value for name, value in facts.items() if value}


def model(root: Path) -> str:
    """The board's name. A PC has none."""
    return _read(root / "proc/device-tree/model")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Conditions:
    """Temperatures, clocks and signs of throttling, under names of the form `quantity/source`."""

    def __init__(self, root: Path) -> None:
        self._files = {}
        for zone in sorted(root.glob("sys/devices/virtual/thermal/thermal_zone*")):
            name = re.sub(r"[-_]therm(al)?$", "", _read(zone / "type"))
            if not name.startswith("PMIC"):  # a Jetson's reads 100 C whatever happens
                self._files[self._unique("celsius/" + name)] = (zone / "temp", 1e-3)
        for device in sorted(root.glob("sys/devices/virtual/thermal/cooling_device*")):
            if _THROTTLES.search(_read(device / "type")):
                self._files[self._unique("cooling/" + _read(device / "type"))] = (device / "cur_state", 1.0)
        # Reading a clock can interrupt its core, so a server with a policy per core is only sampled.
        for policy in sorted(root.glob("sys/devices/system/cpu/cpufreq/policy*"))[:8]:
            name = policy.name.replace("policy", "cpu")
            self._files["mhz/" + name] = (policy / "scaling_cur_freq", 1e-3)
            self._files["max_mhz/" + name] = (policy / "scaling_max_freq", 1e-3)
        for device in sorted(root.glob("sys/class/devfreq/*")):
            self._files["mhz/" + device.name] = (device / "cur_freq", 1e-6)
            self._files["max_mhz/" + device.name] = (device / "max_freq", 1e-6)
        events = root / "sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count"
        self._files["throttle_events/cpu"] = (events, 1.0)

    def read(self) -> Dict[str, float]:
        values = {name: _scaled(path, unit) for name, (path, unit) in self._files.items()}
        return {name: value for name, value in values.items() if value is not None and value > _OFFLINE_C}

    def _unique(self, name: str) -> str:
        return f"{name}#{len(self._files)}" if name in self._files else name


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace").strip("\0\n ")
    except OSError:
        return ""


def _scaled(path: Path, unit: float) -> Optional[float]:
    text = _read(path)
    return round(int(text) * unit, 3) if re.fullmatch(r"-?\d+", text) else None


def _search(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.MULTILINE)
    return match.group(1).strip() if match else ""


def _power_mode() -> str:
    for tool in ("nvpmodel", "/usr/sbin/nvpmodel"):
        try:
            answer = subprocess.run(
                [tool, "-q"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, timeout=5
            )
        except (OSError, subprocess.SubprocessError):
            continue
        return _search(r"NV Power Mode: (.+)", answer.stdout.decode(errors="replace"))
    return ""
