"""The manual against the product: its links lead somewhere, and its commands are ones that the CLI takes."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from edgekit.cli.app import build_app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def commands_of(page):
    blocks = re.findall(r"^```sh\n.*?^```|^    [^\n]*", page.read_text().replace("\\\n", " "), re.M | re.S)
    lines = re.findall(r"^ *edgekit (.*)", "\n".join(blocks), re.M)
    return [shlex.split(re.split(r" [|>]|&&", line)[0], comments=True) for line in lines]


def parse(words):
    """Raises for a command, an option or an argument that the CLI does not have."""
    command = typer.main.get_command(build_app())
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    _, unused, _ = command.make_parser(typer.Context(command)).parse_args(words)
    assert unused == []


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())
    assert [link for link in links if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands_of(page)], ids=" ".join)
def test_a_documented_command_parses(words):
    parse(words)


def test_a_wrong_command_would_be_noticed():
    assert ["init", "--example"] in commands_of(ROOT / "README.md")
    with pytest.raises(Exception, match="No such option"):
        parse(["zoo", "train", "paving", "--epochs", "3"])
