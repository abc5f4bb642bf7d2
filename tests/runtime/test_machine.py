import os

from edgekit.lab.figures import thermal
from edgekit.lab.recording import Recording
from edgekit.runtime import machine
from tests.runtime import sysfs


def test_a_jetsons_identity(tmp_path, monkeypatch):
    tool = sysfs.write(tmp_path, {"nvpmodel": "#!/bin/sh\necho 'NV Power Mode: MAXN'; echo 0"}) / "nvpmodel"
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    facts = machine.identity(sysfs.tx1(tmp_path))
    assert (facts["model"], facts["l4t"], facts["power_mode"]) == ("jetson_tx1", "32.7.1", "MAXN")


def test_a_lowered_limit_is_throttling_and_a_fan_or_an_idle_clock_is_not(tmp_path):
    conditions, recording = machine.Conditions(sysfs.tx1(tmp_path)), Recording()

    def after(files):
        sysfs.write(tmp_path, files)
        recording.conditions.append((0.0, conditions.read()))
        return thermal(recording)

    after({})
    calm = after({"sys/class/devfreq/57000000.gpu/cur_freq": 76800000})
    assert calm["throttled"] is False
    assert calm["celsius"] == {"CPU": {"start": 41.5, "max": 41.5}, "GPU": {"start": 47, "max": 47}}
    assert calm["mhz"] == {"57000000.gpu": {"min": 76.8, "max": 998.4}}

    hot = after(
        {
            "sys/class/devfreq/57000000.gpu/max_freq": 691200000,
            "sys/devices/virtual/thermal/cooling_device1/cur_state": 3,
        }
    )
    assert hot["throttled"] and len(hot["signs"]) == 2
