"""`edgekit eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import edgekit
from edgekit.cli.common import Json, finish, out, print_table

if TYPE_CHECKING:
    from edgekit.evaluation import Evaluation

_MAX_CLASS_ROWS = 20


def command(
    target: Annotated[
        str | None, typer.Argument(metavar="[BUNDLE|MODEL]", help="A bundle, a model file or timm:NAME.")
    ] = None,
    val: Annotated[Path | None, typer.Option(help="The images to score on.")] = None,
    labels: Annotated[Path | None, typer.Option(help="Their labels, if not in a usual place.")] = None,
    config: Annotated[Path | None, typer.Option(help="Settings.  [default: ./edgekit.toml]")] = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled data, or a bundle and its drop from the float model."""
    finish(edgekit.eval(target, val=val, labels=labels, config=config), as_json, _show)


def _show(result: Evaluation) -> None:
    metric, columns = result.scores.metric, [s for s in (result.float_scores, result.scores) if s]
    digits = 2 if result.scores.higher_is_better else 4
    out.print(f"{result.subject}: {len(result.scores.names)} samples of {result.val}, {result.origin}")
    rows = [[metric, *(f"{scores.value:.{digits}f}" for scores in columns)]]
    for name, value in result.scores.details.items():
        if isinstance(value, float):
            rows.append([name, *(f"{scores.details[name]:.{digits}f}" for scores in columns)])
    if len(classes := result.scores.details.get("per_class", {})) <= _MAX_CLASS_ROWS:
        rows += [[f"  {name}", *(f"{s.details['per_class'][name]:.2f}" for s in columns)] for name in classes]
    headers = ["float"] * bool(result.float_scores) + [result.target or "float"]
    print_table(["", *headers], rows)
    if drop := result.drop:
        interval = f"95% interval {drop.low:.2f} to {drop.high:.2f}"
        out.print(f"Drop: {drop.value:.2f} {drop.unit} of {metric} ({interval})", style="bold")
    elif result.no_drop_reason:
        out.print(f"Drop: not measured. {result.no_drop_reason}")
