"""`python3 -m edgekit.runtime BUNDLE INPUT`: `edgekit run` for a board, which has only the runtime."""

import argparse
import json
import sys
from pathlib import Path

from edgekit.runtime.errors import EdgekitError
from edgekit.runtime.model import Model
from edgekit.runtime.predictions import predict_all
from edgekit.runtime.sources import Source


def main() -> int:
    parser = argparse.ArgumentParser(
        "python3 -m edgekit.runtime", description="Print one line of JSON a frame."
    )
    parser.add_argument("bundle")
    parser.add_argument("input", help="an image, a folder, a video or a camera's number")
    parser.add_argument("-o", "--output", type=Path, default="predictions", help="the folder for overlays")
    parser.add_argument("--frames", type=int, help="stop after this many")
    arguments = parser.parse_args()
    try:
        with Model(arguments.bundle) as model:
            for record in predict_all(model, Source(arguments.input), arguments.output, arguments.frames):
                print(json.dumps(record), flush=True)
    except (EdgekitError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return int(getattr(error, "exit_code", 2))
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
