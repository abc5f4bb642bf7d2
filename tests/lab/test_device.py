import shlex

import pytest

from edgekit.lab.device import Device
from edgekit.runtime.errors import InputError


@pytest.mark.parametrize(
    ("address", "arguments"),
    [
        ("ssh://TX1.lab/", ["--", "TX1.lab"]),
        ("ssh://HwHiAiUser@192.0.2.7:2222", ["-l", "HwHiAiUser", "-p", "2222", "--", "192.0.2.7"]),
        ("ssh://[2001:db8::1]:22", ["-p", "22", "--", "2001:db8::1"]),
        ("ssh://[2001:db8::1]", ["--", "2001:db8::1"]),
    ],
)
def test_an_address_becomes_ssh_arguments(address, arguments):
    assert Device.parse(address).command(5)[-len(arguments) - 1 : -1] == arguments


def test_the_interpreters_path_is_one_word_to_the_boards_shell():
    command = Device.parse("ssh://tx1?python=~/my env/$(python);3&dir=/mnt/a%26b").command(5)
    assert shlex.split(command[-1])[2] == "./my env/$(python);3"
    assert "/mnt" not in command[-1]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("tx1.lab", "Write ssh://"),
        ("ssh://", "not a device"),
        ("ssh://tx1:port", "not a device"),
        ("ssh://tx1/home/me", "not a device"),
        ("ssh://-V", "not a device"),
        ("ssh://a b@tx1", "not a device"),
        ("ssh://root:hunter2@tx1", "takes no password"),
        ("ssh://tx1?pyhton=x", "The options are python=PATH"),
    ],
)
def test_a_wrong_address_is_refused(address, message):
    with pytest.raises(InputError, match=message) as refusal:
        Device.parse(address)
    assert "hunter2" not in str(refusal.value)
