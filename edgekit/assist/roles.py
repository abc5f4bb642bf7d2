"""What a model's classes mean to an aid. A class has at most one role; one with none is an obstacle."""

import re
from typing import Any, Dict, List, Mapping, Optional, Sequence

from edgekit.assist.settings import nearest
from edgekit.runtime.errors import InputError

# The class names that take each role unless [roles] says otherwise.
ROLES = {
    "walkable": "walkable, traversable, drivable, free space, floor, flooring, ground, earth, sidewalk, "
    "pavement, footpath, footway, path, pedestrian area, curb cut, grass, terrain, rug, carpet",
    "road": "road, street, route, lane, lane marking, bike lane, parking",
    "paving": "paving, tactile, tactile paving, tactile path, blind road, blind path, blind sidewalk, "
    "braille block, braille blocks",
    "crossing": "crossing, zebra crossing, crosswalk, pedestrian crossing",
    "stairs": "stairs, stair, stairway, staircase, step, steps, escalator, upstairs, downstairs",
    "water": "water, puddle, sea, river, lake, pond, pool, swimming pool",
    "person": "person, people, pedestrian, man, woman, child, rider, cyclist, bicyclist, motorcyclist",
    "vehicle": "vehicle, car, truck, bus, van, train, tram, motorcycle, motorbike, minibike, bicycle, bike, "
    "scooter, caravan, trailer",
    "upright": "building, wall, fence, pole, sign, signsymbol, sign symbol, traffic sign, traffic light, "
    "door, house, tree, vegetation, plant, bush, hedge",
    "ignore": "sky, ceiling, tie, handbag, cell phone, remote, mouse, keyboard, book, clock, cup, "
    "wine glass, fork, knife, spoon, scissors, toothbrush, unlabelled, unlabeled, void",
}
GROUND = ("walkable", "road", "paving", "crossing")


class Roles:
    """`chosen` gives, for any role, its classes by name or id. Other roles go by the classes' names."""

    def __init__(
        self, classes: Sequence[str], chosen: Optional[Mapping[str, Any]] = None, count: int = 0
    ) -> None:
        self.classes = list(classes)
        self._count = max(count or 0, len(self.classes))
        chosen = {role.lower(): _listed(members) for role, members in (chosen or {}).items()}
        self._roles: Dict[int, str] = {}
        for role, members in chosen.items():
            if role not in ROLES:
                raise InputError(f"There is no role named {role!r}. {nearest(role, ROLES)}")
            for index in (index for member in members for index in self._find(role, member)):
                if self._roles.setdefault(index, role) != role:
                    raise InputError(
                        f"The class {self.name(index)!r} is both {self._roles[index]} and {role}. Keep one."
                    )
        usual = {name: role for role in ROLES if role not in chosen for name in ROLES[role].split(", ")}
        for index, name in enumerate(self.classes):
            role_by_name = next((usual[word] for word in _spellings(name) if word in usual), None)
            if role_by_name:
                self._roles.setdefault(index, role_by_name)

    def name(self, index: int) -> str:
        return self.classes[index] if 0 <= index < len(self.classes) else f"class {index}"

    def role(self, index: int) -> Optional[str]:
        return self._roles.get(int(index))

    def ids(self, *roles: str) -> List[int]:
        """The classes that have any of the roles."""
        return sorted(index for index, role in self._roles.items() if role in roles)

    def require(self, *roles: str) -> None:
        """Refuse a model that has a class for none of the roles."""
        if not self.ids(*roles):
            names = ", ".join(self.classes[:12]) + ", ..." * (len(self.classes) > 12) or "unnamed"
            raise InputError(
                f"No class of the model has the role {' or '.join(roles)} (its classes are {names}). Set "
                f"[roles] {roles[0]} in edgekit.toml and compile again, or pass --role {roles[0]}=CLASS."
            )

    def _find(self, role: str, member: Any) -> List[int]:
        spelt = _spellings(str(member))
        named = [i for i, name in enumerate(self.classes) if spelt[0] in _spellings(name)]
        if named and not isinstance(member, int):
            return named
        if str(member).strip().isdigit() and (int(member) < self._count or not self._count):
            return [int(member)]
        known = nearest(str(member), self.classes) if self.classes else "Its classes have no names: give ids."
        raise InputError(f"The role {role} names the class {member!r}, which the model lacks. {known}")


def _listed(members: Any) -> List[Any]:
    if isinstance(members, str):
        return [member for member in members.split(",") if member.strip()]
    return [members] if isinstance(members, int) else list(members)


def _spellings(name: str) -> List[str]:
    """The name and each of its synonyms, as in ADE20K's "sidewalk, pavement", in plain lower case."""
    return [re.sub(r"[\s_-]+", " ", part).strip().lower() for part in [name, *re.split("[,;/]", name)]]
