"""The files in which boards show their sensors, laid out as on the real ones."""

TX1_RAILS = {
    "1-0040": {"VDD_IN": 6150, "VDD_GPU": 2900, "VDD_CPU": 1100},
    "1-0042": {"VDD_MUX": 2500, "VDD_5V_IO_SYS": 1200, "VDD_3V3_SYS": 300},
}
TX1_TOTAL = "sys/bus/i2c/drivers/ina3221x/1-0040/iio:device0/in_power0_input"

# Chip: (channel of the I2C switch, address).
ZCU102_CHIPS = {
    **dict(u76=(0, 0x40), u77=(0, 0x41), u78=(0, 0x42), u87=(0, 0x43), u85=(0, 0x44), u86=(0, 0x45)),  # noqa: C408
    **dict(u93=(0, 0x46), u88=(0, 0x47), u15=(0, 0x4A), u92=(0, 0x4B), u79=(1, 0x40), u81=(1, 0x41)),  # noqa: C408
    **dict(u80=(1, 0x42), u84=(1, 0x43), u16=(1, 0x44), u65=(1, 0x45), u74=(1, 0x46), u75=(1, 0x47)),  # noqa: C408
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    return root


def tx1(root, chips=tuple(TX1_RAILS), layout="iio:device0"):
    files = {
        "etc/nv_tegra_release": "# R32 (release), REVISION: 7.1, GCID: 1, BOARD: t210ref",
        "proc/device-tree/model": "jetson_tx1\0",
        "proc/device-tree/compatible": "nvidia,jetson-cv\0nvidia,tegra210\0",
        "sys/class/devfreq/57000000.gpu/cur_freq": 998400000,
        "sys/class/devfreq/57000000.gpu/max_freq": 998400000,
        "sys/devices/virtual/thermal/cooling_device0/type": "pwm-fan",
        "sys/devices/virtual/thermal/cooling_device0/cur_state": 2,
        "sys/devices/virtual/thermal/cooling_device1/type": "gpu-balanced",
        "sys/devices/virtual/thermal/cooling_device1/cur_state": 0,
    }
    zones = {"CPU-therm": 41500, "GPU-therm": 47000, "PMIC-Die": 100000, "PLL-therm": -256000}
    for index, (name, millidegrees) in enumerate(zones.items()):
        files[f"sys/devices/virtual/thermal/thermal_zone{index}/type"] = name
        files[f"sys/devices/virtual/thermal/thermal_zone{index}/temp"] = millidegrees
    for chip in chips:
        for channel, (rail, milliwatts) in enumerate(TX1_RAILS[chip].items()):
            folder = f"sys/bus/i2c/drivers/ina3221x/{chip}/{layout}"
            files[f"{folder}/rail_name_{channel}"] = rail
            files[f"{folder}/in_power{channel}_input"] = milliwatts
            files[f"{folder}/in_power{channel}_trigger_input"] = 0
    return write(root, files)


def orin(root, rails):
    """`rails` maps a label to (millivolts, milliamperes); each chip has three."""
    files = {}
    for index, (label, (millivolts, milliamperes)) in enumerate(rails.items()):
        folder, channel = (
            f"sys/bus/i2c/drivers/ina3221/1-004{index // 3}/hwmon/hwmon{index // 3 + 2}",
            index % 3 + 1,
        )
        files |= {f"{folder}/in{channel}_label": label, f"{folder}/in7_label": "sum of shunt voltages"}
        files |= {f"{folder}/in{channel}_input": millivolts, f"{folder}/curr{channel}_input": milliamperes}
    return write(root, files)


def zcu102(root, layout):
    """VCCINT (u79) draws 8 W, the FMC rail (u65) 100 W, and each other 0.25 W."""
    write(root, {"sys/class/hwmon/hwmon0/name": "ams"})
    for number, (chip, (channel, address)) in enumerate(reversed(ZCU102_CHIPS.items()), 1):
        folder = root / f"sys/class/hwmon/hwmon{number}"
        microwatts = {"u79": 8_000_000, "u65": 100_000_000}.get(chip, 250_000)
        write(
            folder, {"name": f"ina226_{chip}" if layout == "bridge" else "ina226", "power1_input": microwatts}
        )
        if layout == "labels":
            write(folder, {"of_node/label": f"ina226-{chip}\0"})
        if layout == "addresses":
            bus = write(
                root / f"sys/devices/i2c-0/i2c-{channel + 3}", {"name": f"i2c-0-mux (chan_id {channel})"}
            )
            (bus / f"{channel + 3}-{address:04x}").mkdir()
            (folder / "device").symlink_to(bus / f"{channel + 3}-{address:04x}")
    return root
