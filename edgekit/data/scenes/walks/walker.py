"""A simulated blind walker, who knows which way the goal lies and otherwise only what a guide says."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import cos, inf, pi, sin

from edgekit.data.scenes.walks.courses import Course
from edgekit.data.scenes.walks.views import Rig, View
from edgekit.data.scenes.walks.world import Body

_TICK = 0.05  # seconds
_STANDING = 0.15  # metres a second
_WARNING_LASTS = 6.0  # seconds


@dataclass(frozen=True)
class Advice:
    """It holds until the next one."""

    turn: float | None = None  # radians to the right of where the walker faced; None: face the goal
    pace: float = 1.0  # the share of full speed; at 0 the walker turns on the spot
    stairs: bool = False  # a warning of stairs ahead


Guide = Callable[[View], Advice | None]  # None says nothing new


@dataclass(frozen=True)
class Walker:
    radius: float = 0.25
    speed: float = 1.1  # metres a second
    acceleration: float = 2.5  # and braking, in metres a second squared
    turn_rate: float = pi / 2  # radians a second
    delay: float = 0.4  # seconds from a frame to acting on it
    recovery: float = 3.0  # seconds lost in feeling the way past what was hit
    patience: float = 90.0  # seconds before giving up


@dataclass
class Outcome:
    reached: bool = False
    seconds: float = 0.0
    hit: list[str] = field(default_factory=list)  # the class of each thing walked into, walls included
    puddles: int = 0  # stepped in
    stumbles: int = 0  # flights entered with no warning
    path: list[tuple[float, float]] = field(default_factory=list)  # one point to a frame

    @property
    def collisions(self) -> int:
        return len(self.hit)


def walk(
    course: Course, guide: Guide | None = None, rig: Rig | None = None, walker: Walker | None = None
) -> Outcome:
    """Walks the course as `guide` advises, or straight without one."""
    rig, walker = rig or Rig(), walker or Walker()
    state = _Walk(course, walker)
    pending: deque[tuple[float, float, Advice]] = deque()
    frames = 0
    while state.y < course.length and state.seconds < walker.patience:
        if state.time >= frames / rig.rate - 1e-6:
            frames += 1
            state.outcome.path.append((state.x, state.y))
            if guide and (advice := guide(state.view(rig))):
                pending.append((state.time + walker.delay, state.heading, advice))
        while pending and pending[0][0] <= state.time + 1e-6:
            state.heed(*pending.popleft()[1:])
        state.step()
    return replace(state.outcome, reached=state.y >= course.length, seconds=state.seconds)


class _Walk:
    def __init__(self, course: Course, walker: Walker) -> None:
        self.seed, self.way, self.walker, self.outcome = course.seed, course.way, walker, Outcome()
        self.x = self.y = self.heading = self.speed = self.walked = self.time = self.aim = 0.0
        self.pace, self.warned = 1.0, -inf
        self.at_wall = False
        self.giving_way: list[Body] = []
        self.dry, self.flights = list(course.way.puddles), list(course.way.stairs)

    @property
    def seconds(self) -> float:
        # The scene's clock stops during a recovery, so that a guide sees no gap between frames.
        return self.time + self.walker.recovery * self.outcome.collisions

    def view(self, rig: Rig) -> View:
        camera = rig.camera(self.way, self.x, self.y, self.heading, self.walked)
        return View(self.way, rig, camera, self.time, self.seed)

    def heed(self, faced: float, advice: Advice) -> None:
        # The walker never turns away from the goal.
        self.aim = 0.0 if advice.turn is None else _within(faced + advice.turn, pi / 2)
        self.pace = min(max(advice.pace, 0), 1)
        if advice.stairs:
            self.warned = self.time

    def step(self) -> None:
        walker = self.walker
        self.heading += _within(self.aim - self.heading, walker.turn_rate * _TICK)
        self.speed += _within(self.pace * walker.speed - self.speed, walker.acceleration * _TICK)
        self.x += sin(self.heading) * self.speed * _TICK
        self.y += cos(self.heading) * self.speed * _TICK
        self.walked += self.speed * _TICK
        self.time += _TICK
        self._meet_walls()
        self._meet_bodies()
        self._meet_ground()

    def _meet_walls(self) -> None:
        room = self.way.width / 2 - self.walker.radius
        if abs(self.x) > room:
            self.x = _within(self.x, room)
            if not self.at_wall:
                self.outcome.hit.append("wall")
                self.heading = self.aim = self.speed = 0.0
            self.at_wall = True
        elif abs(self.x) < room - 0.1:
            self.at_wall = False

    def _meet_bodies(self) -> None:
        near = (b for b in self.way.bodies if b.speed or abs(b.y - self.y) < b.size[1] + self.walker.radius)
        touching = [body for body in near if body.gap(self.x, self.y, self.time) < self.walker.radius]
        self.giving_way = [b for b in touching if b in self.giving_way or self._gives_way(b)]
        for body in touching:
            if body not in self.giving_way:
                self.outcome.hit.append(body.kind.name.lower())
                self.speed = 0.0
                # Once the walker has felt the way past it, it is out of the walk.
                self.way = replace(self.way, bodies=tuple(b for b in self.way.bodies if b is not body))

    def _gives_way(self, body: Body) -> bool:
        """Those who move can see: they step round a walker who stands still or has their back to them."""
        x, y = body.place(self.time)
        behind = (x - self.x) * sin(self.heading) + (y - self.y) * cos(self.heading) < 0
        return body.speed > 0 and (behind or self.speed < _STANDING)

    def _meet_ground(self) -> None:
        dry = [puddle for puddle in self.dry if puddle.gap(self.x, self.y) > 0]
        self.outcome.puddles += len(self.dry) - len(dry)
        self.dry = dry
        if self.flights and self.y >= self.flights[0].y:
            del self.flights[0]
            self.outcome.stumbles += self.time - self.warned > _WARNING_LASTS


def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
