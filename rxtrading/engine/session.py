"""`session`, whose expressions tell the time within the trading day."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.errors import ParameterError
from rxtrading.core.hours import zone_of
from rxtrading.core.schema import Schema
from rxtrading.core.text import describe_call
from rxtrading.core.time import DAY, HOUR, MINUTE, is_local, parse_zone, written_offset
from rxtrading.core.timetable import CLOSE, END, OPEN, START, Times, Timetable, timetable
from rxtrading.core.trading_days import are_daily, dated_starts, length_in_days
from rxtrading.core.zones import beyond_calendar
from rxtrading.engine.column_function import ColumnFunction
from rxtrading.engine.columnar import Cells, Column, as_list
from rxtrading.engine.compiler.shapes import FLOATS, INT, Type
from rxtrading.engine.expression import Indicator
from rxtrading.engine.graph import Node
from rxtrading.engine.periods import nanoseconds

Part = Literal["minutes_since_open", "minutes_to_close"]
_EDGES = {"minutes_since_open": START, "minutes_to_close": END}  # the rows of a timetable
_FEW_ROWS = 16  # fewer are quicker one by one


class Session:
    """The trading day's clock, at a bar's end or a tick's time. Outside the hours it is `None`.

    `session` goes by the stream's hours. Where there are none, as on a frame, call it with them.

    Minutes have fractions. A bar that ends at or past the close has 0 left, a daily bar is its
    date's whole session, and a tick at the close is outside the hours. In a frame with no column
    `end`, the times are the bars' starts, and the width is found as `read_bars` finds it.

    >>> from rxtrading import Tick, parse_time
    >>> tick = Tick("A", parse_time("2026-03-02T15:45:30"), 10.0)
    >>> session("09:30-16:00").minutes_to_close.over([tick])
    [14.5]
    """

    def __init__(self, hours: str | None = None, timezone: str | None = None) -> None:
        self._hours, self._timezone = hours, timezone

    def __call__(self, hours: str, *, timezone: str | None = None) -> "Session":
        """Return the session of these hours: an exchange's code, or times such as `09:30-16:00`.

        Clock times are those of `timezone`, or else of the stream's or the frame's zone.
        """
        zone_of(hours or "")
        parse_zone(timezone)
        return Session(hours, timezone)

    @property
    def minutes_since_open(self) -> Indicator:
        """The minutes since the day's open. A lunch break counts."""
        return self._indicator("minutes_since_open")

    @property
    def minutes_to_close(self) -> Indicator:
        """The minutes until the day's close, which is early on a half day. A lunch break counts."""
        return self._indicator("minutes_to_close")

    def _indicator(self, part: Part) -> Indicator:
        function = SessionMinutes(part, self._hours, self._timezone)
        return Indicator(Node(part, function, (Node("start"), Node("end"))), (), f"{self}.{part}")

    def __repr__(self) -> str:
        call = describe_call("session", self._hours, timezone=self._timezone)
        return call if self._hours else "session"


session = Session()


@dataclass(frozen=True)
class SessionMinutes(ColumnFunction):
    """The function from a bar's start and end to one `part` of the session's clock."""

    part: Part
    hours: str | None
    timezone: str | None
    given: Schema = field(default_factory=Schema)
    _latest: list[Sequence[int]] = field(
        default_factory=lambda: [(0, 0, 0, 0)], init=False, compare=False, repr=False
    )
    """The latest span's open and close, the edge of its day to count from, and the next open."""

    reads_times = needs_ends = True

    def within(self, schema: Schema) -> "SessionMinutes":
        bound = replace(self, given=schema)
        if schema != Schema():  # else there is no stream, or it has yet to announce its hours
            bound._timetable()
        are_short = schema.width is not None and not are_daily(0, 0, schema.width)
        if schema.read_in == "" and (are_short or schema.events in ("ticks", "quotes")):
            bound._check_local_times()
        return bound

    def __call__(self, start: Any, end: Any) -> float | None:
        if type(start) is not int or type(end) is not int:
            start, end = self._instants(start, end)
        opens, closes, edge, until = self._latest[0]
        is_plain = 0 < end - start < DAY - HOUR or (end == start and self.given.events != "bars")
        if is_plain and opens <= start and end < until:
            return float(abs(min(end, closes) - edge) / MINUTE) if start < closes else None
        (minutes,) = self._of_all(np.array([start]), np.array([end])).tolist()
        table = self._timetable()
        if is_plain and (span := table.spans[OPEN].searchsorted(end, "right")):
            until = min(table.spans.item(OPEN, span), table.known[1])
            rows = [OPEN, CLOSE, _EDGES[self.part]]
            self._latest[0] = *table.spans[rows, span - 1].tolist(), until
        return minutes if minutes == minutes else None

    def of_columns(self, *columns: Column) -> Column:
        times = [each.array for each in columns if isinstance(each, Cells) and each.type == INT]
        if len(times) == 2 and len(times[0]) >= _FEW_ROWS:
            return self._of_all(*times)
        rows = zip(*map(as_list, columns), strict=True)
        return np.array([None if None in row else self(*row) for row in rows], np.float64)

    def output_type(self, inputs: Sequence[Type]) -> Type:
        return FLOATS

    def _of_all(self, starts: Times, ends: Times) -> NDArray[np.float64]:
        table, given = self._timetable(), self.given
        daily = not given.hours and are_daily(starts, ends, given.width)
        if given.read_in == "" and not np.all(daily):
            self._check_local_times()
        for time in int(starts.min()), int(starts.max()):
            if not table.known[0] <= time < table.known[1]:
                raise beyond_calendar(time, table)
        is_open: Any = True
        if np.any(daily):  # such a bar is its date's session, whatever midnight it is stamped at
            dates = dated_starts(starts, ends, given) // DAY
            opens, closes = table.sessions_on(dates, dates + length_in_days(starts, ends))
            starts, ends = np.where(daily, opens, starts), np.where(daily, closes, ends)
            is_open = starts <= ends
        # A bar holds its start and not its end, so its last instant decides its span.
        last = ends - (starts < ends)
        first, after = table.spans[OPEN].searchsorted([last.min(), last.max()], "right")
        spans = first - 1 + table.spans[OPEN, first:after].searchsorted(last, "right")
        closes, edges = (table.spans[row].take(spans) for row in (CLOSE, _EDGES[self.part]))
        is_open &= (spans >= 0) & ((starts < closes) | (given.events == "bars" and ends == closes))
        minutes = np.abs(np.minimum(ends, closes, out=closes) - edges) / MINUTE
        minutes[~is_open] = np.nan
        return minutes  # type: ignore[no-any-return]

    def _timetable(self) -> Timetable:
        if not (hours := self.hours or self.given.hours):
            raise ParameterError(
                f'session.{self.part} needs trading hours: write session("XNYS").{self.part}, '
                'with an exchange\'s code or times such as "09:30-16:00", or in a pipeline give '
                "bars those hours="
            )
        return timetable(DAY, self._zone or self.given.zone_for_days("session"), hours)

    @property
    def _zone(self) -> str | None:
        return zone_of(self.hours) or self.timezone or self.given.timezone

    def _check_local_times(self) -> None:
        if self.hours and self._zone not in (None, "UTC"):
            raise ParameterError(
                f"these times were written with no zone, and the hours {self.hours} are on the "
                f"clock of {self._zone}: give them the zone that they are in, as with a reader's "
                f'timezone="{self._zone}", or pandas\' tz_localize("{self._zone}")'
            )

    def _instants(self, start: Any, end: Any) -> tuple[int, int]:
        """Read datetimes or text. Hours with no zone go by the clock that these are written on."""
        first, last = nanoseconds(start), nanoseconds(end)
        if self._zone is None:
            return first + written_offset(start), last + written_offset(end)
        if is_local(end) and not are_daily(first, last, None):
            self._check_local_times()
        return first, last
