"""When to speak about something that is judged afresh in every frame."""

from typing import Dict, Optional, Tuple

_STEADY_S = 0.3
_FORGOTTEN_S = 2.0


class Phrases:
    """A topic is spoken when it comes up, and again when a change in it has lasted."""

    def __init__(self) -> None:
        # The gist told, when it last held, and when the topic was last raised.
        self._topics: Dict[str, Tuple[str, float, float]] = {}

    def due(self, topic: str, gist: str, time: float, words: str, urgent: bool = False) -> Optional[str]:
        told, held, raised = self._topics.get(topic, ("", time, -float("inf")))
        speak = time - raised > _FORGOTTEN_S or (gist != told and (urgent or time - held >= _STEADY_S))
        self._topics[topic] = (gist, time, time) if speak or gist == told else (told, held, time)
        return words if speak else None


def metres(distance: float) -> str:
    whole = max(1, round(distance))
    return f"{whole} metre{'s' * (whole > 1)}"


def command(bearing: float, last: str) -> str:
    """Left, right or straight. A turn starts at 8 degrees and lasts down to 4, so it does not flicker."""
    side = "right" if bearing > 0 else "left"
    return side if abs(bearing) > (4 if side == last else 8) else "straight"
