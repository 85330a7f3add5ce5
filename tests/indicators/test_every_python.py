"""A built-in's values are the same on every Python, though `sum` rounds otherwise from 3.12 on."""

import builtins
import math
from functools import reduce
from operator import add

from tests.engine import tiers
from tests.indicators.samples import BUILT_IN, CANDLES, make, wandering_bars


def in_order(values, start=0):
    return reduce(add, values, start)


def compensated(values, start=0):
    values = [start, *values]
    return math.fsum(values) if float in map(type, values) else reduce(add, values)


def test_no_built_in_depends_on_how_sum_rounds(monkeypatch):
    # Prices of many sizes, since the distances between close ones add up exactly.
    bars = [
        bar._replace(close=bar.close * 3 ** (at % 7)) for at, bar in enumerate(wandering_bars(120))
    ]
    found = []
    for adding in (in_order, compensated):
        with monkeypatch.context() as patch, tiers.forced("python"):
            patch.setattr(builtins, "sum", adding)
            made = [make(name) for name in BUILT_IN if name not in CANDLES]
            made += [make("alma", timeperiod=period) for period in range(10, 30)]
            found.append({repr(each): repr(each.over(bars)) for each in made})
    assert [name for name in found[0] if found[0][name] != found[1][name]] == []
