import os
import sys

import pytest

from edgekit.lab.meter import Meter, parse_command
from edgekit.runtime.errors import InputError, ToolError
from tests.lab.conftest import wait_until


def test_lines_arrive_as_they_are_printed_and_the_command_is_ended():
    lines = "watts\\n4.5\\r\\n\\n +5 W\\n6500mW\\n7e0"
    program = f"import os, time; print('{lines}'); print(os.getpid()); time.sleep(60)"
    with Meter([sys.executable, "-c", program], 0.05, 10) as meter:
        wait_until(lambda: len(meter.rows) == 5)
        meter.check()
    *watts, pid = (row[1] for row in meter.rows)
    assert watts == [4.5, 5, 6.5, 7]
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


def test_a_decimal_comma_is_read_where_it_can_be_nothing_else():
    with Meter(["printf", '4,5\\n"5,25 W";\\n0,125\\n'], 10, 10) as meter:
        wait_until(lambda: len(meter.rows) == 3)
    assert [row[1] for row in meter.rows] == [4.5, 5.25, 0.125]


def test_a_command_that_prints_once_is_run_again():
    with Meter(["printf", "3.25"], 0.01, 10) as meter:
        wait_until(lambda: len(meter.rows) >= 3)
    assert {row[1] for row in meter.rows} == {3.25}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("echo 1,234", r"ended without a reading\. Its last other line was '1,234'"),
        ("printf '7\\n6,125\\n'", "printed '6,125' among its readings"),
        ("echo 230 V 0.1 A", "ended without a reading"),
        ("sh -c 'echo no such port >&2; exit 3'", "exited with code 3.*no such port"),
        ("sleep 60", "printed no reading for 0.5 s"),
    ],
)
def test_a_meter_that_gives_no_watts_fails(command, message):
    with Meter(parse_command(command), 0.05, 0.5 if "sleep" in command else 10) as meter:  # noqa: SIM117
        with pytest.raises(ToolError, match=message):
            wait_until(meter.check)


@pytest.mark.parametrize("command", ["", "no-such-meter", "echo 'open", "cat log | tail"])
def test_a_wrong_command_is_refused_before_the_run(command):
    with pytest.raises(InputError, match="--meter"):
        parse_command(command)
