"""What one compile is asked to do, from its arguments and edgekit.toml."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from edgekit.compress.quantize.quantizer import Effort
from edgekit.config import Compile, validate
from edgekit.project import Project
from edgekit.target import Precision, Target, load_target

DEFAULT_MAX_DROP = 1.0


@dataclass(frozen=True)
class Settings:
    target: Target
    precision: Precision
    effort: Effort
    prune: float | Literal["auto"]
    recover: float
    max_drop: float | None  # None: do just what was asked
    explicit_drop: bool
    output: Path

    def to_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("precision", "effort", "prune", "recover", "max_drop")}


def check_arguments(**arguments: object) -> dict[str, Any]:
    """The arguments that were given, held to the rules of the [compile] table."""
    given = {key: value for key, value in arguments.items() if value is not None}
    return validate(Compile, given, "the arguments", Path.cwd()).model_dump(exclude_unset=True)


def settings_for(project: Project, arguments: dict[str, Any]) -> Settings:
    asked = project.config.compile.model_copy(update=arguments)
    target = load_target(asked.target or "cpu", project.config.target)
    source = str(project.source)
    name = source.removeprefix("timm:").replace("/", "-") if source.startswith("timm:") else Path(source).stem
    return Settings(
        target,
        target.choose_precision(asked.precision),
        asked.effort or "full",
        asked.prune or 0.0,
        asked.recover or 0.0,
        None if asked.max_drop == "none" else DEFAULT_MAX_DROP if asked.max_drop is None else asked.max_drop,
        isinstance(asked.max_drop, float),
        asked.output or Path("build", f"{name}-{target.name}"),
    )
