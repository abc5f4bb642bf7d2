"""Fitting the rates of a `[cost]` table. An estimate is linear in them, so each rate is one column."""

import re

import numpy as np
from scipy.optimize import least_squares

from edgekit.graph.cost import estimate
from edgekit.target import profile_paths
from edgekit.target.cost import Cost


def column(target, rates, model, integer=()):
    """What each rate (a dotted path in the table) adds to the estimate, at 1 with the others at 0."""

    def total(unit):
        table = target.cost.model_dump()
        for rate in rates:
            *tables, key = rate.split(".")
            inner = table
            for name in tables:
                inner = inner[name]
            inner[key] = 1.0 if rate == unit else 1e-12
        changed = target.model_copy(update={"cost": Cost.model_validate(table)})
        return estimate(model, changed, "int8", integer).total_ms

    return np.array([total(rate) for rate in rates]) - total(None)


def fit(columns, measured, start, pull):
    """Positive rates with the least squared log error. `pull` holds them near `start` where data are few."""
    columns, start = np.array(columns), np.log(start)

    def misses(logs):
        return np.concatenate([np.log(columns @ np.exp(logs) / measured), pull * (logs - start)])

    return np.exp(least_squares(misses, start).x)


def write_rates(profile, rates):
    """Put new numbers in the profile's file, where each of these rates has a line already."""
    path = profile_paths()[profile]
    text = path.read_text()
    for rate, value in rates.items():
        table, _, key = f"cost.{rate}".rpartition(".")
        line = rf"(^\[{re.escape(table)}\]\n(?:(?!\[).*\n)*?{key} = )[\d.e+-]+"
        text, count = re.subn(line, rf"\g<1>{value:.3g}", text, flags=re.M)
        assert count == 1, f"{path} has no line for {rate}"
    path.write_text(text)
