"""`edgekit zoo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edgekit import zoo
from edgekit.cli.common import Json, finish, out, print_table
from edgekit.cli.zoo_options import Settings, parse
from edgekit.cli.zoo_search import search

if TYPE_CHECKING:
    from edgekit.zoo.catalogue import Listing
    from edgekit.zoo.exporting import Exported
    from edgekit.zoo.training import Trained

app = typer.Typer(help="List, train, search and export the papers' networks.", rich_markup_mode=None)


@app.command("list")
def list_networks(as_json: Json = False) -> None:
    """Show the networks."""
    finish(zoo.list(), as_json, _show_listing)


@app.command()
def train(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A network from `zoo list`.")],
    data: Annotated[list[str], typer.Option(metavar="PATH", help="Data to train on, or `rendered`.")],
    val: Annotated[list[str] | None, typer.Option(metavar="PATH", help="Held-out data to score on.")] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="[default: runs/NAME]")] = None,
    steps: Annotated[int | None, typer.Option(help="Steps in all.  [default: the network's]")] = None,
    minutes: Annotated[float | None, typer.Option(help="Fit the whole schedule into this time.")] = None,
    seed: int = 0,
    init: Annotated[Path | None, typer.Option(help="Start from this run's weights.")] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Train a network, on a GPU if there is one. The same command again goes on from the last checkpoint."""
    limits = {"steps": steps, "minutes": minutes, "seed": seed, "init": init}
    trained = zoo.train(name, data, val=val or (), output=output, options=parse(settings), **limits)
    finish(trained, as_json, _show_trained)


@app.command()
def export(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's folder, or NAME for runs/NAME.")],
    output: Annotated[Path | None, typer.Option("-o", "--output", help="[default: the run's folder]")] = None,
    half: Annotated[bool, typer.Option("--half", help="Store the weights in float16.")] = False,
    as_json: Json = False,
) -> None:
    """Write a run's ONNX model and edgekit.toml, ready for `compile`."""
    finish(zoo.export(run, output=output, half=half), as_json, _show_exported)


app.command()(search)


def _show_listing(listing: Listing) -> None:
    rows = [(entry.name, entry.task, entry.board, entry.about) for entry in listing.networks]
    print_table(["Network", "Task", "Board", ""], rows, left=4)


def _show_trained(trained: Trained) -> None:
    run = trained.run
    out.print(
        f"{run.network}: {run.clock.step} steps in {run.clock.seconds / 60:.1f} min on {trained.device}"
    )
    if run.scores:
        print_table(["Held out", ""], _rows(run.scores))
    else:
        out.print("Accuracy: not measured. Give --val.")
    out.print(f"Next: edgekit zoo export {trained.folder}")


def _rows(scores: dict[str, Any], indent: str = "") -> list[tuple[str, str]]:
    rows = []
    for key, value in scores.items():
        if isinstance(value, dict):
            rows += [(indent + key, ""), *_rows(value, indent + "  ")]
        else:
            rows.append((indent + key, f"{value:.4g}" if isinstance(value, float) else str(value)))
    return rows


def _show_exported(exported: Exported) -> None:
    out.print(f"{exported.model}: within {exported.difference:.1e} of PyTorch")
    out.print(f"Next: edgekit compile --config {exported.config} --target {exported.board}")
