"""CPU time and peak memory of each command on large inputs: the table of docs/benchmarks.md."""

import argparse
import json
import tempfile

from benchmarks.common import measured, row, table
from benchmarks.scale_inputs import DATA, MAKERS, folder_of

TARGETS = ["cpu", "atlas310", "jetson-orin", "jetson-tx1", "zcu102"]
COMMANDS = ["check", "compile", "eval", "run", "report", "package", "verify"]
PLAIN = ["--effort", "fast", "--max-drop", "none"]
QUICK = ["nodes-500", "images-500"]


def arguments_of(command, folder, target):
    config, bundle, image = ["--config", folder], folder / "build" / target, folder / "build" / "image.tar"
    frames = folder / "val/images" if (folder / "val").exists() else folder / "calib"
    return {
        "check": [*config, "--target", target],
        "compile": [*config, "--target", target, "--prepare-only", "-o", bundle],
        "eval": [bundle] if (folder / "val").exists() else None,
        "run": [bundle, frames, "-o", folder / "build" / "run"] if (folder / "val").exists() else None,
        "report": [bundle, "-o", folder / "build" / "report.html"],
        "package": [bundle, "--format", "tar", "-o", image],
        "verify": [image],
    }[command]


def outcome(result):
    if "error" in result:
        return result["error"].splitlines()[0][:160]
    if result.get("refused"):
        return "refused: {op} '{node}'".format(**result["refused"][0])
    if "lifted" not in result:
        return ""
    figures = result["figures"]
    if fidelity := figures.get("fidelity"):
        quality = f"{min(fidelity['sqnr_db'].values()):.1f} dB"
        quality += "" if fidelity["agreement"] is None else f", {fidelity['agreement']:.0%} agree"
    else:
        quality = f"drop {figures['accuracy']['drop']['value']:.2f}"
    missed = "" if result["passed"] else ", gate missed"
    return (
        f"{quality}, {figures['integer_share']['value']:.0%} integer, {len(result['lifted'])} lifted{missed}"
    )


def measure(name, options, cache):
    """The later commands read the cpu bundle, and the cache that its compile left."""
    for command in options.commands:
        for target in options.targets if command in ("check", "compile") else ["cpu"]:
            if arguments := arguments_of(command, folder_of(name), target):
                arguments += PLAIN if options.plain and command == "compile" else []
                own = cache if target == "cpu" else None
                usage = measured("edgekit", command, *arguments, "--json", cache=own, exits=(0, 2, 4))
                cost = f"{usage.cpu:.1f}", f"{usage.megabytes:.0f}"
                row(name, command, target, *cost, outcome(json.loads(usage.stdout)))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--inputs", nargs="+", choices=MAKERS, default=MAKERS)
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--quick", action="store_true", help="two small inputs, for cpu")
    parser.add_argument("--plain", action="store_true", help=f"compile with {' '.join(PLAIN)}")
    options = parser.parse_args()
    if options.quick:
        options.inputs, options.targets = QUICK, ["cpu"]
    elif not DATA.is_dir() and any(name.split("-")[0] not in ("nodes", "images") for name in options.inputs):
        parser.error(f"{DATA} is absent. It holds third-party models and images, which edgekit cannot ship.")
    table("Large inputs", "Input", "Command", "Target", "CPU s", "Peak MB", "Outcome")
    for name in options.inputs:
        with tempfile.TemporaryDirectory() as cache:
            measure(name, options, cache)


if __name__ == "__main__":
    main()
