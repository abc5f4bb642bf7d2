"""`edgekit check`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import edgekit
from edgekit.cli.common import Json, finish, out, print_table

if TYPE_CHECKING:
    from edgekit.checking import Checked, NodeReport

_SLOWEST = 5
_MEANINGS = {
    "native": "run as they are",
    "rewritten": "are rewritten exactly",
    "approximated": "are approximated, at a cost that compile measures",
    "host": "run on the CPU, before or after the accelerator",
    "refused": "cannot run",
}


def command(
    model: Annotated[str | None, typer.Argument(help="An ONNX or .pt2 file, or timm:NAME.")] = None,
    target: Annotated[
        str | None,
        typer.Option(help="See `edgekit targets`, or give a FILE.toml. Default: cpu.", metavar="NAME"),
    ] = None,
    precision: Annotated[
        str | None,
        typer.Option(help="Default: the target's best native one.", metavar="fp32|fp16|int8|w4a8|w4a4"),
    ] = None,
    config: Annotated[Path | None, typer.Option(help="Default: ./edgekit.toml.")] = None,
    nodes: Annotated[bool, typer.Option("--nodes", help="List every node.")] = False,
    groups: Annotated[bool, typer.Option("--groups", help="List the channels that prune together.")] = False,
    as_json: Json = False,
) -> None:
    """Say what a target runs, rewrites or refuses, and estimate the latency. No data is needed."""
    result = edgekit.check(model, target=target, precision=precision, config=config, groups=groups)
    finish(result, as_json, lambda checked: _show(checked, nodes))


def _show(result: Checked, every_node: bool) -> None:
    out.print(f"{Path(result.model).name} on {result.target.name}, {result.precision}", style="bold")
    for status, meaning in _MEANINGS.items():
        if nodes := [node for node in result.nodes if node.status == status]:
            out.print(f"{len(nodes):5} nodes {meaning}")
            for line in _grouped(nodes) if status != "native" else []:
                out.print(f"        {line}")
    if every_node:
        _print_nodes(result.nodes)
    elif not result.refused:
        out.print("\nThe slowest nodes (--nodes lists all):")
        _print_nodes(sorted(result.nodes, key=lambda node: -(node.estimated_ms or 0))[:_SLOWEST])
    if result.groups is not None:
        out.print("\nChannel groups:")
        rows = [
            [", ".join(group["writers"]), ", ".join(group["readers"]), group["units"], group["fewest"]]
            for group in result.groups
        ]
        print_table(["Written by", "Read by", "Units", "At least"], rows, left=2)
    out.print()
    for problem, count in Counter(finding.problem for finding in result.unconfirmed).items():
        first = next(finding for finding in result.unconfirmed if finding.problem == problem)
        out.print(f"Unconfirmed{f', with {count - 1} more like it' * (count > 1)}: {first}", style="yellow")
    for note in result.notes:
        out.print(note)
    for finding in result.refused:
        out.print(f"{result.target.name}: {finding}", style="bold red")
    if result.estimated_ms is not None:
        out.print(f"Estimated latency: {result.estimated_ms:.3g} ms", style="bold", end="")
        out.print(f", without pre- and post-processing. It rests on {result.target.cost.basis}.")


def _grouped(nodes: list[NodeReport]) -> list[str]:
    groups: dict[str, list[NodeReport]] = {}
    for node in nodes:
        groups.setdefault("; ".join(node.rules) or node.op, []).append(node)
    return [f"{len(group)} x {what}, such as '{group[0].name}'" for what, group in groups.items()]


def _print_nodes(nodes: list[NodeReport]) -> None:
    rows = [
        [
            node.name,
            node.op,
            node.status + ", unconfirmed" * node.unconfirmed,
            *(
                ["", ""]
                if node.estimated_ms is None
                else ["integer" if node.integer else "float", f"{node.estimated_ms:.3f}"]
            ),
        ]
        for node in nodes
    ]
    print_table(["Node", "Operator", "Status", "Computes in", "Estimated ms"], rows, left=4)
