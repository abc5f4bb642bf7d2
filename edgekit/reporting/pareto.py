"""Comparing bundles by latency and accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgekit.reporting.summary import NOT_MEASURED, Summary, score_text, size_text, time_text
from edgekit.standing import Json

HEADERS = ("Bundle", "Verdict", "Latency", "Accuracy", "Drop", "Weights", "Pareto")
LEGEND = "m: measured, s: simulated, e: estimated, -: not measured. Pareto is judged within each target."


@dataclass(frozen=True)
class Entry:
    number: int
    summary: Summary
    optimal: bool | None  # None: it lacks a figure to compare by

    def cells(self, *, brief: bool = False) -> tuple[str, ...]:
        """The row under HEADERS. `brief` fits a terminal, and needs LEGEND."""
        summary, drop = self.summary, self.summary.figures["accuracy"].get("drop")
        latency, quality = summary.latency, summary.quality
        absent, letters = ("-", 1) if brief else (NOT_MEASURED, None)
        return (
            summary.name,
            summary.verdict.split()[0] if brief else summary.verdict,
            f"{time_text(latency.value)} {latency.origin[:letters]}" if latency else absent,
            f"{score_text(quality.value)} {quality.what} {quality.origin[:letters]}" if quality else absent,
            f"{drop['value']:z.2f}{'%' * (drop['unit'] == 'percent')}" if drop else absent,
            size_text(summary.figures["weight_bytes"]["after"]),
            {True: "yes", False: "no", None: absent}[self.optimal],
        )

    def to_json(self) -> Json:
        summary = self.summary
        return {
            "bundle": str(summary.standing.bundle.folder),
            "target": summary.target,
            "verdict": summary.verdict,
            "latency_ms": summary.latency and summary.latency._asdict(),
            "accuracy": summary.quality and summary.quality._asdict(),
            "drop": summary.figures["accuracy"].get("drop"),
            "weight_bytes": summary.figures["weight_bytes"]["after"],
            "pareto": self.optimal,
        }


def compare(summaries: Sequence[Summary]) -> list[Entry]:
    """A bundle is optimal unless a rival is at least as fast and as accurate, and better at one.

    Rivals were scored on the same data and timed in the same way on the same target: an estimate for one
    board says nothing against a measurement on another.
    """
    places = [_place(summary) for summary in summaries]

    def optimal(own: tuple[object, float, float]) -> bool:
        rivals = (other for other in places if other and other[0] == own[0] and other != own)
        return not any(other[1] <= own[1] and other[2] <= own[2] for other in rivals)

    return [
        Entry(number, summary, optimal(place) if place else None)
        for number, (summary, place) in enumerate(zip(summaries, places, strict=True), 1)
    ]


def scored_on(summary: Summary) -> tuple[str, ...]:
    """Accuracies can be compared if this is the same. Likeness to a float model holds for that model only."""
    scores = summary.figures["accuracy"].get("compressed")
    if not scores:
        return (summary.manifest["source"]["graph_sha256"],)
    return scores["metric"], str(scores["images"]), summary.manifest["data"]["val"]


def _place(summary: Summary) -> tuple[object, float, float] | None:
    """The bundle's league, and two costs."""
    latency, quality = summary.latency, summary.quality
    if not latency or not quality:
        return None
    error = -quality.value if summary.higher_is_better else quality.value
    return (scored_on(summary), latency.what), latency.value, error
