"""What the pipeline asks of a vendor's backend."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx_ir as ir

from edgekit.backends.toolchain import Runner
from edgekit.compress.plan import Plan
from edgekit.graph.rewrite import Rewrite
from edgekit.target import Target


@dataclass(frozen=True)
class Finding:
    """Something to say about one node: what is the matter, and what the user can do."""

    node: str
    op: str
    problem: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.op} '{self.node}' {self.problem}. {self.remedy}".strip()


@dataclass
class Legality:
    rewrites: list[Rewrite] = field(default_factory=list)
    host: frozenset[str] = frozenset()  # names of the nodes left to the CPU, before or after the accelerator
    refused: list[Finding] = field(default_factory=list)  # any of these stops a compile
    unconfirmed: list[Finding] = field(
        default_factory=list
    )  # resting on a rule that no vendor source confirms
    float_only: frozenset[str] = frozenset()  # names of the layers that the target cannot quantize


@dataclass
class Lowered:
    deploy: dict[str, Any]  # the manifest's "deploy" table
    notes: list[str] = field(default_factory=list)  # for the report


@dataclass(frozen=True)
class Build:
    binary: str | None = None  # relative to the bundle, once a vendor compiler has really written it
    next_step: str = ""  # what the user runs next, if the bundle stays prepared
    on_board: bool = False  # only the board can finish it, so a prepared bundle is done


class Backend(ABC):
    """The pipeline calls these in order."""

    def __init__(self, target: Target) -> None:
        self.target = target

    @abstractmethod
    def legalise(self, model: ir.Model) -> Legality:
        """Rewrite a clean graph in place, by exact rules only, into what the target runs well.

        What `approximate` will replace is not refused.
        """

    def approximate(self, model: ir.Model, host: frozenset[str]) -> list[Rewrite]:
        """Apply the inexact rules in place. Layers keep the names of their outputs, so that the fit
        can pull them back toward the exact model."""
        return []

    def constrain(self, plan: Plan) -> None:
        """Move grids until they obey the target's limits. Called before the fit and after it."""
        return

    @abstractmethod
    def simulate(self, plan: Plan) -> ir.Model:
        """Standard ONNX with the source's interface and the target's arithmetic. `plan` stays as it is."""

    @abstractmethod
    def lower(self, plan: Plan, processing: dict[str, Any], bundle: Path) -> Lowered:
        """Write what the vendor's compiler reads under `bundle`/deploy. `plan` stays as it is."""

    @abstractmethod
    def build(
        self, bundle: Path, deploy: dict[str, Any], *, run: bool = True, runner: Runner | None = None
    ) -> Build:
        """Run the vendor's compiler if `run` and it is at hand, or through `runner`, which may be a board's.

        Raises ToolError when it fails.
        """
