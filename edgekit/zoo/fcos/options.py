"""What `--set` changes in `zoo train fcos` and `zoo search`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from edgekit.config import Word
from edgekit.data.classes import ids_by_name, read_classes
from edgekit.data.samples import some
from edgekit.runtime.errors import InputError
from edgekit.zoo.fcos.architecture import Architecture, Norm, read_architecture
from edgekit.zoo.fcos.detector import backbone_name
from edgekit.zoo.fcos.photos import OBSTACLES
from edgekit.zoo.recipe import Options


def _widths(given: Any) -> Any:
    parts = list(given) if isinstance(given, list | tuple) else str(given).split("/")
    texts = [str(part).strip() for part in parts]
    if len(texts) > 2 or not all(text.isdecimal() and int(text) and not int(text) % 16 for text in texts):
        raise ValueError(f"should be a multiple of 16, or two as in 128/256 (pyramid/head), not {given!r}")
    return (texts * 2)[:2]


Widths = Annotated[tuple[int, int], BeforeValidator(_widths)]  # of the pyramid and of the head
Size = Annotated[int, Field(ge=128, le=2048, multiple_of=32)]


class ViewOptions(Options):
    """What decides the views and their features."""

    batch: int = Field(default=8, ge=2)  # P7 may be one cell, of which BatchNorm needs two
    backbone: str = "b0"
    size: Size = 512
    classes: tuple[str, ...] = Field(default=OBSTACLES, min_length=1)
    focus: str | None = None  # a class that half of the tiles are cut around

    @field_validator("backbone")
    @classmethod
    def _timm_name(cls, given: str) -> str:
        return backbone_name(given)

    @field_validator("classes", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        if not isinstance(given, str | Path):
            return given
        if Path(given).suffix.lower() in (".txt", ".json", ".names"):
            return read_classes(Path(given))
        return [name.strip() for name in str(given).split(",") if name.strip()]

    @field_validator("classes")
    @classmethod
    def _distinct(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"lists {some(twice)} twice")
        return names

    def focus_id(self) -> int | None:
        if self.focus is None:
            return None
        if not (found := ids_by_name([self.focus], self.classes)):
            raise InputError(f"The focus {self.focus!r} is not among the classes: {some(self.classes)}.")
        return found[self.focus]


class FcosOptions(ViewOptions):
    architecture: Architecture = Architecture()
    norm: Annotated[Norm, Word] | None = None  # in the place of the architecture's
    width: Widths = (128, 128)
    views: PositiveInt | None = None  # freezes the backbone, and keeps its features of this many views

    @field_validator("architecture", mode="before")
    @classmethod
    def _named_or_a_file(cls, given: Any) -> Any:
        return read_architecture(given) if isinstance(given, str | Path) else given

    def built(self) -> Architecture:
        return self.architecture.model_copy(update={"norm": self.norm or self.architecture.norm})
