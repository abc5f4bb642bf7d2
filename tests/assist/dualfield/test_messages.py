"""Fuzzy context, and the messages of the paper's Tables 1 and 2."""

from itertools import pairwise

import numpy as np
import pytest

from edgekit.assist.dualfield import fuzzy, messages
from edgekit.assist.dualfield.fusion import Way
from edgekit.assist.dualfield.road import Road


def road(width=5.0, turn=0.0, crowding=0.0, dominance=0.0, dominant=None):
    return Road(
        fuzzy.road_difficulty(width, turn, crowding, dominance), width, turn, crowding, dominance, dominant
    )


def spoken(context, seconds, interrupted=()):
    reports = messages.RoadReports()
    said = [(time, reports.due(context, time, time in interrupted)) for time in np.arange(0, seconds, 0.5)]
    return [(time, words) for time, words in said if words]


@pytest.mark.parametrize(
    ("context", "condition"),
    [
        (road(), "easy"),
        (road(width=1.0), "ordinary"),
        (road(crowding=0.3), "ordinary"),
        (road(crowding=0.3, turn=-40), "tough"),
        (road(crowding=0.7), "tough"),
    ],
)
def test_road_conditions(context, condition):
    assert messages.sentence(context, "condition") == f"The road condition is {condition}."


def test_danger_grows_as_an_object_nears_and_with_departure():
    for dangers in (
        [fuzzy.user_danger(0, distance) for distance in (4, 2.6, 2, 1.4, 0.5)],
        [fuzzy.user_danger(departure, 4) for departure in (0, -11, 22, -33, 50)],
    ):
        assert dangers == sorted(dangers)
        assert dangers[0] < 30 < 70 < dangers[-1]


def test_the_papers_example_of_saliency():
    """Section 4.3: in a tough context, high dominance and a sharp turn go first, and the others next time."""
    context = Road(85, width=3.6, turn=33, crowding=0.3, dominance=0.9, dominant="person")
    assert messages.by_saliency(context) == ["dominance", "turn", "crowding", "width"]
    assert [words for _, words in spoken(context, 18)] == [
        "The road condition is tough.",
        "The road ahead has mostly people.",
        "The road ahead turns 1 o'clock.",
        "The road condition is tough.",
        "The road ahead is crowded.",
        "The road ahead is wide.",
    ]


@pytest.mark.parametrize(
    ("difficulty", "order"),
    [
        (10, ["turn", "crowding", "width"]),
        (50, ["crowding", "width", "turn"]),
        (90, ["width", "crowding", "turn"]),
    ],
)
def test_table_2(difficulty, order):
    context = Road(difficulty, width=1.0, turn=0, crowding=0.3, dominance=0, dominant=None)
    assert [topic for topic in messages.by_saliency(context) if topic != "dominance"] == order


@pytest.mark.parametrize(("difficulty", "period"), [(20, 45), (45, 20), (90, 10)])
def test_the_period_is_inverse_to_the_difficulty(difficulty, period):
    starts = [
        time for time, words in spoken(road()._replace(difficulty=difficulty), 100) if "condition" in words
    ]
    assert {later - earlier for earlier, later in pairwise(starts)} == {period}


def test_road_messages_wait_for_directions_and_alerts():
    assert [time for time, _ in spoken(road(), 15)] == [0, 2.5, 5]
    assert [time for time, _ in spoken(road(), 15, interrupted=(2.5, 4))] == [0, 6.5, 9]


@pytest.mark.parametrize(
    ("bearing", "blocked", "words"),
    [
        (-28, True, "Go 11 o'clock."),
        (10, False, "Go 12 o'clock."),
        (-10, True, "Go 12 o'clock, slightly left."),
    ],
)
def test_directions(bearing, blocked, words):
    assert messages.direction(Way(bearing, 4, 2), blocked) == words
