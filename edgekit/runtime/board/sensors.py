"""Power sensors. Each reads watts for its rails; a profile's [power] table says which add up to the total."""

import ctypes
import functools
import os
import re
import time
from pathlib import Path
from typing import Any, Callable, Dict, List, NamedTuple, Optional

Spec = Dict[str, Any]
Rails = Dict[str, Callable[[], float]]


class SensorUnavailable(Exception):
    """Why there is no reading, and what to do about it."""


class NoSuchSensor(SensorUnavailable):
    """The machine does not have this kind of sensor."""


class Sensor(NamedTuple):
    name: str
    covers: str
    rails: Rails
    total: List[str]  # empty if the board lacks a rail of the total

    def read(self) -> List[float]:
        return [read() for read in self.rails.values()]


def open_sensor(spec: Spec, root: Path) -> Sensor:
    """Find the sensor of a [power] table under the file system `root`, and prove that it can be read."""
    try:
        rails = _FINDERS[spec["sensor"]](spec, root)
        if not rails:
            raise NoSuchSensor(f"no {spec['sensor']} power sensor was found")
        totals = spec.get("totals") or [[name for name in rails if not name.endswith(_PARTS)]]
        total: List[str] = next((names for names in totals if set(names) <= set(rails)), [])
        sensor = Sensor(spec["sensor"], spec["covers"], rails, total)
        _read_patiently(sensor)
    except PermissionError as error:
        raise SensorUnavailable(
            f"this user may not read {error.filename}; run as root, or `sudo chmod a+r` the sensor's files"
        ) from None
    except (OSError, ValueError) as error:
        raise SensorUnavailable(f"the {spec['sensor']} sensor cannot be read ({error})") from None
    return sensor


def _read_patiently(sensor: Sensor) -> None:
    """An I2C read can fail once with EIO or EAGAIN."""
    try:
        sensor.read()
    except (OSError, ValueError):
        time.sleep(0.05)
        sensor.read()


def _number(path: Path, unit: float = 1.0) -> float:
    descriptor = os.open(path, os.O_RDONLY)  # no file object: this runs beside the model being timed
    try:
        return int(os.read(descriptor, 32)) * unit
    finally:
        os.close(descriptor)


def _text(path: Path) -> str:
    return path.read_text().strip("\0\n ")


def _ina3221(spec: Spec, root: Path) -> Rails:
    """JetPack 4 has an IIO driver that gives milliwatts; later ones have hwmon, with volts and amperes."""
    drivers = root / "sys/bus/i2c/drivers"
    rails: Rails = {}
    for label in sorted(drivers.glob("ina3221x/*/iio*/rail_name_[0-2]")):
        power = label.with_name(f"in_power{label.name[-1]}_input")
        rails[_text(label)] = functools.partial(_number, power, 1e-3)
    for label in sorted(drivers.glob("ina3221/*/hwmon/hwmon*/in[1-3]_label")):
        if _text(label) != "NC":
            rails[_text(label)] = functools.partial(_volts_times_amperes, label.parent, label.name[2])
    return rails


def _volts_times_amperes(folder: Path, channel: str) -> float:
    return _number(folder / f"in{channel}_input", 1e-3) * _number(folder / f"curr{channel}_input", 1e-3)


def _ina2xx(spec: Spec, root: Path) -> Rails:
    """The profile's rails among the INA226 and INA260 monitors. Their hwmon numbers change between boots."""
    folders = {}
    for name in sorted(root.glob("sys/class/hwmon/hwmon*/name")):
        if _text(name).startswith("ina2"):
            folders[_chip_label(name.parent, spec.get("addresses", {}))] = name.parent
    return {
        rail: functools.partial(_number, folders[chip] / "power1_input", 1e-6)
        for chip, rail in spec.get("rails", {}).items()
        if chip in folders
    }


def _chip_label(folder: Path, addresses: Dict[str, str]) -> Optional[str]:
    """Such as `u79`: from the monitor's name or label, or else from its place behind the I2C switch."""
    for path in (
        folder / "name",
        folder / "label",
        folder / "of_node/label",
        folder / "device/of_node/label",
    ):
        match = re.search(r"[-_](u\d+)$", _text(path)) if path.exists() else None
        if match:
            return match.group(1)
    device = Path(os.path.realpath(str(folder / "device")))
    bus = device.parent / "name"
    channel = re.search(r"chan_id (\d+)", _text(bus)) if bus.exists() else None
    return addresses.get(f"{channel.group(1)}-{device.name[-2:]}") if channel else None


class _EnergyCounter:
    """Watts since the last reading, from a microjoule counter that wraps around."""

    def __init__(self, folder: Path) -> None:
        self._path, self._range = folder / "energy_uj", _number(folder / "max_energy_range_uj")
        self._energy, self._time = _number(self._path), time.monotonic()

    def __call__(self) -> float:
        energy, now = _number(self._path), time.monotonic()
        watts = (energy - self._energy) % self._range * 1e-6 / (now - self._time)
        self._energy, self._time = energy, now
        return watts


# RAPL domains that lie inside a package, or overlap it, and so stay out of the total.
_PARTS = ("/core", "/uncore", "psys")


def _rapl(spec: Spec, root: Path) -> Rails:
    rails: Rails = {}
    for folder in sorted(root.glob("sys/class/powercap/intel-rapl:*")):
        name = _text(folder / "name")
        if folder.name.count(":") == 2:
            name = _text(folder.with_name(folder.name.rpartition(":")[0]) / "name") + "/" + name
        rails[name] = _EnergyCounter(folder)
    return rails


def _library(*names: str) -> Optional[ctypes.CDLL]:
    for name in names:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None


def _call(library: ctypes.CDLL, function: str, *arguments: Any) -> None:
    code = getattr(library, function)(*arguments) if hasattr(library, function) else "absent"
    if code:
        raise OSError(f"{function}: error {code}")


def _reading(library: ctypes.CDLL, function: str, unit: float, *arguments: Any) -> float:
    value = ctypes.c_int()
    _call(library, function, *arguments, ctypes.byref(value))
    return value.value * unit


def _dcmi(spec: Spec, root: Path) -> Rails:
    """The first card's controller. Of the chips, only a 310B has a live reading: a 310 returns its rating."""
    library = _library("libdcmi.so", "/usr/local/dcmi/libdcmi.so")
    if library is None:
        raise NoSuchSensor("libdcmi.so was not found; an Atlas 200 DK needs an external meter (--meter)")
    count, cards = ctypes.c_int(), (ctypes.c_int * 64)()
    _call(library, "dcmi_init")
    _call(library, "dcmi_get_card_list", ctypes.byref(count), cards, len(cards))
    if not count.value:
        return {}
    if spec.get("soc_version", "").startswith("Ascend310B"):
        return {"chip": functools.partial(_reading, library, "dcmi_get_device_power_info", 0.1, cards[0], 0)}
    card = functools.partial(_reading, library, "dcmi_mcu_get_power_info", 0.1, cards[0])
    try:
        card()
    except OSError:
        raise SensorUnavailable(
            "this board has no controller that measures power, and the chip reports only its rating; "
            "use an external meter (--meter)"
        ) from None
    return {"card": card}


def _nvml(spec: Spec, root: Path) -> Rails:
    library = _library("libnvidia-ml.so.1")
    if library is None:
        return {}
    gpu = ctypes.c_void_p()
    _call(library, "nvmlInit_v2")
    _call(library, "nvmlDeviceGetHandleByIndex_v2", 0, ctypes.byref(gpu))
    return {"gpu": functools.partial(_reading, library, "nvmlDeviceGetPowerUsage", 1e-3, gpu)}


_FINDERS: Dict[str, Callable[[Spec, Path], Rails]] = {
    "ina3221": _ina3221,
    "ina2xx": _ina2xx,
    "rapl": _rapl,
    "dcmi": _dcmi,
    "nvml": _nvml,
}
