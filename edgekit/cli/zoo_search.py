"""`edgekit zoo search`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgekit import zoo
from edgekit.cli.common import Json, finish, out, print_table
from edgekit.cli.zoo_options import Settings, parse

if TYPE_CHECKING:
    from edgekit.zoo.nas.searching import Searched


def search(
    data: Annotated[list[str], typer.Option(metavar="PATH", help="Images with COCO or YOLO boxes.")],
    target: Annotated[
        str | None, typer.Option(help="Drop what this board cannot run, and reward a low latency on it.")
    ] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="[default: runs/search]")] = None,
    pyramids: Annotated[int, typer.Option(help="Feature pyramids to try.")] = 280,
    heads: Annotated[int, typer.Option(help="Heads to try on the best of them.")] = 64,
    strategy: Annotated[str, typer.Option(help="ppo or random.")] = "ppo",
    seed: int = 0,
    init: Annotated[Path | None, typer.Option(help="Take the backbone's weights from this run.")] = None,
    jobs: Annotated[int | None, typer.Option(help="Jobs at once.  [default: one a core]")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask cluster: tcp://HOST:8786.")
    ] = None,
    per_job: Annotated[int, typer.Option(help="Candidates in a job. More save PyTorch's start-up.")] = 1,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Search a decoder for fcos. The same command again goes on where a search stopped."""
    budget = {"pyramids": pyramids, "heads": heads, "strategy": strategy, "seed": seed, "init": init}
    workers = {"jobs": jobs, "scheduler": scheduler, "per_job": per_job}
    found = zoo.search(data, target=target, output=output, options=parse(settings), **budget, **workers)
    finish(found, as_json, _show)


def _show(found: Searched) -> None:
    if found.dropped:
        out.print(f"Left out, since the target cannot run them: {', '.join(found.dropped)}")
    rows = [
        (
            stage,
            best["candidates"],
            f"{best['reward']:.3f}",
            f"{best['loss']:.3f}",
            (ms and f"{ms:.2f}") or "no target",
        )
        for stage, best in found.best().items()
        for ms in [best["estimated_ms"]]
    ]
    print_table(["Stage", "Candidates", "Best reward", "Its loss", "Decoder, estimated ms"], rows)
    out.print(f"Candidates took {found.cpu_seconds / 60:.1f} CPU minutes.")
    out.print(f"Next: edgekit zoo train fcos --data PATH --set architecture={found.path}")
