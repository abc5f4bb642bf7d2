"""What a manifest says about a compile: its figures, each with its origin, and its layers."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import onnx_ir as ir

import edgekit
from edgekit.backends.protocol import Legality
from edgekit.cache import library_versions
from edgekit.compress.budget import Trial, describe_bits
from edgekit.compress.plan import Plan
from edgekit.data.samples import some
from edgekit.graph.cost import estimate
from edgekit.graph.layers import LAYER_OPS, Layer, as_layer, layers_of
from edgekit.graph.load import model_digest
from edgekit.graph.nodes import describe, is_op
from edgekit.pipeline.compressing import Outcome
from edgekit.pipeline.judge import Verdict
from edgekit.pipeline.settings import Settings
from edgekit.project import Project
from edgekit.runtime.bundle import FORMAT
from edgekit.runtime.files import sha256


def describe_compile(
    project: Project, legal: ir.Model, settings: Settings, outcome: Outcome
) -> dict[str, Any]:
    """The manifest, but for what lowering adds: the deploy table and the files. `legal` is uncut."""
    trial, legality = outcome.trial, outcome.legality
    plan, source, signature = trial.plan, project.source, asdict(project.signature)
    return {
        "format": FORMAT,
        "edgekit": edgekit.__version__,
        "status": "prepared",
        "source": {
            "path": str(source),
            "sha256": sha256(source) if isinstance(source, Path) else None,
            "graph_sha256": model_digest(project.model),  # covers external weights too
        },
        "versions": library_versions(),
        "settings": settings.to_json(),
        "target": settings.target.model_dump(mode="json"),
        "signature": {side: signature[side] for side in ("inputs", "outputs")},
        "processing": project.processing,
        "roles": project.roles,
        "data": project.config.data.model_dump(mode="json"),
        "gates": trial.verdict.gates,
        "figures": _size_figures(project, plan)
        | _latency(legal, outcome, settings)
        | trial.verdict.figures
        | outcome.figures,
        "layers": _layer_rows(project.model, trial, settings),
        "rewrites": [asdict(rewrite) for rewrite in [*legality.rewrites, *plan.approximations]],
        "notes": _cut_notes(outcome.figures) + _inexact_notes(outcome) + _notes(settings, legality, trial),
    }


def _size_figures(project: Project, plan: Plan) -> dict[str, Any]:
    before, after = layers_of(project.model), layers_of(plan.model)
    macs = sum(layer.macs for layer in after)
    integer = sum(layer.macs for layer in after if layer.name in plan.integer)
    return {
        "weight_bytes": {
            "origin": "measured",
            "before": sum(4 * (layer.weight.size + layer.bias.size) for layer in before),
            "after": sum(_stored_bytes(layer, plan) for layer in after),
        },
        "macs": {"origin": "measured", "before": sum(layer.macs for layer in before), "after": macs},
        "integer_share": {"origin": "measured", "value": integer / macs if macs else 0.0},
    }


def _latency(legal: ir.Model, outcome: Outcome, settings: Settings) -> dict[str, Any]:
    """Both figures are of graphs that the target runs. One with no float arithmetic has none before."""
    target = settings.target
    floats = sorted((own for own in target.precisions if own.startswith("fp")), reverse=True)
    before = estimate(legal, target, floats[0]).total_ms if floats else None
    return {"latency_ms": {"origin": "estimated", "before": before, "after": outcome.latency_ms}}


def _stored_bytes(layer: Layer, plan: Plan) -> int:
    grid = plan.weight_grid(layer)
    if grid is None:
        return (2 if plan.precision == "fp16" else 4) * (layer.weight.size + layer.bias.size)
    return layer.weight.size // (2 if grid.bits <= 4 else 1) + 4 * (layer.bias.size + grid.scale.size)


def _layer_rows(source: ir.Model, trial: Trial[Verdict], settings: Settings) -> list[dict[str, Any]]:
    widths = {layer.name: layer.out_channels for layer in layers_of(source)}
    return [
        {
            "name": layer.name,
            "op": layer.node.op_type,
            "precision": _precision(layer, trial.plan, settings),
            "integer": layer.name in trial.plan.integer,
            "lifted": layer.name in trial.lifted,
            "channels": layer.out_channels,
            "source_channels": widths.get(layer.name),
            "macs": layer.macs,
            "sqnr_db": trial.plan.errors.get(layer.name),
        }
        for layer in layers_of(trial.plan.model)
    ]


def _precision(layer: Layer, plan: Plan, settings: Settings) -> str:
    half = (
        settings.target.float_type == "float16" and plan.precision != "fp32" and layer.name not in plan.host
    )
    weight, source = plan.weight_grid(layer), plan.grid(layer.input)
    if weight is None:
        return "fp16" if half else "fp32"
    stored = f"w{4 if weight.bits <= 4 else 8}"
    if layer.name not in plan.integer or source is None:
        return f"{stored}-{'fp16' if half else 'fp32'}"
    return "int8" if (stored, source.bits) == ("w8", 8) else f"{stored}a{source.bits}"


def _cut_notes(figures: dict[str, Any]) -> list[str]:
    notes = []
    if pruning := figures.get("pruning"):
        limits = f" The rest is held by {pruning['limited_by']}." if "limited_by" in pruning else ""
        notes.append(f"Pruning removed {pruning['removed']:.1%} of the multiply-adds.{limits}")
    for recovery in filter(None, map(figures.get, ("recovery", "quantized_recovery"))):
        change = "from {before:.1f} to {after:.1f} dB".format(**recovery["sqnr_db"])
        verdict = "" if recovery["kept"] else ", so the weights from before were kept"
        notes.append(
            f"{recovery['steps']} steps of distilling took the SQNR of held-aside samples {change}{verdict}."
        )
    return notes


def _inexact_notes(outcome: Outcome) -> list[str]:
    if (cost := outcome.figures.get("inexact_rewrites")) is None:
        return []
    counts = Counter(rewrite.rule for rewrite in outcome.trial.plan.approximations)
    rules = "; ".join(f"{rule} ({count})" for rule, count in counts.items())
    return [
        f"Inexact rewrites: {rules}. Alone, in float and before the fit, they leave an SQNR of "
        f"{cost['sqnr_db']:.1f} dB. What remains of their error counts against the budget."
    ]


def _notes(settings: Settings, legality: Legality, trial: Trial[Verdict]) -> list[str]:
    notes = []
    if caveat := settings.target.emulated.get(settings.precision):
        notes.append(f"{settings.precision} on {settings.target.name}: {caveat.rstrip('.')}.")
    for bits in sorted(set(trial.lifted.values())):
        names = [name for name, own in trial.lifted.items() if own == bits]
        notes.append(f"Lifted to {describe_bits(bits)} to protect accuracy: {some(names, 8)}.")
    if trial.lifted and trial.verdict.scores:
        notes.append(
            "The layers were ranked on calibration data. The labelled set only chose how many to lift, which "
            "makes its drop slightly optimistic."
        )
    if unknown := [describe(node) for node in trial.plan.model.graph if _untouched(node)]:
        notes.append(
            f"Left in float with all their channels, as edgekit cannot compress them: {some(unknown)}."
        )
    if legality.unconfirmed:
        first, *others = legality.unconfirmed
        more = f" `edgekit check` lists {len(others)} more." if others else ""
        notes.append(f"Not confirmed by the vendor: {first}{more}")
    return notes


def _untouched(node: ir.Node) -> bool:
    weighted = is_op(
        node, *LAYER_OPS, "MatMul", "Einsum", "LSTM", "GRU", "RNN", "DeformConv", "If", "Loop", "Scan"
    )
    return bool(node.domain) or (weighted and as_layer(node) is None)
