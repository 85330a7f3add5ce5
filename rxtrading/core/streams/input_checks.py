"""Input that would give a wrong answer with no message, whichever source it is from."""

from collections.abc import Callable, Collection
from functools import lru_cache, partial
from itertools import islice
from numbers import Real
from typing import Any

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import InputError
from rxtrading.core.records import Row
from rxtrading.core.time import mistaken_unit

_SECONDS_TO_1990, _MICROS_TO_2100 = 631_152_000, 4_102_444_800 * 10**6
_NANOSECONDS_IN = {"seconds": "10**9", "milliseconds": "10**6", "microseconds": "1000"}


class UnitCheck:
    """Refuses a source whose first events count their times in another unit than ours.

    A time may be round by chance, so several are looked at. Later ones may have counted up from 0.
    """

    def __init__(self) -> None:
        self.left = 8

    def __call__(self, burst: Burst) -> None:
        for time in islice(_values(burst, "time"), self.left):
            self.left -= 1
            if not isinstance(time, Real) or not _SECONDS_TO_1990 <= float(time) < _MICROS_TO_2100:
                self.left = 0
                return
            if unit := mistaken_unit(int(float(time))):
                raise InputError(
                    f"the time {time} looks like {unit} since 1970, and times are in nanoseconds: "
                    f"multiply it by {_NANOSECONDS_IN[unit]}"
                )


def check_lacking(
    reader: object, reads: Collection[str], lacking: dict[str, str], burst: Burst
) -> None:
    """Refuse to read a column which the input lacks."""
    for name, reason in lacking.items():
        # A stock `map` may supply it.
        if name in reads and all(it is None or it != it for it in _values(burst, name)):
            _refuse(reader, name, reason)


def guard_for(burst: Burst, lacking: dict[str, str], reader: str) -> Callable[[Any], Any] | None:
    """Return a function that copies an event, so that reading a column the input lacks raises."""
    missing = tuple(
        (name, reason)
        for name, reason in lacking.items()
        if all(it is None for it in _values(burst, name))
    )
    return partial(_guarded, reader, missing) if missing else None


def _refuse(reader: object, name: str, reason: str, _event: Any = None) -> None:
    raise InputError(f"{reader} reads {name}, but {reason}")


def _guarded(reader: str, missing: tuple[tuple[str, str], ...], event: Any) -> Any:
    kind: Any = type(event)
    fields = getattr(event, "_fields", ())
    if not (own := tuple(each for each in missing if each[0] in fields)):
        return event
    guarded = _guarded_type(kind, reader, own)
    return guarded(event) if kind is Row else guarded._make(event)


@lru_cache(maxsize=16)
def _guarded_type(kind: Any, reader: str, missing: tuple[tuple[str, str], ...]) -> Any:
    members: dict[str, Any] = {
        name: property(partial(_refuse, reader, name, reason)) for name, reason in missing
    }
    if kind is Row:
        members["__getitem__"] = lambda row, key: (
            getattr(row, key) if key in members else vars(row)[key]
        )
    return type(kind.__name__, (kind,), members)


def _values(burst: Burst, name: str) -> Any:
    if isinstance(burst, Columns):
        return burst.arrays.get(name, [None])
    return (getattr(event, name, None) for event in burst)
