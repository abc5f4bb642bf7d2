"""A search's record. The controller is seeded, so it resumes by replaying the recorded losses."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from edgekit.config import read_text
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import write_whole
from edgekit.zoo.fcos.architecture import Architecture

NAME = "search.json"

Stage = Literal["pyramid", "head"]


class Trial(BaseModel):
    architecture: Architecture
    loss: float | None  # None if its training diverged
    cpu_seconds: float


class Journal(BaseModel):
    settings: dict[str, Any]
    trials: list[Trial] = []

    def save(self, folder: Path) -> None:
        write_whole(folder / NAME, self.model_dump_json().encode())


def open_journal(folder: Path, settings: dict[str, Any]) -> Journal:
    """The one in `folder`, which must have these settings, or a new one for a folder that holds nothing."""
    path = folder / NAME
    if not path.exists():
        if folder.is_dir() and any(folder.glob("[!.]*")):
            raise InputError(f"{folder} holds files, and no search to go on with. Give -o a new folder.")
        return Journal(settings=settings)
    try:
        journal = Journal.model_validate_json(read_text(path))
    except ValidationError:
        raise InputError(
            f"{path} is not the record of a search, or is damaged. Give -o a new folder."
        ) from None
    for key, now in json.loads(json.dumps(settings)).items():
        if (before := journal.settings.get(key)) != now:
            raise InputError(
                f"{folder} holds a search with {key} = {before}, not {now}. Repeat its settings to go on "
                "with it, or give -o a new folder."
            )
    return journal
