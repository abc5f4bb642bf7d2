"""A tactile path or a zebra crossing, read from its edges on the ground."""

import math
from typing import Iterable, List, NamedTuple, Optional, Sequence, Tuple

from edgekit.assist.paving.outline import Edge, Point

_PARALLEL = math.radians(20)
_ALONG = math.cos(math.radians(35))
_PATH_WIDTH, _CROSSING_WIDTH = 0.4, 3.0  # with one side in view, a shape is at most twice as wide
_WIDEST_PATH = 0.65
_SMALLEST_CROSSING = 1.0  # square metres: less is some other stripe, such as the edge of a step
_STRETCH = 2.0  # metres: a longer edge counts for little more
_HANDS = ("left", -1), ("right", 1)
_GAP = 0.5  # a path that resumes within this many metres has not ended
_BRANCH = 0.35  # how far a branch reaches beyond the path's side

_Span = Tuple[float, float, str, str]  # its start and end, and the border of the view at each


class Band(NamedTuple):
    """A straight band on the ground. Distances run along it, from the point abreast of the user."""

    heading: float  # radians to the right of straight ahead
    offset: float  # of its middle line, to the right of the user
    width: float
    start: float  # of what is in view
    end: float
    entered: bool  # it reaches the bottom of the view
    starts: bool  # its start is in view
    ends: bool  # its end is in view
    turns: Tuple[str, ...] = ()  # the sides on which it goes on from its end

    def point(self, along: float) -> Point:
        """A point on the middle line, in metres to the right and ahead."""
        sin, cos = math.sin(self.heading), math.cos(self.heading)
        return along * sin + self.offset * cos, along * cos - self.offset * sin

    def toward(self, along: float) -> Tuple[float, float]:
        """That point's bearing in degrees, and its distance."""
        right, ahead = self.point(along)
        return math.degrees(math.atan2(right, ahead)), math.hypot(right, ahead)

    @property
    def underfoot(self) -> bool:
        return self.entered and abs(self.offset) < self.width / 2 + 0.15

    @property
    def area(self) -> float:
        return self.width * (self.end - self.start)

    @property
    def is_patch(self) -> bool:
        """Too short to show a way: warning tiles, as at stairs and kerbs."""
        if self.turns or not (self.starts or self.ends):
            return False
        if self.starts and self.ends:
            return self.end - self.start < max(1.2, 2 * self.width)
        return self.width > max(_WIDEST_PATH, self.end - self.start)


class _Side(NamedTuple):
    angle: float  # from straight ahead, in the sense in which the outline runs
    weight: float
    middle: Point  # nearer to the end that is better placed
    ends: Tuple[Point, Point]


def read_path(edges: Sequence[Edge], others: Iterable[Sequence[Edge]]) -> Optional[Band]:
    """The nearest straight stretch of a piece. Other pieces may show that it goes on."""
    sides = _sides(edges)
    if not sides:
        return None
    # Of two arms, the user means the one that leads onward.
    heading = _commonest([s._replace(weight=s.weight * (1.5 + math.cos(2 * s.angle))) for s in sides], 2)
    band = _band([edges], sides, heading, _PATH_WIDTH)
    if band is None or not band.ends:
        return band
    corners = _turned(edges, band.heading)
    beside = [x - band.offset for x, y in corners if -band.width - _BRANCH < y - band.end < _BRANCH]
    reach = band.width / 2 + _BRANCH
    turns = tuple(name for name, sign in _HANDS if any(sign * x > reach for x in beside))
    if turns:
        return band._replace(turns=turns)
    if max([y for _, y in corners]) > band.end + 1:  # it curves away
        return band._replace(ends=False)
    pieces = [edges, *others]
    return _band(pieces, sides, heading, _PATH_WIDTH) if len(pieces) > 1 else band


def read_crossing(edges: Sequence[Edge]) -> Optional[Band]:
    """A crossing is a rectangle, so its ends show its heading where its sides are out of view."""
    sides = _sides(edges)
    if not sides:
        return None
    heading = _commonest(sides, 4)
    band = _band([edges], sides, heading, _CROSSING_WIDTH)
    across = [x for x, _ in _turned(edges, heading)]
    least = 1.0 if any(edge.border == "side" for edge in edges) else 1.3
    if (
        band
        and band.ends
        and not band.entered
        and max(across) - min(across) > least * (band.end - band.start)
    ):
        # It is seen from the side, and leads away from the user.
        heading += math.copysign(math.pi / 2, max(across) + min(across))
        band = _band([edges], sides, heading, _CROSSING_WIDTH)
    return band if band and band.area >= _SMALLEST_CROSSING else None


def _sides(edges: Sequence[Edge]) -> List[_Side]:
    """Near edges count for most: they are walked first, and far ones are poorly placed."""
    sides = []
    for (x0, y0), (x1, y1), border in edges:
        length = math.hypot(x1 - x0, y1 - y0)
        if length and not border:
            first, second = math.hypot(x0, y0) + 0.5, math.hypot(x1, y1) + 0.5
            share = first / (first + second)
            middle = x0 + share * (x1 - x0), y0 + share * (y1 - y0)
            weight = length / (1 + length / _STRETCH) / min(first, second) ** 3
            sides.append(_Side(math.atan2(x1 - x0, y1 - y0), weight, middle, ((x0, y0), (x1, y1))))
    return sides


def _commonest(sides: Sequence[_Side], symmetry: int) -> float:
    """The mean of the heaviest group of like directions, where a turn of 1/`symmetry` makes no difference."""
    limit = math.cos(symmetry * _PARALLEL)
    arrows = [
        (math.cos(symmetry * side.angle), math.sin(symmetry * side.angle), side.weight) for side in sides
    ]
    sums = []
    for c0, s0, _ in sorted(arrows, key=lambda arrow: -arrow[2])[:4]:
        alike = [(c * w, s * w) for c, s, w in arrows if c * c0 + s * s0 > limit]
        sums.append((sum([c for c, _ in alike]), sum([s for _, s in alike])))
    cos, sin = max(sums, key=lambda total: math.hypot(*total))
    return math.atan2(sin, cos) / symmetry


def _band(
    pieces: Sequence[Sequence[Edge]], sides: Sequence[_Side], heading: float, usual_width: float
) -> Optional[Band]:
    left, right = _facing(sides, heading)
    if left and right:
        # Under a wrong pitch the sides splay evenly, so the line between them is still true.
        heading = math.atan2(*[f(right.angle) - f(left.angle) for f in (math.sin, math.cos)])
    across = [x for x, _ in _turned(pieces[0], heading)]
    low = _across(left.middle, heading) if left else min(across)
    high = _across(right.middle, heading) if right else max(across)
    if high <= low:
        low, high = min(across), max(across)
    if left and not right:
        high = min(high, low + 2 * usual_width)
    if right and not left:
        low = max(low, high - 2 * usual_width)
    offset, width = (low + high) / 2, high - low
    spans = _spans(pieces[0], heading, offset, width)
    if not spans:
        return None
    start, end, first, last = min(spans)
    spans += [span for piece in pieces[1:] for span in _spans(piece, heading, offset, width)]
    for begins, finishes, _, border in sorted(spans):
        if begins < end + _GAP and finishes > end:
            end, last = finishes, border
    entered = any(span[2] == "near" for span in spans)
    ends = not last and not any(span[3] and abs(span[1] - end) < _GAP for span in spans)
    return Band(heading, offset, width, start, end, entered, not (first or entered), ends)


def _facing(sides: Sequence[_Side], heading: float) -> Tuple[Optional[_Side], Optional[_Side]]:
    """The left and the right side of the nearest stretch: the heaviest side, and one abreast of it."""
    running = [side for side in sides if abs(math.cos(side.angle - heading)) > _ALONG]
    if not running:
        return None, None
    first = max(running, key=lambda side: side.weight)
    sin, cos = math.sin(heading), math.cos(heading)

    def reach(side: _Side) -> List[float]:
        return sorted([x * sin + y * cos for x, y in side.ends])

    near, far = reach(first)
    opposite = [side for side in running if math.cos(side.angle - first.angle) < 0]
    abreast = [side for side in opposite if reach(side)[0] < far + _GAP and reach(side)[1] > near - _GAP]
    second = max(abreast, key=lambda side: side.weight, default=None)
    return (second, first) if math.cos(first.angle - heading) > 0 else (first, second)


def _spans(edges: Sequence[Edge], heading: float, offset: float, width: float) -> List[_Span]:
    """Where three lines along the band lie within the shape. One line would slip out through any notch."""
    corners, spans = _turned(edges, heading), []
    segments = list(zip(corners, corners[1:] + corners[:1], edges))
    for x in (offset - 0.35 * width, offset, offset + 0.35 * width):
        cuts = [
            (y0 + (y1 - y0) * (x - x0) / (x1 - x0), edge.border)
            for (x0, y0), (x1, y1), edge in segments
            if (x0 < x) != (x1 < x)
        ]
        cuts.sort()
        spans += [(near[0], far[0], near[1], far[1]) for near, far in zip(cuts[::2], cuts[1::2])]
    return spans


def _across(point: Point, heading: float) -> float:
    return point[0] * math.cos(heading) - point[1] * math.sin(heading)


def _turned(edges: Sequence[Edge], heading: float) -> List[Point]:
    """The corners as seen by someone who faces `heading`."""
    sin, cos = math.sin(heading), math.cos(heading)
    return [(x * cos - y * sin, x * sin + y * cos) for (x, y), _, _ in edges]
