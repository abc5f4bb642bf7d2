"""A decoder's structure as a small JSON file: what the search writes and the training reads."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from edgekit.config import Word, read_json, validate
from edgekit.runtime.errors import InputError

PyramidOp = Literal["separable3", "separable3-dilation3", "separable5-dilation6", "skip", "deformable3"]
HeadOp = Literal[PyramidOp, "conv1", "conv3"]
Merge = Literal["add", "concat"]
Norm = Literal["batch", "group"]

PYRAMID_OPS: tuple[PyramidOp, ...] = get_args(PyramidOp)
HEAD_OPS: tuple[HeadOp, ...] = get_args(HeadOp)
MERGES: tuple[Merge, ...] = get_args(Merge)
FEATURES = 3  # C3, C4 and C5 are maps 0, 1 and 2; the first block writes map 3
BLOCKS = 7
HEAD_LAYERS = 6
STRIDES = (8, 16, 32, 64, 128)


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Block(_Part):
    """Two earlier maps, an operation on each, and the way that the results become one map."""

    inputs: tuple[NonNegativeInt, NonNegativeInt]
    ops: tuple[Annotated[PyramidOp, Word], Annotated[PyramidOp, Word]]
    merge: Annotated[Merge, Word]


class Architecture(_Part):
    """A part that is left out is plain FCOS's."""

    pyramid: tuple[Block, ...] | None = None
    head: tuple[Annotated[HeadOp, Word], ...] | None = None
    shared_from: int = Field(
        default=0, ge=0, le=HEAD_LAYERS
    )  # head layers before it have weights for each level
    norm: Annotated[Norm, Word] = "batch"  # of the head

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        if self.pyramid is not None and len(self.pyramid) != BLOCKS:
            raise ValueError(f"pyramid should have {BLOCKS} blocks, not {len(self.pyramid)}")
        if self.head is not None and len(self.head) != HEAD_LAYERS:
            raise ValueError(f"head should have {HEAD_LAYERS} layers, not {len(self.head)}")
        for own, block in enumerate(self.pyramid or (), FEATURES):
            if max(block.inputs) >= own:
                raise ValueError(
                    f"the block that writes map {own} reads map {max(block.inputs)}, and can read only "
                    f"maps 0 to {own - 1}"
                )
        return self

    def to_text(self) -> str:
        """JSON with a line for each block."""
        fields = {key: json.dumps(value) for key, value in self.model_dump().items()}
        if self.pyramid:
            blocks = ",\n".join(f"    {json.dumps(block.model_dump())}" for block in self.pyramid)
            fields["pyramid"] = f"[\n{blocks}\n  ]"
        return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in fields.items()) + "\n}\n"


# The paper's text gives the operations and, for the head, their numbers. The wiring and the order are ours.
_PAPER = Architecture(
    pyramid=tuple(
        Block(inputs=inputs, ops=("deformable3", "skip"), merge="concat")
        for inputs in ((2, 1), (3, 0), (3, 4), (2, 3), (5, 4), (6, 7), (8, 2))
    ),
    head=("deformable3", "skip", "deformable3", "skip", "conv3", "conv1"),
    norm="group",
)
NAMED = {"plain": Architecture(), "paper": _PAPER}


def read_architecture(source: str | Path) -> Architecture:
    """The one named `plain` or `paper`, or the one in a JSON file."""
    if (named := NAMED.get(str(source).lower())) is not None:
        return named
    if not Path(source).is_file():
        raise InputError(
            f"The architecture {source} is not a file. Give {', '.join(NAMED)}, or the architecture.json "
            "that `edgekit zoo search` wrote."
        )
    content = read_json(Path(source))
    if not isinstance(content, dict) or not content:
        raise InputError(f"{source} should hold a JSON object with a pyramid, a head or both.")
    return validate(Architecture, content, str(source))
