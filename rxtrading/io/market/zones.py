"""The zone that a table's times show: that of its timestamps, or one with the written offsets."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple
from zoneinfo import available_timezones

import numpy as np
import pyarrow as pa

from rxtrading.core.clock import clock_of
from rxtrading.core.time import EPOCH, HOUR, SECOND, format_offset, parse_offset, parse_zone
from rxtrading.core.timetable import Times
from rxtrading.io.market.plan import Plan
from rxtrading.io.market.widths import is_of_days
from rxtrading.io.tables.arrays import Mask
from rxtrading.io.tables.cells import Ambiguous
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.time_columns import NO_OFFSET, written_offsets

# Of the zones that fit the first rows, a market's is the likeliest to fit the rest as well.
_MARKETS = (
    *("America/New_York", "America/Chicago", "America/Los_Angeles", "America/Denver"),
    *("Europe/London", "Europe/Berlin", "Europe/Moscow", "Europe/Athens", "America/Sao_Paulo"),
    *("Asia/Tokyo", "Asia/Shanghai", "Asia/Kolkata", "Australia/Sydney", "Pacific/Auckland"),
)


class Offsets(NamedTuple):
    """Some instants, and the offset from UTC that each is given with."""

    times: Times
    offsets: Times

    def fit(self, zone: str | None) -> bool:
        return not len(self.times) or bool((_offsets_in(zone, self.times) == self.offsets).all())


class OwnZone:
    """Finds one table's zone, and blames the rows that are on another clock than the stream."""

    def __init__(self, plan: Plan) -> None:
        self.seen: list[Offsets] = []
        """Those of the rows so far, during a survey."""
        self._plan = plan
        self._zone = plan.timezone
        # Dates are the same on any clock, and times with no zone are on none.
        has_no_clock = plan.zones or plan.read_in == "" or is_of_days(plan.width)
        self._is_checked = not (plan.given_zone or has_no_clock or plan.challenge)

    def of(self, rows: Rows, stamps: Times) -> str | None:
        """The zone of these rows, whose times are `stamps`. Plain UTC in a file is none."""
        plan, column = self._plan, rows.columns["time"]
        named = getattr(column.type, "tz", None)
        if plan.frame is None and named == "UTC":
            named = "+00:00"
        is_own = named is not None and (plan.frame is not None or named[0] not in "+-")
        if is_own and named == plan.timezone and plan.surveyed:
            return str(named)
        if plan.given_zone and plan.kind != "bars":
            return None
        offsets = _offsets_in(named, stamps) if named else written_offsets(column)
        if offsets is None:
            return None
        known = offsets != NO_OFFSET  # which some cells may lack
        if rows.faults:
            known &= rows.sound()
        found = Offsets(stamps, offsets) if known.all() else Offsets(stamps[known], offsets[known])
        if not plan.surveyed:
            self.seen.append(found)
        elif self._is_checked:
            self._check(rows, known, found)
        if is_own:
            return str(named)
        if not plan.surveyed or (plan.kind == "bars" and not found.fit(self._zone)):
            self._zone = next(iter(zones_with([found])), None)
        return self._zone

    def _check(self, rows: Rows, known: Mask, found: Offsets) -> None:
        zone = self._plan.timezone
        if found.fit(zone):
            return
        other = _offsets_in(zone, found.times) != found.offsets
        problem = (
            f"the time has the offset {format_offset(found.offsets[other][0])}, but the stream's "
            f"days are those of {zone or 'UTC'}: name its zone with timezone="
        )
        rows.faults.setdefault(int(rows.lines[known][other][0]), Ambiguous(problem))


def zones_of(column: pa.Array, stamps: Times) -> tuple[str, ...]:
    """The zone of a whole column whose times are `stamps`, or its several offsets as zones."""
    if named := getattr(column.type, "tz", None):
        return (named,)
    if (offsets := written_offsets(column)) is None:
        return ()
    return zones_with([Offsets(stamps[offsets != NO_OFFSET], offsets[offsets != NO_OFFSET])])


def zones_with(seen: Sequence[Offsets]) -> tuple[str, ...]:
    """One zone that has all these offsets, or else the offsets as zones. UTC alone gives none."""
    found = Offsets(*map(np.concatenate, zip(*seen, strict=True)))
    if not found.offsets.any():
        return ()
    distinct = tuple(map(format_offset, np.unique(found.offsets)))
    # A zone's whole clock takes long to work out, so a few of the times are tried first.
    changes = np.flatnonzero(np.diff(found.offsets))[:32]
    some = np.unique([0, len(found.times) - 1, *changes, *(changes + 1)])
    samples = [
        (EPOCH + timedelta(0, time // SECOND), timedelta(0, offset // SECOND))
        for time, offset in zip(*(it[some].tolist() for it in found), strict=True)
    ]
    for name in _candidates(distinct, int(np.ptp(found.offsets)) <= 2 * HOUR):
        zone = parse_zone(name)
        if all(at.astimezone(zone).utcoffset() == it for at, it in samples) and found.fit(name):
            return (name,)
    return distinct


def _candidates(offsets: Sequence[str], are_near: bool) -> Iterator[str]:
    yield from _MARKETS
    if len(offsets) > 1 and are_near:
        yield from sorted(name for name in available_timezones() if "/" in name)


def _offsets_in(zone: str | None, times: Times) -> Times:
    if zone is None or zone[0] in "+-":
        return np.broadcast_to(parse_offset(zone or "Z"), len(times))
    clock = clock_of(zone)
    first, last = clock.changes.searchsorted([times.min(), times.max()], side="right")
    if first == last:
        return np.broadcast_to(clock.offsets[first - 1], len(times))
    return clock.offsets_at(times)
