"""`edgekit.check`: what a target would do with each node of a model, found with no data."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import onnx_ir as ir

from edgekit.backends import backend_for
from edgekit.backends.protocol import Finding, Legality
from edgekit.compress.prune.groups import Group, Groups
from edgekit.compress.quantize.regions import choose_regions
from edgekit.compress.quantize.speed import faster_in_integers
from edgekit.graph.cost import estimate
from edgekit.graph.layers import layers_of
from edgekit.graph.nodes import name_of
from edgekit.graph.rewrite import Rewrite
from edgekit.pipeline.admission import require_float32
from edgekit.pipeline.settings import check_arguments, settings_for
from edgekit.project import StrPath, open_project
from edgekit.runtime.errors import Exit
from edgekit.target import Precision, Target

Status = Literal["native", "rewritten", "approximated", "host", "refused"]


@dataclass
class NodeReport:
    """One node of the cleaned source model. The nodes that rules made of it count toward it."""

    name: str
    op: str
    status: Status = "native"
    rules: list[str] = field(default_factory=list)
    unconfirmed: bool = False
    integer: bool = False
    macs: int = 0
    estimated_ms: float | None = None


@dataclass(frozen=True)
class Checked:
    model: str
    target: Target
    precision: Precision
    nodes: list[NodeReport]
    refused: list[Finding]
    unconfirmed: list[Finding]
    estimated_ms: float | None  # None for a model that cannot run
    notes: list[str]
    groups: list[dict[str, Any]] | None = None  # the channel groups, if asked for

    @property
    def exit_code(self) -> Exit:
        return Exit.BAD_INPUT if self.refused else Exit.DONE

    def to_json(self) -> dict[str, Any]:
        latency = {"origin": "estimated", "value": self.estimated_ms, "basis": self.target.cost.basis}
        return {
            "model": self.model,
            "target": self.target.name,
            "precision": self.precision,
            "runs": not self.refused,
            "counts": dict(Counter(node.status for node in self.nodes)),
            "refused": list(map(asdict, self.refused)),
            "unconfirmed": list(map(asdict, self.unconfirmed)),
            "latency_ms": {"origin": "not measured", "reason": "it cannot run"} if self.refused else latency,
            "notes": self.notes,
            "nodes": list(map(vars, self.nodes)),
            **({} if self.groups is None else {"groups": self.groups}),
            "exit_code": int(self.exit_code),
        }


def check(
    model: StrPath | None = None,
    *,
    target: StrPath | None = None,
    precision: str | None = None,
    config: StrPath | None = None,
    groups: bool = False,
) -> Checked:
    """Say what runs where, what is rewritten, what cannot run, and how long a frame should take."""
    arguments = check_arguments(target=target and os.fspath(target), precision=precision)
    project = open_project(model, config)
    settings = settings_for(project, arguments)
    require_float32(project)
    graph, profile, backend = project.model, settings.target, backend_for(settings.target)
    reports = _Reports(graph)
    listed = [_describe(group, profile) for group in Groups(graph).groups] if groups else None
    legality = backend.legalise(graph)
    reports.add_rewrites([*legality.rewrites, *backend.approximate(graph, legality.host)])
    reports.add_legality(graph, legality)
    notes = [
        f"With {settings.precision}, {why}."
        for why in filter(None, [profile.emulated.get(settings.precision)])
    ]
    total = None
    if not legality.refused:
        integer = _integer_nodes(graph, profile, settings.precision, legality)
        times = estimate(graph, profile, settings.precision, integer, legality.host)
        reports.add_costs(times.nodes, integer)
        total = times.total_ms
        notes += _thin_layers(graph, profile) if integer else []
    if profile.float_type == "float16" and settings.precision != "fp32":
        notes.append("Whether any value overflows float16 shows only in calibration, which compile does.")
    nodes = list(reports.by_name.values())
    return Checked(
        str(project.source),
        profile,
        settings.precision,
        nodes,
        legality.refused,
        legality.unconfirmed,
        total,
        notes,
        listed,
    )


def _describe(group: Group, target: Target) -> dict[str, Any]:
    widths = group.widths(target.alignment)
    return {"units": widths[0], "fewest": widths[-1], "writers": group.writers, "readers": group.readers}


def _integer_nodes(model: ir.Model, target: Target, precision: Precision, legality: Legality) -> set[str]:
    if precision in ("fp32", "fp16"):
        return set()
    rules = target.quantization
    able = choose_regions(model, rules, precision, legality.host | legality.float_only, {}).integer
    return faster_in_integers(model, able, target, ()) if rules.only_where_faster else able


def _thin_layers(model: ir.Model, target: Target) -> list[str]:
    least, layers = target.quantization.min_input_channels, layers_of(model)
    if not (thin := [layer for layer in layers if layer.in_channels < least]):
        return []
    share = sum(layer.macs for layer in thin) / sum(layer.macs for layer in layers)
    return [
        f"{target.name} runs a layer with under {least} input channels in {target.float_type}: "
        f"{len(thin)} here, with {share:.0%} of the multiply-adds."
    ]


class _Reports:
    def __init__(self, source: ir.Model) -> None:
        self.by_name = {name_of(node): NodeReport(name_of(node), node.op_type) for node in source.graph}
        for layer in layers_of(source):
            self.by_name[layer.name].macs = layer.macs

    def add_rewrites(self, rewrites: list[Rewrite]) -> None:
        for done in rewrites:
            report = self._origin(done.node)
            report.rules += [] if done.rule in report.rules else [done.rule]
            if report.status != "approximated":
                report.status = "rewritten" if done.exact else "approximated"

    def add_legality(self, legal: ir.Model, legality: Legality) -> None:
        staying = {self._origin(name_of(node)).name for node in legal.graph if node.name not in legality.host}
        leaving = {self._origin(name).name for name in legality.host} - staying
        for report in self.by_name.values():
            if report.name in leaving:
                report.status = "host"
            elif report.name not in staying and not report.rules:
                report.status, report.rules = "rewritten", ["absorbed by a neighbour"]
        for finding in legality.unconfirmed:
            self._origin(finding.node).unconfirmed = True
        for finding in legality.refused:
            self._origin(finding.node).status = "refused"

    def add_costs(self, times: dict[str, float], integer: Collection[str]) -> None:
        for name, ms in times.items():
            report = self._origin(name)
            report.estimated_ms = (report.estimated_ms or 0.0) + ms
            report.integer |= name in integer

    def _origin(self, name: str) -> NodeReport:
        """A node that a rule adds is named after the one that the rule met, with "/Op" at the end."""
        stem = name
        while stem and stem not in self.by_name:
            stem = stem.rpartition("/")[0]
        return self.by_name.setdefault(stem or name, NodeReport(name, "added", "rewritten"))
