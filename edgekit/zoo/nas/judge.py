"""From architectures to rewards: trained as jobs unless the journal has them, and priced for the target."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import edgekit
from edgekit.jobs import Job, run_jobs
from edgekit.runtime.errors import ToolError
from edgekit.target import Target
from edgekit.zoo.fcos.architecture import Architecture
from edgekit.zoo.fcos.decoder import Decoder
from edgekit.zoo.nas import candidate, features
from edgekit.zoo.nas.board import decoder_ms
from edgekit.zoo.nas.journal import Journal, Trial
from edgekit.zoo.nas.settings import SearchOptions

FEATURES = "features.safetensors"


class Workers(NamedTuple):
    jobs: int  # at once on this machine
    scheduler: str | None
    per_job: int  # candidates


class Scored(NamedTuple):
    trial: Trial
    estimated_ms: float | None  # of the decoder alone
    reward: float | None


@dataclass
class Judge:
    folder: Path
    journal: Journal
    options: SearchOptions
    seed: int
    target: Target | None
    workers: Workers

    def score(self, architectures: Sequence[Architecture], widths: tuple[int, int]) -> list[Scored]:
        known = {trial.architecture for trial in self.journal.trials}
        self._train([each for each in dict.fromkeys(architectures) if each not in known], widths)
        trials = {trial.architecture: trial for trial in self.journal.trials}
        plain, scored = self._ms(Architecture(), widths), []
        for trial in (trials[each] for each in architectures):
            ms = self._ms(trial.architecture, widths)
            price = self.options.latency_weight * ms / plain if ms and plain else 0.0
            scored.append(Scored(trial, ms, None if trial.loss is None else -trial.loss - price))
        return scored

    @cached_property
    def _channels(self) -> list[int]:
        return features.channels_of(features.read(self.folder / FEATURES))

    def _ms(self, architecture: Architecture, widths: tuple[int, int]) -> float | None:
        if self.target is None:
            return None
        decoder = Decoder(architecture, self._channels, widths, len(self.options.classes))
        return decoder_ms(decoder, self._channels, self.options.latency_size, self.target)

    def _train(self, due: Sequence[Architecture], widths: tuple[int, int]) -> None:
        """Each job's results are saved as it ends, and a failed one costs the others nothing."""
        each, failures = self.workers.per_job, []
        groups = [due[start : start + each] for start in range(0, len(due), each)]
        jobs = [self._job(group, widths) for group in groups]
        with closing(run_jobs(jobs, self.workers.jobs, self.workers.scheduler)) as outcomes:
            for index, outcome in outcomes:
                if outcome.exit_code:
                    failures.append(outcome.error)
                    continue
                results = zip(groups[index], json.loads(outcome.files[candidate.RESULTS]), strict=True)
                self.journal.trials += [Trial(architecture=one, **result) for one, result in results]
                self.journal.save(self.folder)
        if failures:
            raise ToolError(f"A candidate's job failed: {failures[0]}\nThe same command goes on from here.")

    def _job(self, group: Sequence[Architecture], widths: tuple[int, int]) -> Job:
        path = (self.folder / FEATURES).resolve()
        request = {
            "edgekit": edgekit.__version__,
            "options": self.options.model_dump(mode="json"),
            "features": str(path),
            "architectures": [each.model_dump(mode="json") for each in group],
            "widths": widths,
            "seed": self.seed,
        }
        return Job(candidate.__name__, request, (path,))
