"""The order of compression: prune, legalise, quantize, recover, and search within the budget."""

import logging
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir

from edgekit.backends.protocol import Backend, Legality
from edgekit.backends.storage import to_bytes
from edgekit.compress.budget import Trial, search
from edgekit.compress.plan import Plan
from edgekit.compress.prune.pruner import Pruner
from edgekit.compress.quantize.quantizer import Quantizer
from edgekit.graph.cost import estimate
from edgekit.graph.session import Session
from edgekit.metrics.fidelity import decibels
from edgekit.pipeline.inexact import inexact_cost
from edgekit.pipeline.judge import Judge, Verdict
from edgekit.runtime.errors import InputError

log = logging.getLogger(__name__)

_AUTO_POINTS = 4
_DEEPEST_CUT = 0.8
_CUT_TOLERANCE = 0.02


@dataclass
class Outcome:
    trial: Trial[Verdict]
    legality: Legality
    latency_ms: float  # estimated
    figures: dict[str, Any] = field(default_factory=dict)


def legalised(model: ir.Model, backend: Backend) -> tuple[ir.Model, Legality]:
    model = model.clone()
    legality = backend.legalise(model)
    if refused := legality.refused:
        more = f"\n`edgekit check` lists {len(refused) - 1} more." if len(refused) > 1 else ""
        raise InputError(f"{backend.target.name}: {refused[0]}{more}")
    return model, legality


def compress(legal: tuple[ir.Model, Legality], backend: Backend, judge: Judge) -> Outcome:
    """`legal` is the uncut model, legalised."""
    settings = judge.settings
    if not settings.prune:
        return _quantize(legal, backend, judge, settings.recover)
    assert judge.feeds is not None
    pruner = Pruner(judge.project.model, judge.feeds, settings.target, settings.precision)
    if settings.prune != "auto":
        return _cut(pruner, settings.prune, backend, judge, settings.recover)
    tried, low, high = [_quantize(legal, backend, judge, 0)], 0.0, _DEEPEST_CUT
    for _ in range(_AUTO_POINTS if pruner.free else 0):
        fraction = (low + high) / 2 if low else high / 3  # most models bear only a shallow cut
        log.info("Trying a cut of %.0f%%.", 100 * fraction)
        tried.append(_cut(pruner, fraction, backend, judge, settings.recover / _AUTO_POINTS))
        low, high = (fraction, high) if tried[-1].trial.verdict.excess <= 0 else (low, fraction)
    passing = [outcome for outcome in tried if outcome.trial.verdict.excess <= 0]
    best = min(passing, key=lambda outcome: outcome.latency_ms, default=tried[0])
    best.figures["search"] = [
        _point(outcome, outcome is best) for outcome in tried if outcome.trial.verdict.scores
    ]
    return best


def _cut(pruner: Pruner, fraction: float, backend: Backend, judge: Judge, minutes: float) -> Outcome:
    settings, pruned = judge.settings, pruner.prune(fraction)
    model, auto = pruned.model, settings.prune == "auto"
    pruning = {"origin": "measured", "requested": fraction, "removed": pruned.removed}
    if pruned.removed < fraction - _CUT_TOLERANCE:
        pruning["limited_by"] = pruner.limits()
    # At 8 bits the cut is all that there is to recover from.
    later = minutes / 2 if settings.precision.startswith("w4") else 0
    figures: dict[str, Any] = {"pruning": pruning}
    if minutes:
        plan, figures["recovery"] = _recover(Plan(model, "fp32"), pruned.teacher, judge, minutes - later)
        model = plan.model
    if not auto:
        judge.excuse(Session(model))
    # Lifting layers does not mend a cut, and would give back the speed that it was made for.
    outcome = _quantize(legalised(model, backend), backend, judge, later, lift=not auto)
    outcome.figures |= figures
    return outcome


def _quantize(
    legal: tuple[ir.Model, Legality], backend: Backend, judge: Judge, minutes: float, *, lift: bool = True
) -> Outcome:
    (model, legality), settings, feeds, figures = legal, judge.settings, judge.feeds, {}

    def attempt(plan: Plan, lifted: dict[str, int]) -> Trial[Verdict]:
        if minutes and plan.grids and not lifted:
            plan, figures["quantized_recovery"] = _recover(plan, judge.project.model, judge, minutes)
        return Trial(plan, judge(to_bytes(backend.simulate(plan), short_names=True)), lifted)

    if feeds is None:  # float32 needs no data
        trial = attempt(Plan(model, settings.precision, host=legality.host), {})
    else:
        quantizer = Quantizer(
            model,
            feeds,
            settings.target,
            settings.precision,
            settings.effort,
            legality.host,
            legality.float_only,
            lambda model: backend.approximate(model, legality.host),
            backend.constrain,
        )
        trial = search(
            quantizer,
            lambda lifted: attempt(quantizer.plan(lifted), lifted),
            lift=lift and judge.can_be_met(),
        )
    plan = trial.plan
    if plan.approximations and feeds is not None:
        figures["inexact_rewrites"] = inexact_cost(model, backend, legality.host, feeds)
    return Outcome(
        trial,
        legality,
        estimate(plan.model, settings.target, plan.precision, plan.integer, plan.host).total_ms,
        figures,
    )


def _recover(plan: Plan, teacher: ir.Model, judge: Judge, minutes: float) -> tuple[Plan, dict[str, Any]]:
    from edgekit.compress.recover.distil import distil

    assert judge.feeds is not None and judge.aside is not None
    recovery = distil(plan, teacher, judge.feeds, judge.aside, minutes)
    return recovery.plan, {
        "origin": "simulated",
        "minutes": minutes,
        "steps": recovery.steps,
        "sqnr_db": {"before": decibels(recovery.noise_before), "after": decibels(recovery.noise_after)},
        "kept": recovery.plan is not plan,
    }


def _point(outcome: Outcome, chosen: bool) -> dict[str, Any]:
    accuracy = outcome.trial.verdict.figures["accuracy"]
    return {
        "removed": outcome.figures.get("pruning", {}).get("removed", 0.0),
        "value": accuracy["compressed"]["value"],
        "drop": accuracy["drop"]["value"],
        "estimated_ms": outcome.latency_ms,
        "passed": outcome.trial.verdict.excess <= 0,
        "chosen": chosen,
    }
