"""`edgekit.run`: a bundle's predictions and overlays for images, a video or a camera."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgekit.progress import track
from edgekit.runtime.bundle import Bundle
from edgekit.runtime.errors import Exit, InputError
from edgekit.runtime.model import open_model
from edgekit.runtime.predictions import Record, predict_all
from edgekit.runtime.sources import Source


@dataclass
class RunResult:
    bundle: Path
    output: Path
    origin: str  # "measured" on the bundle's target, or "simulated"
    frames: int = 0
    predictions: list[Record] = field(default_factory=list)  # a camera's are only in the output folder
    skipped: list[str] = field(default_factory=list)
    exit_code = Exit.DONE

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "bundle": str(self.bundle), "output": str(self.output)}


def run(
    bundle: str | Path,
    input: str | int | Path,
    *,
    output: str | Path | None = None,
    frames: int | None = None,
    simulate: bool = False,
) -> RunResult:
    """Predict on `input`, and write overlays and `predictions.jsonl` into `output`.

    Away from its board, a board's bundle runs as its simulation. Ctrl-C ends a camera's run normally.
    """
    if frames is not None and frames < 1:
        raise InputError(f"--frames must be at least 1, not {frames}.")
    loaded = Bundle(bundle)
    if not all(loaded.manifest["processing"][key] for key in ("task", "image")):
        raise InputError(
            f"{loaded.folder} was compiled from ready tensors or with no task, so it cannot read frames. Set "
            "`task` and [input] in edgekit.toml and compile again, or use `edgekit.runtime.Model.infer`."
        )
    folder = Path(output or Path("predictions", loaded.folder.resolve().name))
    source = Source(input)
    model = open_model(loaded, simulate)
    result = RunResult(
        loaded.folder, folder, "simulated" if model.simulated else "measured", skipped=source.skipped
    )
    total = min(filter(None, [source.count, len(source.files), frames]), default=None)
    with model, contextlib.closing(predict_all(model, source, folder, frames)) as records:
        for record in track(records, "Predicting", total):
            result.frames += 1
            if not source.live:
                result.predictions.append(record)
    return result
