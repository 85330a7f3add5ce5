"""Input that would give a wrong answer with no message, whichever source it is from."""

from math import isfinite
from numbers import Real
from typing import Any

from rxtrading.model.columns import Burst, Columns
from rxtrading.model.time import mistaken_unit
from rxtrading.streams.part import Part
from rxtrading.streams.scope import Scope
from rxtrading.system.errors import InputError

_NANOSECONDS_IN = {"seconds": "10**9", "milliseconds": "10**6", "microseconds": "1000"}


def check_first(scope: Scope, burst: Burst) -> None:
    """Check the run's first event. Later ones may have counted up from 0 to any number."""
    if not len(burst):
        return
    each: Scope | None = scope
    while each is not None:
        each.has_input, each = True, each.parent
    check_unit(burst)


def check_unit(burst: Burst) -> None:
    """Refuse a burst whose first event counts its time in another unit than ours."""
    time = next(iter(_values(burst, "time")))
    if isinstance(time, Real) and isfinite(time) and (unit := mistaken_unit(int(time))):
        raise InputError(
            f"the time {time} looks like {unit} since 1970, and times are in nanoseconds: "
            f"multiply it by {_NANOSECONDS_IN[unit]}"
        )


def check_lacking(part: Part, burst: Burst) -> None:
    """Refuse to read a column which the input lacks."""
    for name, reason in part.scope.lacking.items():
        # A stock `map` may supply it.
        if name in part.reads and all(it is None or it != it for it in _values(burst, name)):
            raise InputError(f"{part.title or part.signature} reads {name}, but {reason}")


def _values(burst: Burst, name: str) -> Any:
    if isinstance(burst, Columns):
        return burst.arrays.get(name, [None])
    return (getattr(event, name, None) for event in burst)
