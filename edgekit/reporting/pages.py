"""`edgekit.report`, and the two pages that it writes."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

import edgekit
from edgekit.bundle import REPORT, WORST
from edgekit.reporting import charts, pareto
from edgekit.reporting import summary as words
from edgekit.reporting.summary import Summary, summarise
from edgekit.runtime.errors import Exit, InputError
from edgekit.runtime.files import write_whole
from edgekit.standing import Json

_MARK = '<meta name="generator" content="edgekit'


@dataclass(frozen=True)
class Report:
    html: Path
    markdown: str
    entries: list[pareto.Entry]
    exit_code = Exit.DONE

    def to_json(self) -> Json:
        bundles = [entry.to_json() for entry in self.entries]
        return {"html": str(self.html), "markdown": self.markdown, "bundles": bundles}


def report(
    bundles: str | Path | Sequence[str | Path],
    *,
    output: str | Path | None = None,
    markdown: str | Path | None = None,
) -> Report:
    """Write the HTML page for one bundle or a comparison, and append a summary to the file `markdown`."""
    folders = [bundles] if isinstance(bundles, str | Path) else list(bundles)
    if not folders:
        raise InputError("Name at least one bundle to report on.")
    entries = pareto.compare(summarise(folders))
    path = Path(output or (Path(folders[0], REPORT) if len(folders) == 1 else REPORT))
    path = path / REPORT if path.is_dir() else path
    if path.is_file() and path.stat().st_size and _MARK.encode() not in path.read_bytes():
        raise InputError(
            f"{path} exists and is not an edgekit report, so it is left alone. Give -o a new name."
        )
    result = Report(path, _page("summary.md", entries), entries)
    page = _page("report.html", entries)
    if markdown:
        Path(markdown).parent.mkdir(parents=True, exist_ok=True)
        with open(markdown, "a", encoding="utf-8") as file:  # other steps of a CI job share this file
            file.write(result.markdown)
    write_whole(path, page.encode())
    return result


def render(bundles: Sequence[str | Path]) -> str:
    """The HTML page. It holds no script and loads nothing."""
    return _page("report.html", pareto.compare(summarise(bundles)))


def _page(template: str, entries: list[pareto.Entry]) -> str:
    return _templates().get_template(template).render(entries=entries)


def _worst_images(summary: Summary) -> list[Json]:
    path = summary.standing.bundle.path(WORST)
    try:
        entries = json.loads(path.read_bytes()) if path.is_file() else []
        return [{"name": entry["name"], "panels": list(map(_panel, entry["panels"]))} for entry in entries]
    except ValueError, KeyError, TypeError, OverflowError, RecursionError:
        raise InputError(f"{path} is damaged. Remove it, and the report will do without pictures.") from None


def _panel(stored: Json) -> Json:
    """The pictures' file has no hash, so its form is not taken on trust."""
    texts = {key: str(stored[key]) for key in ("title", "caption", "jpeg")}
    return texts | ({"score": float(stored["score"])} if "score" in stored else {})


def _as_code(text: object) -> str:
    """A code span, in which Markdown leaves links, mentions and HTML as text."""
    return "`" + re.sub(r"[\s`\\]+", " ", str(text)).replace("|", "\\|") + "`"


def _as_prose(text: object) -> str:
    return re.sub(
        r"[^\w .,;:'%()=-]|\b_|_\b", lambda match: f"&#{ord(match[0])};", " ".join(str(text).split())
    )


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("edgekit.reporting"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        version=edgekit.__version__, charts=charts, words=words, headers=pareto.HEADERS, worst=_worst_images
    )
    environment.filters.update(code=_as_code, prose=_as_prose)
    return environment
