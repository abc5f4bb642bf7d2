"""`python3 -m edgekit.runtime BUNDLE run|bench`: a board's own command, and a device image's entry point."""

import argparse
import itertools
import json
import sys
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional, Sequence

import numpy as np

from edgekit.runtime import machine, overlay
from edgekit.runtime.board import timing
from edgekit.runtime.entry import exit_code_of
from edgekit.runtime.model import Model
from edgekit.runtime.predictions import predict_all
from edgekit.runtime.sources import Source

_BENCH_FRAMES = 8

Records = Iterator[Dict[str, Any]]


def main(argv: Optional[Sequence[str]] = None) -> int:
    arguments = _parser().parse_args(argv)
    return exit_code_of(lambda: _print_records(arguments))


def start(home: str, argv: Sequence[str]) -> int:
    """The entry point of a device image, whose files are in `home`."""
    return main([str(Path(home, "bundle")), *argv])


def _print_records(arguments: argparse.Namespace) -> None:
    with Model(arguments.bundle) as model:
        for record in arguments.action(model, arguments):
            print(json.dumps(record), flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("edgekit.runtime")
    parser.add_argument("bundle")
    commands = parser.add_subparsers(dest="command")
    commands.required = True
    run = commands.add_parser("run", help="print one line of JSON a frame")
    run.add_argument("input", help="an image, a folder, a video or a camera's number")
    run.add_argument("-o", "--output", type=Path, help="also write masks and overlays into this folder")
    run.add_argument("--frames", type=_count, help="stop after this many")
    run.set_defaults(action=_run)
    bench = commands.add_parser("bench", help="print frames per second and latency")
    bench.add_argument("input", nargs="?", help="frames to time; without them, the bundle's sample tensor")
    bench.add_argument("--duration", type=float, default=5.0, help="seconds")
    bench.set_defaults(action=_bench)
    return parser


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number of at least 1")
    return int(text)


def _run(model: Model, arguments: argparse.Namespace) -> Records:
    """Nothing is saved unless asked: a service that watches a camera would fill the disk."""
    source = Source(arguments.input)
    if arguments.output:
        yield from predict_all(model, source, arguments.output, arguments.frames)
        return
    for frame in itertools.islice(source, arguments.frames):
        where = {"image": frame.name} if source.rate is None else {"frame": int(frame.name)}
        yield {**where, **overlay.summary(model.predict(frame.pixels), model.classes)}


def _bench(model: Model, arguments: argparse.Namespace) -> Records:
    inputs: List[Any]
    if arguments.input:
        inputs = [frame.pixels for frame in itertools.islice(Source(arguments.input), _BENCH_FRAMES)]
    else:
        inputs = [model.laid_out(model.bundle.probe("input"))]
    timing.warm_up(timing.Stream(model, inputs, 0, lambda rows: None), arguments.duration)
    blocks: List[bytes] = []
    timing.back_to_back(timing.Stream(model, inputs, 0, blocks.append), arguments.duration)
    rows = np.frombuffer(b"".join(blocks)).reshape(-1, len(timing.COLUMNS))
    start, end = (rows[:, timing.COLUMNS.index(column)] for column in ("start", "end"))
    yield {
        "origin": "measured",
        "board": machine.identity(Path("/")),
        "input": arguments.input or "the bundle's sample tensor, with no pre-processing",
        "frames": len(rows),
        "fps": len(rows) / (end[-1] - start[0]),
        "latency_ms": {f"p{share}": 1e3 * np.percentile(end - start, share) for share in (50, 90, 99)},
    }


if __name__ == "__main__":
    sys.exit(main())
