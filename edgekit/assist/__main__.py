"""`python3 -m edgekit.assist AID [BUNDLE]... INPUT`: a board's own command, and an image's entry point."""

import argparse
import json
import logging
import sys
from pathlib import Path
from typing import Any, Dict, Optional, Sequence

from edgekit.assist.catalog import AIDS
from edgekit.assist.options import HELP, keywords
from edgekit.assist.session import assist
from edgekit.runtime.entry import exit_code_of


def main(argv: Optional[Sequence[str]] = None) -> int:
    given = vars(_parser().parse_args(argv))
    return exit_code_of(lambda: _run(given["aid"], keywords(given)))


def start(home: str, argv: Sequence[str]) -> int:
    """The entry point of a device image, whose files are in `home`. Options prevail over its aid.json."""
    fixed = json.loads(Path(home, "aid.json").read_bytes())
    bundles = [str(Path(home, name)) for name in fixed["bundles"]]
    given = vars(_parser().parse_args([fixed["aid"], *argv]))

    def run() -> None:
        arguments = keywords({**given, "paths": bundles + given["paths"]})
        for key in ("settings", "roles") if given["calibration"] else ("settings", "roles", "camera"):
            arguments[key] = {**fixed[key], **arguments[key]}
        _run(fixed["aid"], arguments)

    return exit_code_of(run)


def _run(aid: str, arguments: Dict[str, Any]) -> None:
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    print(assist(aid, **arguments).summary(), file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("edgekit.assist", description="Not a certified mobility aid.")
    parser.add_argument("aid", choices=AIDS)
    parser.add_argument("paths", nargs="+", metavar="[BUNDLE] INPUT", help=HELP["paths"])
    for name in ("set", "role", "camera"):
        parser.add_argument("--" + name, action="append", metavar="KEY=VALUE", help=HELP[name])
    for name in ("calibration", "events", "sound", "video"):
        parser.add_argument("--" + name, metavar="PATH", help=HELP[name])
    parser.add_argument("--rate", type=float, help=HELP["rate"])
    parser.add_argument("--frames", type=int, help=HELP["frames"])
    for name in ("live", "speak"):
        parser.add_argument("--" + name, action="store_true", help=HELP[name])
    return parser


if __name__ == "__main__":
    sys.exit(main())
