"""`edgekit.zoo.search`: the pyramid under the plain head, and then a head on the best pyramid."""

import csv
import hashlib
import io
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgekit.config import validate
from edgekit.jobs import check_jobs
from edgekit.progress import track
from edgekit.project import StrPath
from edgekit.runtime.errors import Exit, InputError
from edgekit.runtime.files import write_whole
from edgekit.runtime.machine import usable_cores
from edgekit.target import load_target
from edgekit.zoo.fcos.architecture import HEAD_OPS, PYRAMID_OPS, Architecture
from edgekit.zoo.fcos.photos import Photo, read_photos
from edgekit.zoo.nas import features
from edgekit.zoo.nas.board import GROUP_NORM, refused_by
from edgekit.zoo.nas.controller import STRATEGIES, RandomSearch
from edgekit.zoo.nas.journal import open_journal
from edgekit.zoo.nas.judge import FEATURES, Judge, Scored, Workers
from edgekit.zoo.nas.settings import SearchOptions
from edgekit.zoo.nas.spaces import HeadSpace, PyramidSpace
from edgekit.zoo.training import Places, absolute_places, check_run_folder

log = logging.getLogger(__name__)

ARCHITECTURE, CURVE = "architecture.json", "rewards.csv"


@dataclass(frozen=True)
class Searched:
    folder: Path
    architecture: Architecture
    stages: dict[str, list[Scored]]  # in the order in which they were proposed
    dropped: list[str]  # what the target cannot run
    cpu_seconds: float  # of all candidates' jobs

    exit_code = Exit.DONE

    @property
    def path(self) -> Path:
        return self.folder / ARCHITECTURE

    def best(self) -> dict[str, dict[str, Any]]:
        return {
            stage: {"candidates": len(scored), **_figures(_best(scored))}
            for stage, scored in self.stages.items()
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "file": str(self.path),
            "architecture": self.architecture.model_dump(mode="json"),
            "best": self.best(),
            "dropped": self.dropped,
            "cpu_seconds": self.cpu_seconds,
        }


def search(
    data: Places,
    *,
    target: StrPath | None = None,
    output: StrPath | None = None,
    pyramids: int = 280,
    heads: int = 64,
    strategy: str = "ppo",
    seed: int = 0,
    init: StrPath | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    per_job: int = 1,
    options: Mapping[str, Any] | None = None,
) -> Searched:
    """Search FCOS's decoder into the folder `output`, or go on with the search that lies there."""
    folder, strategy = Path(output or "runs/search"), strategy.strip().lower()
    _check_request(pyramids, heads, strategy, jobs, scheduler, per_job)
    check_run_folder(folder, seed)
    chosen = validate(SearchOptions, options or {}, "Options of the search", folder=Path.cwd())
    profile = load_target(Path(target)) if target else None
    photos = read_photos(list(map(Path, absolute_places(data))), chosen.classes)
    given = {"strategy": strategy, "seed": seed, "target": profile and profile.name, "data": _digest(photos)}
    given["init"] = init and absolute_places(init)[0]
    journal = open_journal(folder, given | chosen.model_dump(mode="json"))
    if not (folder / FEATURES).exists():
        parts = features.split(photos, seed)
        backbone = features.open_backbone(chosen.backbone, Path(init) if init else None)
        views = features.compute(backbone, parts, chosen, seed)
        journal.save(folder)
        features.write(views, folder / FEATURES)
        del views

    dropped = refused_by(profile) if profile else []
    judge = Judge(folder, journal, chosen, seed, profile, Workers(jobs or usable_cores(), scheduler, per_job))
    best, stages = Architecture(norm="batch" if GROUP_NORM in dropped else "group"), {}
    for stage, count, widths, space in (
        (
            "pyramid",
            pyramids,
            chosen.pyramid_width,
            PyramidSpace([o for o in PYRAMID_OPS if o not in dropped]),
        ),
        ("head", heads, chosen.head_width, HeadSpace([o for o in HEAD_OPS if o not in dropped])),
    ):
        if count:
            stages[stage] = _explore(
                STRATEGIES[strategy](space.sizes, seed), space, best, count, widths, judge
            )
            best = _best(stages[stage]).trial.architecture
    write_whole(folder / CURVE, _curve(stages).encode())
    write_whole(folder / ARCHITECTURE, best.to_text().encode())
    return Searched(folder, best, stages, dropped, round(sum(t.cpu_seconds for t in journal.trials), 1))


def _explore(
    proposer: RandomSearch,
    space: PyramidSpace | HeadSpace,
    base: Architecture,
    count: int,
    widths: tuple[int, int],
    judge: Judge,
) -> list[Scored]:
    scored: list[Scored] = []
    for done in track(range(0, count, judge.options.round), "Searching"):
        choices = proposer.propose(judge.options.round)[: count - done]
        fresh = judge.score([space.build(row, base) for row in choices.tolist()], widths)
        if not (known := [each.reward for each in fresh if each.reward is not None]):
            raise InputError("Every candidate of a round diverged. Search again with a lower `rate`.")
        proposer.learn(
            choices, np.array([min(known) if each.reward is None else each.reward for each in fresh])
        )
        scored += fresh
        log.info(
            "%d of %d: mean reward %.3f, best %.3f", len(scored), count, np.mean(known), _best(scored).reward
        )
    return scored


def _best(scored: Sequence[Scored]) -> Scored:
    return max(scored, key=lambda each: -np.inf if each.reward is None else each.reward)


def _figures(scored: Scored) -> dict[str, Any]:
    return {"reward": scored.reward, "loss": scored.trial.loss, "estimated_ms": scored.estimated_ms}


def _curve(stages: Mapping[str, Sequence[Scored]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["stage", "candidate", "reward", "loss", "estimated_ms", "cpu_seconds"])
    for stage, scored in stages.items():
        for number, each in enumerate(scored, 1):
            figures = [value and round(value, 4) for value in _figures(each).values()]
            writer.writerow([stage, number, *figures, each.trial.cpu_seconds])
    return text.getvalue()


def _digest(photos: Sequence[Photo]) -> str:
    """Changes with the images' names and boxes, but not with their place."""
    facts = [(photo.path.name, photo.source, [column.tolist() for column in photo.truth]) for photo in photos]
    return f"{len(photos)} images ({hashlib.sha256(repr(facts).encode()).hexdigest()[:12]})"


def _check_request(
    pyramids: int, heads: int, strategy: str, jobs: int | None, scheduler: str | None, per_job: int
) -> None:
    if min(pyramids, heads) < 0 or not pyramids + heads:
        raise InputError(
            "--pyramids and --heads count candidates. One of them may be 0, to keep that part plain."
        )
    if strategy not in STRATEGIES:
        raise InputError(f"--strategy should be {' or '.join(STRATEGIES)}, not {strategy!r}.")
    check_jobs(jobs, scheduler)
    if per_job < 1:
        raise InputError(f"--per-job should be at least 1, not {per_job}.")
