"""Input that would give a wrong answer with no message, whichever source it is from."""

from numbers import Integral
from typing import Any

from rxtrading.model.columns import Burst, Columns
from rxtrading.model.time import format_time, mistaken_unit
from rxtrading.streams.part import Part
from rxtrading.streams.scope import Scope, log
from rxtrading.system.errors import InputError


def check_first(scope: Scope, burst: Burst) -> None:
    """Warn if the run's first event seems to count its time in another unit than ours."""
    if not len(burst):
        return
    each: Scope | None = scope
    while each is not None:
        each.has_input, each = True, each.parent
    time = next(iter(_values(burst, "time")))
    if isinstance(time, Integral) and (unit := mistaken_unit(int(time))):
        log.warning(
            "the first event's time, %s, is %s, since times are in nanoseconds: "
            "if it is in %s, convert it",
            time,
            format_time(int(time)),
            unit,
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
