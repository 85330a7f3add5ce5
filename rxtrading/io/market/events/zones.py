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
from rxtrading.io.market.events.bar_times import is_whole_days
from rxtrading.io.market.spec import ReadSpec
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
        """Return whether the zone has these offsets at these instants."""
        return not len(self.times) or bool((_offsets_in(zone, self.times) == self.offsets).all())


class ZoneTracker:
    """Finds one table's zone, and marks as faulty the rows on another clock than the stream."""

    def __init__(self, spec: ReadSpec) -> None:
        self.seen: list[Offsets] = []
        """The offsets of the rows so far, while the spec is being inferred."""
        self._spec = spec
        self._zone = spec.timezone
        # Dates are the same on any clock, and times with no zone are on none.
        has_no_clock = spec.zones or spec.read_in == "" or is_whole_days(spec.width)
        self._is_checked = not (spec.given_zone or has_no_clock or spec.challenge)

    def zone_of(self, rows: Rows, stamps: Times) -> str | None:
        """Return the zone of these rows, whose times are `stamps`. UTC in a file counts as none."""
        spec, column = self._spec, rows.columns["time"]
        named = getattr(column.type, "tz", None)
        if spec.frame is None and named == "UTC":
            named = "+00:00"
        is_own = named is not None and (spec.frame is not None or named[0] not in "+-")
        if is_own and named == spec.timezone and spec.is_complete:
            return str(named)
        if spec.given_zone and spec.kind != "bars":
            return None
        offsets = _offsets_in(named, stamps) if named else written_offsets(column)
        if offsets is None:
            return None
        known = offsets != NO_OFFSET  # which some cells may lack
        if rows.faults:
            known &= rows.valid()
        found = Offsets(stamps, offsets) if known.all() else Offsets(stamps[known], offsets[known])
        if not spec.is_complete:
            self.seen.append(found)
        elif self._is_checked:
            self._check(rows, known, found)
        if is_own:
            return str(named)
        if not spec.is_complete or (spec.kind == "bars" and not found.fit(self._zone)):
            self._zone = next(iter(zones_with([found])), None)
        return self._zone

    def _check(self, rows: Rows, known: Mask, found: Offsets) -> None:
        zone = self._spec.timezone
        if found.fit(zone):
            return
        other = _offsets_in(zone, found.times) != found.offsets
        problem = (
            f"the time has the offset {format_offset(found.offsets[other][0])}, but the stream's "
            f"days are those of {zone or 'UTC'}: name its zone with timezone="
        )
        rows.faults.setdefault(int(rows.lines[known][other][0]), Ambiguous(problem))


def zones_of(column: pa.Array, stamps: Times) -> tuple[str, ...]:
    """Return the zone of a column whose times are `stamps`, or its several offsets as zones."""
    if named := getattr(column.type, "tz", None):
        return (named,)
    if (offsets := written_offsets(column)) is None:
        return ()
    return zones_with([Offsets(stamps[offsets != NO_OFFSET], offsets[offsets != NO_OFFSET])])


def zones_with(seen: Sequence[Offsets]) -> tuple[str, ...]:
    """Return a zone that has all these offsets, or else the offsets as zones. UTC gives none."""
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
