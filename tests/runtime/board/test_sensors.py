import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest

from edgekit.lab.power import sensor_specs
from edgekit.runtime.board import sensors
from edgekit.runtime.board.sensors import SensorUnavailable, open_sensor
from edgekit.target import load_target
from tests.runtime import sysfs


def spec_of(target, **vendor):
    return sensor_specs(load_target(target, vendor).model_dump())[0]


def watts(sensor):
    return dict(zip(sensor.rails, sensor.read(), strict=True))


def total(sensor):
    return sum(watts(sensor)[rail] for rail in sensor.total)


@pytest.mark.parametrize("layout", ["iio:device0", "iio_device"])
def test_a_tx1s_total_is_its_input_rail_alone(tmp_path, layout):
    sensor = open_sensor(spec_of("jetson-tx1"), sysfs.tx1(tmp_path, layout=layout))
    assert (total(sensor), watts(sensor)["VDD_GPU"], len(sensor.rails)) == pytest.approx((6.15, 2.9, 6))


def test_an_early_tx1_has_no_total_and_the_carriers_is_no_substitute(tmp_path):
    sensor = open_sensor(spec_of("jetson-tx1"), sysfs.tx1(tmp_path, chips=["1-0042"]))
    assert sensor.total == [] and "VDD_MUX" in sensor.rails


def test_an_agx_orin_adds_three_rails_and_not_the_one_inside_them(tmp_path):
    rails = {"VDD_GPU_SOC": (20000, 200), "VDD_CPU_CV": (20000, 50), "VIN_SYS_5V0": (5000, 600)}
    rails |= {"NC": (0, 0), "VDDQ_VDD2_1V8AO": (5000, 100)}
    sensor = open_sensor(spec_of("jetson-orin"), sysfs.orin(tmp_path, rails))
    assert total(sensor) == pytest.approx(8.0)
    assert set(sensor.rails) == set(rails) - {"NC"}


@pytest.mark.parametrize("layout", ["bridge", "labels", "addresses"])
def test_a_zcu102_adds_seventeen_rails_without_the_fmc(tmp_path, layout):
    sensor = open_sensor(spec_of("zcu102"), sysfs.zcu102(tmp_path, layout))
    assert (total(sensor), watts(sensor)["VCCINT"]) == pytest.approx((8 + 16 * 0.25, 8))


def test_a_kv260_has_one_sensor(tmp_path):
    sysfs.write(tmp_path / "sys/class/hwmon/hwmon2", {"name": "ina260_u14", "power1_input": 5_230_000})
    assert total(open_sensor(spec_of("kv260"), tmp_path)) == pytest.approx(5.23)


def test_rapl_turns_a_wrapping_counter_into_watts_and_counts_no_core_twice(tmp_path, monkeypatch):
    domains = {"0": "package-0", "0:0": "core", "0:1": "dram", "1": "psys"}

    def show(microjoules, now):
        monkeypatch.setattr(sensors.time, "monotonic", lambda: next(now))
        for number, name in domains.items():
            files = {"name": name, "energy_uj": microjoules, "max_energy_range_uj": 10_000_000}
            sysfs.write(tmp_path / f"sys/class/powercap/intel-rapl:{number}", files)

    show(9_500_000, iter([0] * 4 + [1] * 4))
    sensor = open_sensor(sensor_specs(None, "rapl")[0], tmp_path)
    show(1_500_000, iter([1.5] * 4))
    assert sensor.read() == pytest.approx([4.0] * 4)
    assert sensor.total == ["package-0", "package-0/dram"]


def test_a_sensor_that_is_absent_or_forbidden_says_so(tmp_path, monkeypatch):
    with pytest.raises(SensorUnavailable, match="no ina3221 power sensor"):
        open_sensor(spec_of("jetson-tx1"), tmp_path)

    def forbidden(path, unit):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr(sensors, "_number", forbidden)
    with pytest.raises(SensorUnavailable, match=r"may not read .*in_power0_input; run as root"):
        open_sensor(spec_of("jetson-tx1"), sysfs.tx1(tmp_path))


@pytest.fixture(scope="module")
def built_library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("no C compiler builds the stand-in for libdcmi and NVML")
    path = tmp_path_factory.mktemp("vendor") / "power.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, Path(__file__).with_name("power.c")], check=True)
    return ctypes.CDLL(str(path))


@pytest.fixture
def library(built_library, monkeypatch):
    monkeypatch.setattr(sensors, "_library", lambda *names: built_library)
    ctypes.c_int.in_dll(built_library, "has_mcu").value = 1
    return built_library


def test_a_310s_rating_is_never_a_measurement(library):
    assert watts(open_sensor(spec_of("atlas310"), Path())) == pytest.approx({"card": 16.3})
    ctypes.c_int.in_dll(library, "has_mcu").value = 0
    with pytest.raises(SensorUnavailable, match="only its rating"):
        open_sensor(spec_of("atlas310"), Path())


def test_a_310b_is_read_from_the_chip(library):
    assert list(open_sensor(spec_of("atlas310", soc_version="Ascend310B4"), Path()).rails) == ["chip"]


def test_nvml_gives_milliwatts(library):
    assert total(open_sensor(sensor_specs(None, "nvml")[0], Path())) == pytest.approx(71.25)
