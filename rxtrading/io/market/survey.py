"""A look at the first rows, for what options leave open: kind, bar width, zone and field types."""

from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError
from rxtrading.core.health import Health
from rxtrading.core.schema import Field
from rxtrading.core.symbols import Codes
from rxtrading.core.time import HOUR
from rxtrading.core.timetable import Times, Width
from rxtrading.io.market import debs
from rxtrading.io.market.converter import Converter
from rxtrading.io.market.fields import Kind
from rxtrading.io.market.kept import kept_type
from rxtrading.io.market.options import Options, check_options
from rxtrading.io.market.order import gaps_between
from rxtrading.io.market.plan import Plan
from rxtrading.io.market.widths import (
    Stamping,
    are_dates,
    bar_width,
    is_of_days,
    least_gap,
    seem_last_days,
    tell_width,
    usual_weekday,
)
from rxtrading.io.market.zones import Offsets, zones_with
from rxtrading.io.tables.header import VERBATIM
from rxtrading.io.tables.input_file import Pipe

_ENOUGH_GAPS, _FEW_FILES, _MOST_FILES, _MOST_ROWS = 1000, 3, 50, 200_000


def plan_reading(arguments: Iterable[Any], kind: Kind | None, options: Options) -> Plan:
    """The plan for some paths or a frame. With no `kind`, that of the first file is waited for.

    Otherwise what cannot be looked at yet, or has a fault, is left until it is read.
    """
    plan = Plan.given(arguments, kind, options)
    if kind is None or plan.frame is not None:
        return surveyed(plan)
    if not plan.unsavable:
        with suppress(InputError):
            plan = surveyed(plan, wait=False)
    return plan


def survey(plan: Plan, *, wait: bool = True) -> Generator[tuple[()], None, Plan]:
    """The plan, completed. Yields while a pipe or a followed file is quiet."""
    seen = _Seen(plan)
    for count, path in enumerate(plan.paths[:_MOST_FILES], 1):
        follow = wait and "follow" in plan.options and count == len(plan.paths)
        try:
            yield from seen.look_at(path, follow)
        except InputError:
            if count == 1:
                raise
        wants_more = seen.wants_width() and (count < _FEW_FILES or not seen.gaps().size)
        if seen.has_rows and not (wants_more or seen.wants_offsets()):
            break
    plan = seen.plan()
    is_open = "follow" in plan.options and (not seen.has_rows or seen.wants_width())
    return replace(plan, surveyed=wait or not (is_open and plan.width is None))


def surveyed(plan: Plan, *, wait: bool = True) -> Plan:
    steps = survey(plan, wait=wait)
    while True:
        try:
            next(steps)
        except StopIteration as end:
            completed: Plan = end.value
            return completed


class _Seen:
    def __init__(self, plan: Plan) -> None:
        self.has_rows = False
        self._plan = plan
        self._bars: list[Columns] = []
        self._offsets: list[Offsets] = []
        self._named: dict[str, None] = {}
        options = {**plan.options, "skip_bad_rows": True}
        bare = replace(plan, options=options, width=None, kept=(), surveyed=False)
        self._converter = Converter(bare, Health(), quiet=True)

    def look_at(self, path: str, follow: bool) -> Generator[tuple[()], None, None]:
        converter, begun, count = self._converter, False, 0
        table = self._plan.table(path, converter.match, follow=follow)
        if isinstance(path, Pipe):
            path.looking = True
        try:
            with closing(table.read()) as blocks:
                for rows, *_ in blocks:
                    if not begun and hasattr(table, "header"):
                        begun = self._begin(path, table)
                    if len(rows.lines):
                        self._take(rows, table.decimal)
                        self._note_zone()
                    count += len(rows.lines)
                    is_live = follow or isinstance(path, Pipe)
                    if begun and self._is_enough(count, is_live):
                        return
                    yield ()
            if not begun:
                self._begin(path, table)
        finally:
            if isinstance(path, Pipe):
                path.looking = False

    def wants_offsets(self) -> bool:
        """The clocks may change further on, and a later file may be on another."""
        if self._plan.given_zone or self._plan.unsavable:
            return False
        is_few = sum(len(each.times) for each in self._offsets) < _MOST_ROWS
        return is_few and any(each.offsets.any() for each in self._offsets)

    def wants_width(self) -> bool:
        return self._plan.kind == "bars" and self._plan.width is None

    def gaps(self) -> Times:
        if not self._bars:
            return np.empty(0, np.int64)
        gaps = gaps_between(self._codes(), self._all("start"))
        return gaps.compress(gaps != 0)

    def plan(self) -> Plan:
        plan, values = self._plan, getattr(self._converter, "values", None)
        if values is None:
            return plan
        zone = values.zone_of_days(self._all("start")) if self._bars else None
        dates = bool(self._bars) and bool(are_dates(self._all("start"), zone).all())
        if self.wants_width() and self._bars:
            width = tell_width(self._codes(), self._all("start"), dates)
            if values.has_own_ends:
                width = _own_width(width, self._all("end") - self._all("start"))
            plan = replace(plan, width=width)
        if self._bars and not values.has_own_ends:
            plan = replace(plan, stamping=self._stamping(plan.width, values.label, zone))
        read_in = (zone if dates else values.zone) or (
            "" if values.inferred.has_local_times else None
        )
        plan = replace(plan, read_in=read_in, has_own_ends=values.has_own_ends)
        if given := plan.given_zone or values.zone:
            return replace(plan, timezone=given)
        zones = self._zones()
        return replace(plan, timezone=zones[0]) if len(zones) == 1 else replace(plan, zones=zones)

    def _stamping(self, width: Width | None, label: str, zone: str | None) -> Stamping:
        if not isinstance(width, str):
            gaps = np.abs(self.gaps())
            return Stamping(has_short_bars=bool((gaps < least_gap(width)).any()), label=label)
        stamps = self._all("start")
        label = "end" if seem_last_days(stamps, width, zone) else label
        return Stamping(weekday=usual_weekday(stamps, zone), label=label)

    def _zones(self) -> tuple[str, ...]:
        """One that the tables name, if all their times are on its clock."""
        for name in self._named:
            if all(each.fit(name) for each in self._offsets):
                return (name,)
        return zones_with(self._offsets) if self._offsets else ()

    def _begin(self, path: str, table: Any) -> bool:
        self._converter.begin(path, table)
        kind, layout, _ = self._converter.found
        if self._plan.kind is None:
            check_options(self._plan.options, kind)
            self._plan = replace(self._plan, kind=kind)
        if inferred := self._converter.match.inferred(table.header):
            self._plan = replace(self._plan, inferred=tuple(inferred))
        if layout is debs.LAYOUT:
            self._plan = replace(self._plan, challenge=self._plan.options.get("challenge", True))
        if self._plan.width is None and layout.width and not self._bars:
            self._plan = replace(self._plan, width=bar_width(layout.width))
        return True

    def _take(self, rows: Any, decimal: str | None) -> None:
        if not self.has_rows:
            names = [field.name for field in self._plan.kept]
            kept = [Field(it, kept_type(rows.columns[VERBATIM + it], decimal)) for it in names]
            self._plan = replace(self._plan, kept=tuple(kept))
        self.has_rows = True
        try:
            for events, *_ in self._converter.convert(rows):
                if self._plan.kind == "bars" and len(events):
                    self._bars.append(events)
        except InputError:  # if the run can start, it fails at that row, after those above it
            if self.wants_width() and not len(self.gaps()):
                raise

    def _note_zone(self) -> None:
        values = self._converter.values
        self._offsets += values.own_zone.seen
        values.own_zone.seen = []
        if values.inferred.timezone:
            self._named[values.inferred.timezone] = None

    def _is_enough(self, rows: int, is_live: bool) -> bool:
        if self.wants_offsets() and self._plan.frame is None and not is_live:
            return False
        if self.wants_width() and not (self._bars and self._converter.values.has_own_ends):
            return len(self.gaps()) >= (1 if is_live else _ENOUGH_GAPS) or rows >= _MOST_ROWS
        return self.has_rows or (is_live and not self._plan.kept)

    def _codes(self) -> Codes:
        return np.concatenate([bars.codes for bars in self._bars])

    def _all(self, field: str) -> Times:
        return np.concatenate([bars.arrays[field] for bars in self._bars])


def _own_width(told: Width | None, lengths: Times) -> Width | None:
    """Bars that state their ends may be cut short by a session, or have no one length at all."""
    if isinstance(told, str) and lengths.max() > 25 * HOUR:
        return told
    if isinstance(told, int) and is_of_days(told) and 2 * HOUR < lengths.max() <= told + HOUR:
        return told
    longest = int(lengths.max())
    return longest if longest and 2 * np.count_nonzero(lengths == longest) > len(lengths) else None
