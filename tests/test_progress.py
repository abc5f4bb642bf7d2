import io

import pytest
from rich.console import Console

from edgekit import progress


@pytest.mark.parametrize("terminal", [True, False])
def test_bars_are_drawn_only_on_a_terminal(terminal):
    screen = io.StringIO()
    with progress.shown(Console(file=screen, force_terminal=terminal, _environ={"TERM": "xterm"})):
        assert list(progress.track([1, 2], "[red] model")) == [1, 2]
    assert ("[red] model" in screen.getvalue()) == terminal


def test_the_api_is_silent(capsys):
    assert list(progress.track(iter([1, 2]), "quiet")) == [1, 2]
    assert capsys.readouterr() == ("", "")
