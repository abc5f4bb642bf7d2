import json
import subprocess
import sys

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from edgekit.cli import main; sys.exit(main())"


def zoo(*arguments):
    return subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, "zoo", *arguments], capture_output=True, text=True
    )


def test_listing_needs_no_pytorch():
    networks = json.loads(zoo("list", "--json").stdout)["networks"]
    assert {"erf-pspnet", "paving", "simple-ttc", "fcos"} <= {entry["name"] for entry in networks}


def test_training_without_pytorch_names_the_extra():
    result = zoo("train", "paving", "--data", "rendered")
    assert result.returncode == 2
    assert "torch extra" in result.stderr
