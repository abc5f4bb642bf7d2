"""`edgekit.assist`: one aid, from its bundles and source to its outputs."""

import contextlib
import itertools
import os
from typing import (
    Any,
    Callable,
    Dict,
    Iterable,
    Iterator,
    List,
    Mapping,
    NamedTuple,
    Optional,
    Sequence,
    Union,
)

from edgekit.assist.aid import Aid
from edgekit.assist.catalog import aid_class
from edgekit.assist.events import Event
from edgekit.assist.loop import Loop, paced
from edgekit.assist.observation import Observation
from edgekit.assist.outputs import STDOUT, Destinations, Outputs
from edgekit.assist.sources import STILLS_RATE, Recording
from edgekit.runtime.bundle import Bundle
from edgekit.runtime.errors import Exit, InputError
from edgekit.runtime.files import PathLike
from edgekit.runtime.model import open_model

Folders = Union[PathLike, Sequence[PathLike]]
Choices = Optional[Mapping[str, Any]]


class AssistResult(NamedTuple):
    aid: str
    origin: str  # "measured" on the bundles' target, or "simulated"
    frames: int
    unknown: int  # frames of which the aid could not tell
    dropped: int
    stages_ms: Dict[str, float]  # means over all frames
    events: List[Event]  # a camera's are not kept

    @property
    def exit_code(self) -> int:
        return Exit.DONE

    def to_json(self) -> Dict[str, Any]:
        return {**self._asdict(), "events": [event.to_json() for event in self.events]}

    def summary(self) -> str:
        counts = f"{self.frames} frame{'s' * (self.frames != 1)}, {self.unknown} unknown"
        dropped = f", {self.dropped} dropped" * bool(self.dropped)
        simulated = " (simulated)" * (self.origin == "simulated")
        return f"{self.aid}: {counts}{dropped}; {sum(self.stages_ms.values()):.1f} ms a frame{simulated}."


def assist(
    aid: str,
    input: Union[PathLike, int, Iterable[Observation]],
    bundles: Folders = (),
    *,
    settings: Choices = None,
    roles: Choices = None,
    calibration: Optional[PathLike] = None,
    camera: Choices = None,
    rate: Optional[float] = None,
    live: bool = False,
    frames: Optional[int] = None,
    events: Optional[PathLike] = None,
    sound: Optional[PathLike] = None,
    video: Optional[PathLike] = None,
    speak: bool = False,
    on_event: Optional[Callable[[Event], None]] = None,
) -> AssistResult:
    """Run an aid on a camera, a recording, or observations of your own. Ctrl-C ends a live run normally.

    `live` plays a recording at its own pace, as does sound for a player, or speech with no `sound`.
    """
    if frames is not None and frames < 1:
        raise InputError(f"--frames must be at least 1, not {frames}.")
    loaded = bundles_for(aid, bundles)
    named = isinstance(input, (str, int, os.PathLike))
    destinations = Destinations(events, sound, video, speak, on_event)
    destinations.check([input if named else None, calibration, *(bundle.folder for bundle in loaded)])
    with opened(aid, loaded, settings, roles) as running:
        source: Any = Recording(input, calibration, camera, rate) if named else input
        endless = source.live if named else live
        live = live or endless or str(sound) == STDOUT or (speak and not sound)
        kept: List[Event] = []
        if not endless:
            destinations = destinations._replace(on_event=_also(kept.append, on_event))
        rate = source.rate if named else rate or STILLS_RATE
        with contextlib.closing(Outputs(running, destinations, rate, live)) as outputs:
            loop = Loop(running, outputs, rate)
            if live:
                with contextlib.suppress(KeyboardInterrupt):
                    loop.follow(source if endless else paced(source), frames)
            else:
                loop.replay(itertools.islice(source, frames))
    origin = "simulated" if any(model.simulated for model in running.models.values()) else "measured"
    stages = {stage: 1e3 * seconds / max(1, loop.frames) for stage, seconds in loop.seconds.items()}
    return AssistResult(aid, origin, loop.frames, loop.unknown, loop.dropped, stages, kept)


def bundles_for(aid: Optional[str], folders: Folders, aid_options: object = None) -> List[Bundle]:
    """The bundles of a command that takes either an aid with its bundles, or one bundle alone."""
    names = [folders] if isinstance(folders, (str, os.PathLike)) else list(folders)
    if aid is None and (len(names) != 1 or aid_options):
        cause = (
            "--set, --role, --calibration and --camera belong to an aid" if aid_options else "Give one bundle"
        )
        raise InputError(f"{cause}{': name it' if aid_options else ', or name an aid'} with --aid.")
    return [Bundle(name) for name in names]


@contextlib.contextmanager
def opened(
    name: str, bundles: Sequence[Bundle], settings: Choices, roles: Choices, simulate: bool = False
) -> Iterator[Aid]:
    """The aid of this name with its models loaded, which are closed afterwards."""
    kind = aid_class(name)
    kind.tasks_of(bundles)
    with contextlib.ExitStack() as cleanup:
        yield kind(
            [cleanup.enter_context(open_model(bundle, simulate)) for bundle in bundles], settings, roles=roles
        )


def _also(
    first: Callable[[Event], None], second: Optional[Callable[[Event], None]]
) -> Callable[[Event], None]:
    def both(event: Event) -> None:
        first(event)
        if second:
            second(event)

    return both
