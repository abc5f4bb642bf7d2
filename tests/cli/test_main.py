import json
import subprocess
import sys

import pytest

from edgekit.cli import main
from edgekit.cli.app import COMMANDS


def test_help_imports_neither_numpy_nor_onnx():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "edgekit", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "onnx", "onnxruntime", "cv2", "pydantic"}
    assert done.returncode == 0 and all(name in done.stdout for name in COMMANDS)


def test_commands_that_only_read_a_bundle_do_not_import_onnx():
    script = "import edgekit, sys; edgekit.report, edgekit.verify; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(name, capsys):
    assert main([name, "--help"]) == 0
    assert f"Usage: edgekit {name}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rnu"], "No such command 'rnu'"),
        (["run", "a", "b", "--frames", "x"], "See `edgekit run --help`"),
        (["run", "[/bold]", "b"], "[/bold] is not an edgekit bundle"),
    ],
)
def test_an_error_is_one_message_and_one_object(arguments, message, capsys):
    assert main([*arguments, "--json"]) == 2
    printed = capsys.readouterr()
    answer = json.loads(printed.out)
    assert message in answer["error"] and answer["exit_code"] == 2
    assert printed.err == f"error: {answer['error']}\n"
