"""What a report says about one bundle, in words and figures. Every figure carries its origin."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edgekit.standing import Json, Standing

NOT_MEASURED = "not measured"


class Row(NamedTuple):
    name: str
    before: str
    after: str
    change: str
    origin: str


class Figure(NamedTuple):
    value: float
    what: str  # two figures can be compared only if this is the same
    origin: str


@dataclass(frozen=True)
class Summary:
    name: str
    standing: Standing

    @property
    def manifest(self) -> Json:
        return self.standing.bundle.manifest

    @property
    def figures(self) -> Json:
        return dict(self.manifest["figures"])

    @property
    def target(self) -> str:
        return str(self.manifest["target"]["name"])

    @property
    def verdict(self) -> str:
        if self.standing.missed:
            return "Missed a gate"
        if self.standing.awaits_compiler:
            return "Prepared only"
        return "Passed" if self.standing.gates else "Ungated"

    @property
    def caveats(self) -> list[str]:
        """What the verdict does not show."""
        accuracy, caveats = self.figures["accuracy"], []
        if self.standing.awaits_compiler:
            caveats.append("The vendor's compiler has not run, so there is no binary for the board yet.")
        elif self.manifest["status"] == "prepared" and not self.standing.runs:
            caveats.append("The engine has yet to be built, which the board does at its first start.")
        if not self.standing.gates:
            caveats.append("No accuracy budget was applied.")
        if "drop" not in accuracy:
            caveats.append(f"Accuracy was not measured: {accuracy['reason']}.")
        if not self.standing.runs:
            caveats.append("It has not been benchmarked on a device.")
        return caveats

    @property
    def rows(self) -> list[Row]:
        figures = self.figures
        return [
            _before_and_after("Weights", figures["weight_bytes"], size_text, "smaller", "larger"),
            _before_and_after("Multiply-adds", figures["macs"], count_text, "fewer", "more"),
            _before_and_after(
                "Network latency", figures.get("latency_ms", {}), time_text, "faster", "slower"
            ),
            *_accuracy_rows(figures),
            *(row for run in self.standing.runs for row in _run_rows(run.figures)),
        ]

    @property
    def latency(self) -> Figure | None:
        """The best figure that there is: a device's, or else the compile's."""
        if self.standing.runs:
            run = self.standing.runs[0].figures
            return Figure(
                run["latency_ms"]["p50"], f"{self.target}, a frame on {device_name(run)}", "measured"
            )
        latency = self.figures.get("latency_ms", {})
        if latency.get("after") is None:
            return None
        return Figure(latency["after"], f"{self.target}, network, {origin_of(latency)}", latency["origin"])

    @property
    def quality(self) -> Figure | None:
        """The task metric or, without labels, the SQNR of the worst output."""
        accuracy, fidelity = self.figures["accuracy"], self.figures.get("fidelity")
        if scores := accuracy.get("compressed"):
            return Figure(scores["value"], scores["metric"], accuracy["origin"])
        return (
            Figure(min(fidelity["sqnr_db"].values()), "SQNR (dB)", fidelity["origin"]) if fidelity else None
        )

    @property
    def higher_is_better(self) -> bool:
        return bool(self.figures["accuracy"].get("compressed", {}).get("higher_is_better", True))

    @property
    def per_class(self) -> list[tuple[str, float, float]]:
        """Each class's score before and after, the largest loss first."""
        accuracy = self.figures["accuracy"]
        if "drop" not in accuracy:
            return []
        before, after = (accuracy[side]["details"].get("per_class", {}) for side in ("float", "compressed"))
        rows = [(name, before[name], after[name]) for name in before if name in after]
        return sorted(rows, key=lambda row: row[2] - row[1])


def summarise(folders: Sequence[str | Path]) -> list[Summary]:
    """A bundle goes by its folder's name, or by its path where two share one."""
    names = [Path(folder).resolve().name for folder in folders]
    uses = Counter(names)
    return [
        Summary(name if uses[name] == 1 else str(folder), Standing.of(folder))
        for name, folder in zip(names, folders, strict=True)
    ]


def size_text(count: float) -> str:
    return _prefixed(count) + "B"


def count_text(count: float) -> str:
    return _prefixed(count).strip()


def time_text(milliseconds: float) -> str:
    return f"{number_text(milliseconds)} ms"


def number_text(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def score_text(value: float) -> str:
    return f"{value:.2f}" if abs(value) >= 1 or value == 0 else f"{value:.3g}"


def device_name(run: Json) -> str:
    board = run["board"]
    return f"{board.get('model') or board.get('cpu') or 'unknown CPU'} ({run['device']})"


def origin_of(figure: Json) -> str:
    if figure.get("origin", NOT_MEASURED) == NOT_MEASURED:
        return f"{NOT_MEASURED}: {figure['reason']}" if figure.get("reason") else NOT_MEASURED
    return f"{figure['origin']} on {figure['device']}" if figure.get("device") else str(figure["origin"])


def _prefixed(count: float) -> str:
    power = sum(count >= 999.5 * 1000**step for step in range(4))
    return f"{number_text(count / 1000**power)} {('', 'k', 'M', 'G', 'T')[power]}"


def _before_and_after(name: str, figure: Json, text: Callable[[float], str], less: str, more: str) -> Row:
    before, after = figure.get("before"), figure.get("after")
    change = ""
    if before and after:
        ratio = max(before / after, after / before)
        change = "same" if ratio < 1.005 else f"{ratio:.2f}x {less if after < before else more}"
    before, after = ("" if value is None else text(value) for value in (before, after))
    return Row(name, before, after, change, origin_of(figure))


def _drop_text(value: float, low: float, high: float, unit: str) -> str:
    return f"drop of {value:z.2f} {unit} (95%: {low:z.2f} to {high:z.2f})"


def _accuracy_rows(figures: Json) -> list[Row]:
    accuracy, rows = figures["accuracy"], []
    if "drop" in accuracy:
        before, after = accuracy["float"], accuracy["compressed"]
        name = f"{after['metric']} on {after['images']} images"
        scores = score_text(before["value"]), score_text(after["value"])
        rows.append(Row(name, *scores, _drop_text(**accuracy["drop"]), accuracy["origin"]))
        if "pruning_drop" in accuracy:
            rows.append(
                Row("Pruning alone", "", "", _drop_text(**accuracy["pruning_drop"]), accuracy["origin"])
            )
    else:
        rows.append(Row("Accuracy", "", "", "", origin_of(accuracy)))
    if fidelity := figures.get("fidelity"):
        kind = "samples held aside" if fidelity["held_aside"] else "calibration samples"
        origin = f"{fidelity['origin']} on {fidelity['samples']} {kind}"
        if fidelity["agreement"] is not None:
            rows.append(Row("Agreement with the float model", "", f"{fidelity['agreement']:.1%}", "", origin))
        rows += [
            Row(f"SQNR of {name}", "", f"{db:.1f} dB", "", origin) for name, db in fidelity["sqnr_db"].items()
        ]
    return rows


def _run_rows(run: Json) -> list[Row]:
    origin, power, accuracy = f"measured on {device_name(run)}", run["power"], run["accuracy"]
    rows = [
        Row("Frame latency, median", "", time_text(run["latency_ms"]["p50"]), "", origin),
        Row("Frames a second", "", number_text(run["fps"]), "", origin),
    ]
    if power.get("mean_w") is None:
        reason = power.get("reason", "the sensor lacks a rail of the total")
        rows.append(Row("Power", "", "", "", f"{NOT_MEASURED}: {reason}"))
    else:
        rows.append(Row(f"Power ({power['covers']})", "", f"{number_text(power['mean_w'])} W", "", origin))
        rows.append(
            Row("Energy a frame", "", f"{number_text(1e3 * power['joules_per_frame'])} mJ", "", origin)
        )
    if "board" in accuracy:
        known = accuracy["float"] is not None
        low, high = accuracy["interval"] or (0, 0)
        change = _drop_text(accuracy["drop"], low, high, accuracy["unit"]) if known else ""
        scores = score_text(accuracy["float"]) if known else "", score_text(accuracy["board"])
        rows.append(Row(f"{accuracy['metric']} on the device", *scores, change, origin))
    return rows
