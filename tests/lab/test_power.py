import numpy as np
import pytest

from edgekit.lab.power import sensor_specs, summarise
from edgekit.lab.recording import Phase, Recording, Trace
from edgekit.runtime.errors import InputError


def frames(start, end, count):
    edges = np.linspace(start, end, count + 1)
    rows = np.column_stack([np.zeros(count), *[edges[:-1]] * 3, *[edges[1:]] * 3])
    return Phase("single", [rows.tobytes()])


def summary(times, rails, total=("in",), **recording):
    trace = Trace(
        "test", "the module", list(rails), list(total), np.column_stack([times, *rails.values()]).tolist()
    )
    return summarise(trace, Recording(**{"phases": [frames(10, 20, 200)], **recording}), 0.05)


def test_energy_follows_real_times_when_samples_crowd_together():
    # Four times as many samples fall on the rise's upper half, which would pull a plain mean to 8.9 W.
    times = np.concatenate([np.arange(0, 15, 0.2), np.arange(15, 21, 0.05)])
    watts = np.where(times < 9, 2, times - 7.5)  # 2.5 to 12.5 W over the run: 75 J
    power = summary(times, {"in": watts, "gpu": watts / 2}, idle=(1, 8))
    expected = {"idle_w": 2, "mean_w": 7.5, "joules_per_frame": 0.375, "fps_per_watt": 20 / 7.5}
    assert {key: power[key] for key in expected} == pytest.approx(expected)
    assert power["joules_per_frame_above_idle"] == pytest.approx(0.275)
    assert power["peak_w"] == pytest.approx(12.5, abs=0.051)
    assert power["rails"]["gpu"]["mean_w"] == pytest.approx(3.75)
    assert not power["constant"]


def test_a_jittered_sine_is_integrated_within_one_percent():
    random = np.random.default_rng(0)
    times = np.arange(0, 21, 0.05) + random.uniform(0, 0.03, 420)
    times = times[random.random(420) > 0.1]
    joules = 50 + 3 * (np.cos(7 * 10) - np.cos(7 * 20)) / 7
    assert summary(times, {"in": 5 + 3 * np.sin(7 * times)})["mean_w"] * 10 == pytest.approx(joules, rel=0.01)


def test_a_sensors_own_refresh_rate_shows_through_faster_polling():
    times = np.arange(9, 21, 0.002)
    assert summary(times, {"in": 5 + times // 0.054 % 7})["refresh_s"] == pytest.approx(0.054, abs=0.002)


def test_a_reading_that_never_moves_is_flagged():
    power = summary(np.arange(9, 21), {"in": np.full(12, 12.8), "gpu": np.arange(12)})
    assert power["constant"]


def test_without_a_total_there_are_only_rails():
    power = summary(np.arange(9, 21), {"mux": np.full(12, 2.5)}, total=())
    assert power["mean_w"] is None and power["rails"]["mux"]["mean_w"] == 2.5


@pytest.mark.parametrize("times", [np.arange(0, 31, 15), np.arange(0, 16, 0.05)], ids=["few", "cut short"])
def test_samples_that_do_not_cover_the_run_are_not_a_measurement(times):
    power = summary(times, {"in": times})
    assert power["origin"] == "not measured" and "mean_w" not in power


def test_a_cpu_bundle_may_be_on_any_board_but_is_never_charged_a_gpus_power():
    assert {spec["sensor"] for spec in sensor_specs({"power": None})} == {"ina3221", "ina2xx", "rapl"}
    with pytest.raises(InputError, match="Unknown sensor 'nvlm'"):
        sensor_specs(None, "nvlm")


def test_a_rails_name_stays_text_in_the_csv():
    trace = Trace("test", "", ["=1+1", "a,b"], [], [[5.0, 1.0, 2.5]])
    assert Recording(sensor=trace).tables()["power"] == 'time_s,phase,\'=1+1_w,"a,b_w"\n0.000000,,1,2.5\n'
