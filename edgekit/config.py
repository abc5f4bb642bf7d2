"""`edgekit.toml`: its keys, and errors that name the key at fault."""

import difflib
import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from edgekit.assist.roles import ROLES
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import read_text as read_text

CONFIG_NAME = "edgekit.toml"
DECODERS = ("yolox", "yolov5", "yolov8", "gfl", "fcos", "boxes")
_SPELLINGS = {
    "grey": "gray",
    "centre": "center",
    "top_left": "top-left",
    "topleft": "top-left",
    "picodet": "gfl",
    "nanodet": "gfl",
}


def _word(value: Any) -> Any:
    return _SPELLINGS.get(word := value.strip().lower(), word) if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, int | float | str) else value


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return Path(os.path.normpath(folder / os.path.expanduser(str(path).replace("\\", "/"))))


Word = BeforeValidator(_word)
FilePath = Annotated[Path, AfterValidator(_beside_file)]
Channels = Annotated[list[float], Field(min_length=1), BeforeValidator(_listed, float | list[float])]
Task = Annotated[Literal["classify", "segment", "detect", "depth", "regress"], Word]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Input(_Table):
    color: Annotated[Literal["rgb", "bgr", "gray"], Word] | None = None
    mean: Channels | None = None
    std: Channels | None = None
    resize: Annotated[Literal["stretch", "letterbox", "crop"], Word] | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None  # height, width
    shapes: dict[str, tuple[PositiveInt, ...]] = {}
    pad_value: int = Field(default=114, ge=0, le=255)
    pad_at: Annotated[Literal["center", "top-left"], Word] | None = None
    crop_fraction: float | None = Field(default=None, gt=0, le=1)
    antialias: bool | None = None

    @field_validator("size", mode="before", json_schema_input_type=int | tuple[int, int])
    @classmethod
    def _square(cls, size: Any) -> Any:
        if isinstance(size, int):
            return size, size
        if not isinstance(size, list | tuple) or len(size) != 2:
            raise ValueError("should be [height, width], or one number for a square")
        return size

    @model_validator(mode="after")
    def _on_the_pixel_scale(self) -> Self:
        mean, std = self.mean or [0.0], self.std or [1.0]
        if min(std) <= 0:
            raise ValueError("std should be above 0; use std = 1 to leave the pixels as they are")
        # Nobody subtracts under one level in 255, or stretches 0-255 further, on purpose.
        small_mean = any(mean) and max(map(abs, mean)) <= 1
        small_std = max(std) < 1 or (small_mean and max(std) <= 1)
        if not small_mean and max(std) < 0.03:
            divisors = [round(1 / value, 3) for value in std]
            raise ValueError(f"std divides the pixels, but this looks like a factor. Write std = {divisors}")
        if small_mean or small_std:
            fixes = [
                f"{key} = {[round(value * 255, 4) for value in values]}"
                for key, values, small in (("mean", mean, small_mean), ("std", std, small_std))
                if small
            ]
            raise ValueError(
                f"mean and std are on the 0-255 scale, but these look like 0-1. Write {' and '.join(fixes)}"
            )
        return self


class Output(_Table):
    decoder: str | None = None  # one of DECODERS, or "/full/path.py:function"
    name: str | None = None
    classes: list[str] | PositiveInt | FilePath | None = None
    score: float | None = Field(default=None, ge=0, lt=1)
    iou: float | None = Field(default=None, gt=0, le=1)
    distances: Annotated[Literal["pixels", "strides"], Word] = "pixels"
    depth: Annotated[Literal["metric", "relative", "inverse"], Word] | None = None

    @field_validator("decoder")
    @classmethod
    def _known_or_a_function(cls, decoder: str, info: ValidationInfo) -> str:
        if _word(decoder) in DECODERS:
            return str(_word(decoder))
        file, _, function = (decoder + ":decode" if decoder.endswith(".py") else decoder).rpartition(":")
        if not file or not function.isidentifier():
            raise ValueError(
                f'should be one of {", ".join(DECODERS)}, or "file.py:function", not {decoder!r}'
            )
        return f"{_beside_file(Path(file.removesuffix('.py') + '.py'), info)}:{function}"


Level = Annotated[int, Field(ge=0, le=255)]


class Data(_Table):
    calib: FilePath | None = None
    val: FilePath | None = None
    labels: FilePath | None = None
    ignore: Annotated[list[int], BeforeValidator(_listed, int | list[int])] = []
    palette: list[tuple[Level, Level, Level]] | None = None  # the RGB colour of each class in colour masks
    depth_scale: float | None = Field(default=None, gt=0)
    max_depth: float | None = Field(default=None, gt=0)


def _profile_beside_file(target: str, info: ValidationInfo) -> str:
    return str(_beside_file(Path(target), info)) if target.lower().endswith(".toml") else target


def _model_beside_file(model: str, info: ValidationInfo) -> str:
    return model if model.startswith("timm:") else str(_beside_file(Path(model), info))


Profile = Annotated[str, AfterValidator(_profile_beside_file)]
Source = Annotated[str, AfterValidator(_model_beside_file)]  # a path, or "timm:NAME"
Precision = Annotated[Literal["fp32", "fp16", "int8", "w4a8", "w4a4"], Word]
Cut = Annotated[float, Field(ge=0, lt=1)] | Annotated[Literal["auto"], Word]


class Compile(_Table):
    target: Profile | None = None
    precision: Precision | None = None
    prune: Cut | None = None
    recover: float | None = Field(default=None, ge=0)
    max_drop: Annotated[float, Field(ge=0)] | Annotated[Literal["none"], Word] | None = None
    effort: Annotated[Literal["fast", "full"], Word] | None = None
    output: FilePath | None = None


class Matrix(_Table):
    models: list[Source] = []  # or TOML files that name one
    targets: list[Profile] = []
    precisions: list[Precision] = []
    prune: list[Cut] = []


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Classes = Annotated[
    list[NonNegativeInt | str], BeforeValidator(_one_or_more, str | int | list[str | int])
]  # by name or id
_ROLE_KEYS: dict[str, Any] = dict.fromkeys(ROLES, (Classes | None, None))
ClassRoles = create_model("Roles", __base__=_Table, **_ROLE_KEYS)


class Config(_Table):
    model: Source | None = None
    task: Task | None = None
    input: Input = Input()
    output: Output = Output()
    data: Data = Data()
    roles: ClassRoles = ClassRoles()  # type: ignore[valid-type]
    compile: Compile = Compile()
    target: dict[str, Any] = {}
    matrix: Matrix = Matrix()


def load_config(path: Path | None = None) -> Config:
    """The settings in `path`; with no path, those in ./edgekit.toml, or the defaults if there is none."""
    if path is None and not Path(CONFIG_NAME).exists():
        return Config()
    path = Path(path or CONFIG_NAME)
    if path.is_dir():
        path /= CONFIG_NAME
    return validate(Config, read_toml(path), str(path), folder=path.parent.resolve())


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None


def validate[Model: BaseModel](
    cls: type[Model], data: Mapping[str, Any], source_name: str, folder: Path = Path()
) -> Model:
    """`data` as a `cls`, or an InputError with one line for each key at fault."""
    try:
        return cls.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        faults: dict[tuple[str, ...], list[Any]] = {}
        for fault in error.errors():
            faults.setdefault(_key_of(fault, data), []).append(fault)
        lines = [f"{source_name}: {_explain(cls, key, group)}" for key, group in faults.items()]
        raise InputError("\n".join(lines)) from None


def _key_of(fault: Any, data: Any) -> tuple[str, ...]:
    """The fault's place in the file, without the steps that pydantic adds for each arm of a union."""
    key = []
    for step in fault["loc"]:
        if isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
        elif isinstance(data, Mapping) and (step in data or fault["type"] == "missing"):
            key.append(str(step))
            data = data.get(step)
    return tuple(key)


def _explain(cls: type[BaseModel], key: tuple[str, ...], faults: list[Any]) -> str:
    first = faults[0]
    if first["type"] == "extra_forbidden":
        return f"unknown key {_spell(key)}. {_suggest(cls, key)}"
    if first["type"] == "missing":
        return f"{_spell(key)} is missing or incomplete."
    if first["type"] == "value_error":
        subject = f"[{'.'.join(key)}]" if isinstance(first["input"], Mapping) and key else _spell(key)
        return f"{subject} {first['ctx']['error']}.".lstrip()
    wanted = dict.fromkeys(fault["msg"].removeprefix("Input ").split(", unable")[0] for fault in faults)
    return f"{_spell(key)} {' or '.join(wanted)}, not {first['input']!r}."


def _spell(key: tuple[str, ...]) -> str:
    return f"[{'.'.join(key[:-1])}] {key[-1]}" if len(key) > 1 else "".join(key)


def _suggest(cls: type[BaseModel], key: tuple[str, ...]) -> str:
    known = _keys(cls)
    siblings = [other for other in known if other[:-1] == key[:-1]]
    # A known name in the wrong table, then a near miss in this table, then a near miss anywhere.
    for others, cutoff in ((siblings, 1.0), (known, 1.0), (siblings, 0.6), (known, 0.7)):
        by_name = {other[-1]: other for other in reversed(others)}
        if close := difflib.get_close_matches(key[-1].lower(), by_name, 1, cutoff):
            return f"Did you mean {_spell(by_name[close[0]])}?"
    return f"The keys there are {', '.join(other[-1] for other in siblings)}." if siblings else "Remove it."


def _keys(annotation: Any, prefix: tuple[str, ...] = ()) -> list[tuple[str, ...]]:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for inner in get_args(annotation) for key in _keys(inner, prefix)]
    fields = annotation.model_fields
    nested = [key for name, field in fields.items() for key in _keys(field.annotation, (*prefix, name))]
    return [(*prefix, name) for name in fields] + nested
