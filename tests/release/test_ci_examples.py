import os
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.tiny import write_tiny

EXAMPLES = Path(__file__).parents[2] / "examples/ci"


def commands(name):
    jobs = YAML(typ="safe").load(EXAMPLES / name)
    if name == "gitlab.yml":
        return jobs["release"]["script"] + jobs["release"]["after_script"]
    return [step["run"] for step in jobs["jobs"]["release"]["steps"] if "name" in step]


@pytest.mark.parametrize(
    ("name", "schema"), [("github.yml", "github-workflows"), ("gitlab.yml", "gitlab-ci")]
)
def test_the_job_is_valid_and_its_commands_make_a_release(name, schema, tmp_path):
    check = [
        sys.executable,
        "-m",
        "check_jsonschema",
        "--builtin-schema",
        f"vendor.{schema}",
        EXAMPLES / name,
    ]
    subprocess.run(check, check=True)
    write_tiny(tmp_path)
    prelude = [
        f'edgekit() {{ PYTHONPATH={EXAMPLES.parents[1]} {sys.executable} -m edgekit "$@"; }}',
        "git() { echo 1700000000; }",
    ]
    environment = os.environ | {"GITHUB_STEP_SUMMARY": "build/summary.md"}
    subprocess.run(
        ["bash", "-ec", "\n".join(prelude + commands(name))], cwd=tmp_path, env=environment, check=True
    )
    assert (tmp_path / "build/overlay.tar").is_file()
    assert (tmp_path / "build/summary.md").read_text().startswith("## Passed")
