"""The order of bars: each starts after its symbol's last, and no two overlap."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.core.time import DAY, format_duration, format_time
from rxtrading.core.timetable import Times, format_width
from rxtrading.io.market.events.bar_times import least_gap, periods_of
from rxtrading.io.market.events.converter import Reporter
from rxtrading.io.market.events.grouping import previous
from rxtrading.io.market.order.check import NEVER, Checked, Locate, OrderCheck
from rxtrading.io.market.spec import ReadSpec
from rxtrading.io.tables.cells import Ambiguous, quoted

SAME_PERIOD = "last row in the same period"

_T = TypeVar("_T")
_MAX_ROWS_AHEAD = 1 << 16


class BarOrder(OrderCheck):
    """Finds a bar that starts too soon after its symbol's last, and trims short bars.

    A vendor may end a symbol's bars with a second row for the week or month that is still open.
    That row is dropped, and is an error only if another follows it.
    """

    blank = np.array([NEVER])

    def __init__(
        self, spec: ReadSpec, symbols: Symbols, reporter: Reporter, saved: Any = None
    ) -> None:
        super().__init__(spec, symbols, reporter, saved)
        self._ended: set[int] = set()
        """The symbols whose row was dropped as their last."""
        self._is_by_calendar = isinstance(spec.width, str) and not spec.has_own_ends
        self._least_gap = 1
        if isinstance(spec.width, int) and not spec.has_own_ends:
            if not ("width" in spec.options or spec.stamps.has_short_bars):
                self._least_gap = least_gap(spec.width)
            self.looks_ahead = spec.label == "start" and self._least_gap < spec.width

    def check(self, events: Columns, where: Locate, ahead: Sequence[Columns] = ()) -> Checked:
        self._add_new_symbols()
        if self._spec.width is None:  # bars of volume or ticks may start together
            return Checked(events)
        bars = _trim_ends(events, ahead) if self.looks_ahead else events
        codes, starts = bars.codes, bars.arrays["start"]
        periods, reached = self._periods(starts), self._periods(self._latest)
        if self._ended or not _all_rise(codes, periods, reached, self._least_gap):
            return self._check_each(bars, periods, reached.copy(), where)
        bars = self._trim_starts(bars)
        self._latest[codes] = starts
        return Checked(bars)

    def _check_each(self, bars: Columns, periods: Times, reached: Times, where: Locate) -> Checked:
        """Check the bars row by row. `reached` has the period of each symbol's last bar."""
        latest, keep = self._latest.copy(), np.zeros(len(bars), bool)
        stop, error, skipped, last_ends = None, None, [], {}
        rows = zip(
            bars.codes.tolist(), bars.arrays["start"], bars.arrays["end"], periods, strict=True
        )
        for row, (code, start, end, period) in enumerate(rows):
            if period >= reached[code] + self._least_gap and code not in self._ended:
                latest[code], reached[code], last_ends[code], keep[row] = start, period, end, True
                continue
            # Weeks that are stamped at their end start together, and only the ends tell.
            is_later = start > latest[code] or (
                self._is_by_calendar and (start, end) > (latest[code], last_ends.get(code, NEVER))
            )
            if period == reached[code] and is_later and code not in self._ended:
                self._ended.add(code)
                self._reporter.health.drops[SAME_PERIOD] += 1
            elif self._reporter.skips_bad_rows and not is_later:
                skipped.append(row)
            else:
                fault = self._fault(code, int(start), int(latest[code]))
                stop, error = row, self._reporter.error(where(row), fault)
                break
        if skipped:
            first = f"{where(skipped[0])}: the bar is not later than its symbol's last"
            self._reporter.skip(len(skipped), first)
        bars = self._trim_starts(bars.take(keep))
        self._latest = latest
        return Checked(bars, stop, error)

    def _periods(self, starts: Times) -> Times:
        """Return what must rise from bar to bar: the start, or else its week or month."""
        spec = self._spec
        if not self._is_by_calendar:
            return starts
        weekday = spec.stamps.weekday if spec.label == "start" else 0
        return periods_of(starts, str(spec.width), spec.read_in or None, weekday)

    def _trim_starts(self, bars: Columns) -> Columns:
        """Make each short bar that is stamped at its end start where its symbol's last ended."""
        width = self._spec.width
        if self._spec.label != "end" or self._spec.has_own_ends or not len(bars):
            return bars
        if not isinstance(width, int) or self._least_gap >= width or width % DAY == 0:
            return bars
        before = previous(bars.codes, bars.arrays["end"], self._latest + width)
        starts = np.maximum(bars.arrays["start"], before)
        return Columns(bars.record, bars.symbols, bars.codes, bars.arrays | {"start": starts})

    def _fault(self, code: int, start: int, before: int) -> InputError:
        zone, width = self._spec.timezone, format_width(self._spec.width or 1)
        bar = f"the bar of {quoted(self._symbols.names[code])} at {format_time(start, zone)}"
        if start < before:
            return InputError(
                f"{bar} comes after that at {format_time(before, zone)}: "
                "merge=True puts bars in time order"
            )
        if code in self._ended:
            return Ambiguous(
                f"{bar} follows two rows of one period, though a bar is taken to last {width}: "
                "delete the second of those rows, or say how long a bar is with width="
            )
        if start == before:
            return InputError(f"{bar} is there twice")
        return Ambiguous(
            f"{bar} starts {format_duration(start - before)} after the one before, but the first "
            f"stamps showed bars of {width}: say how long a bar is with width="
        )


def look_ahead(
    items: Iterable[_T], bars_of: Callable[[_T], Columns | None], *, is_live: bool = False
) -> Iterator[tuple[_T, list[Columns]]]:
    """Yield each item with the bars that follow it, as far as they may start before it ends.

    Where the input `is_live`, an item with no bars says that it is quiet, and nothing waits.
    """
    waiting: deque[tuple[_T, Columns | None]] = deque()

    def pop_oldest() -> tuple[_T, list[Columns]]:
        item, _ = waiting.popleft()
        return item, [bars for _, bars in waiting if bars]

    def is_oldest_ready() -> bool:
        oldest, newest = waiting[0][1], waiting[-1][1]
        if not oldest or not newest:
            return is_live or not oldest
        if newest.arrays["start"][-1] >= oldest.arrays["end"].max():
            return True
        return sum(len(bars or ()) for _, bars in waiting) - len(oldest) >= _MAX_ROWS_AHEAD

    try:
        for item in items:
            waiting.append((item, bars_of(item)))
            while waiting and is_oldest_ready():
                yield pop_oldest()
    except InputError:  # the rows above an unreadable one are passed on
        while waiting:
            yield pop_oldest()
        raise
    while waiting:
        yield pop_oldest()


def _trim_ends(bars: Columns, ahead: Sequence[Columns]) -> Columns:
    """End each bar no later than its symbol's next starts, in this batch or those `ahead`."""
    ends, parts = bars.arrays["end"], (bars, *ahead)
    own = bars.arrays["start"]
    within = ((it.arrays["start"] < ends[-1]) & (it.arrays["start"] != own[-1]) for it in ahead)
    is_apart = (own[1:] >= ends[:-1]) | (own[1:] == own[:-1])
    if is_apart.all() and not any(map(np.any, within)):  # the usual order needs no sort
        return bars
    starts = np.concatenate([part.arrays["start"] for part in parts])
    codes = np.concatenate([part.codes for part in parts])
    never = np.full(len(bars.symbols), NEVER)
    next_starts = previous(codes[::-1], starts[::-1], never)[::-1][: len(bars)]
    ends = np.where(next_starts > own, np.minimum(ends, next_starts), ends)
    return Columns(bars.record, bars.symbols, bars.codes, bars.arrays | {"end": ends, "time": ends})


def _all_rise(codes: Codes, starts: Times, latest: Times, least: int) -> bool:
    """Return whether each bar starts at least `least` after its symbol's last."""
    is_next = (starts[1:] == starts[:-1]) & (codes[1:] > codes[:-1])
    if (is_next | (starts[1:] >= starts[:-1] + least)).all():  # the usual order needs no sort
        overlap = starts.searchsorted(latest.max(initial=NEVER) + least)
        return bool((starts[:overlap] >= latest[codes[:overlap]] + least).all())
    return bool((starts >= previous(codes, starts, latest) + least).all())
