from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from edgekit.assist.catalog import AIDS
from edgekit.assist.options import HELP, choices, keywords
from edgekit.cli.common import Json, err, finish

app = typer.Typer(help="Run a navigation aid. They are reference applications, not certified mobility aids.")

# `bench` and `package` take these too.
Bundles = Annotated[
    list[Path] | None,
    Argument(help="A folder written by `edgekit compile`; with --aid, each of its bundles."),
]
AidName = Annotated[str | None, Option(metavar="NAME", help=f"A navigation aid: {', '.join(AIDS)}.")]
Set = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help=HELP["set"])]
Role = Annotated[list[str] | None, Option(metavar="ROLE=CLASSES", help=HELP["role"])]
Calibration = Annotated[Path | None, Option(help=HELP["calibration"])]
CameraKeys = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help=HELP["camera"])]


def with_choices(given: dict[str, Any]) -> dict[str, Any]:
    """A command's options as the keywords of its function."""
    plain = {name: value for name, value in given.items() if name not in ("as_json", "set", "role")}
    return plain | choices(given) | {"bundle": given["bundle"] or []}


def _command(name: str) -> Callable[..., None]:
    def command(
        paths: Annotated[list[str], Argument(metavar="[BUNDLE]... INPUT", help=HELP["paths"])],
        set: Set = None,
        role: Role = None,
        calibration: Calibration = None,
        camera: CameraKeys = None,
        rate: Annotated[float | None, Option(help=HELP["rate"])] = None,
        live: Annotated[bool, Option("--live", help=HELP["live"])] = False,
        frames: Annotated[int | None, Option(help=HELP["frames"])] = None,
        events: Annotated[str | None, Option(metavar="PATH", help=HELP["events"])] = None,
        sound: Annotated[str | None, Option(metavar="PATH", help=HELP["sound"])] = None,
        video: Annotated[Path | None, Option(help=HELP["video"])] = None,
        speak: Annotated[bool, Option("--speak", help=HELP["speak"])] = False,
        as_json: Json = False,
    ) -> None:
        arguments = keywords(locals(), streaming=not as_json)
        from edgekit.assist.session import assist

        finish(assist(name, **arguments), as_json, lambda result: err.print(result.summary()))

    return command


for _name, _entry in AIDS.items():
    app.command(_name, help=_entry.summary)(_command(_name))
