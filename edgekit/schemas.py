"""JSON Schemas for edgekit.toml and manifest.json, for editors and release pipelines."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from edgekit.config import Config
from edgekit.runtime.errors import InputError

Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Origin = Literal["measured", "simulated", "estimated"]


class Source(BaseModel):
    path: str
    sha256: Sha256 | None = Field(description="Of the file; null for a timm model.")
    graph_sha256: Sha256 = Field(description="Of the nodes and weights.")


class Settings(BaseModel):
    precision: str
    effort: Literal["fast", "full"]
    prune: float | Literal["auto"] = Field(description="The share of multiply-adds to remove.")
    recover: float
    max_drop: float | None


class Profile(BaseModel):
    """The target's whole profile, with the project's overrides."""

    name: str
    backend: str


class Tensor(BaseModel):
    name: str
    shape: list[int | None]
    dtype: str


class Interface(BaseModel):
    inputs: list[Tensor]
    outputs: list[Tensor]


class Deploy(Interface):
    """The deployed model's interface, which has any pre-processing folded in. Each backend adds keys."""

    model: str = Field(description="What the vendor's compiler reads.")
    binary: str | None = Field(default=None, description="What runs, once the status is compiled.")


class Processing(BaseModel):
    task: str | None
    image: dict[str, Any] | None
    output: dict[str, Any]


class Gate(BaseModel):
    name: str
    passed: bool
    detail: str


class NotMeasured(BaseModel):
    origin: Literal["not measured"]
    reason: str


class Change(BaseModel):
    origin: Origin
    before: float | None
    after: float


class Score(BaseModel):
    metric: str
    value: float
    higher_is_better: bool
    images: int
    details: dict[str, Any]


class Drop(BaseModel):
    """What was lost, with its 95% interval. A gain is negative."""

    value: float
    low: float
    high: float
    unit: Literal["points", "percent"]


class Accuracy(BaseModel):
    origin: Origin
    float_scores: Score = Field(alias="float")
    compressed: Score
    drop: Drop
    pruning_drop: Drop | None = None


class Fidelity(BaseModel):
    """Likeness to the float model, given when there are no labels."""

    origin: Origin
    samples: int
    sqnr_db: dict[str, float]
    agreement: float | None


class Figures(BaseModel):
    weight_bytes: Change
    macs: Change
    latency_ms: Change | NotMeasured | None = None
    accuracy: Accuracy | NotMeasured
    fidelity: Fidelity | None = None


class Layer(BaseModel):
    name: str
    op: str
    precision: str
    lifted: bool = Field(description="Raised to a higher precision to meet the budget.")
    channels: int
    source_channels: int | None
    macs: int
    sqnr_db: float | None


class Manifest(BaseModel):
    """The manifest.json of a bundle. Readers should pass over keys that they do not know."""

    model_config = ConfigDict(title="edgekit bundle manifest")

    format: Literal[1]
    edgekit: str
    status: Literal["prepared", "compiled"]
    source: Source
    versions: dict[str, str]
    settings: Settings
    target: Profile
    signature: Interface = Field(description="Of the source model and of simulated.onnx.")
    processing: Processing
    roles: dict[str, list[int | str]] = Field(description="The [roles] that were set, for the aids.")
    data: dict[str, Any]
    gates: list[Gate]
    figures: Figures
    layers: list[Layer]
    rewrites: list[dict[str, Any]]
    notes: list[str]
    deploy: Deploy
    files: dict[str, Sha256] = Field(description="By path within the bundle.")
    sha256: Sha256 = Field(description="Of the rest of this manifest.")


def schema(name: str) -> dict[str, Any]:
    """The JSON Schema of "config" (edgekit.toml) or "manifest"."""
    models: dict[str, type[BaseModel]] = {"config": Config, "manifest": Manifest}
    if name not in models:
        raise InputError(f"There is no schema named {name!r}. Choose config or manifest.")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **models[name].model_json_schema()}
