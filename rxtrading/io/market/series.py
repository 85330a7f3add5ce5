"""What runs along each symbol's events: ticks in order, rising bars, standing quotes."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError
from rxtrading.core.symbols import Codes
from rxtrading.core.time import DAY, format_duration, format_time
from rxtrading.core.timetable import Times, format_width
from rxtrading.io.market.converter import Converter
from rxtrading.io.market.order import NEVER, Places, TickOrder, by_symbol, last_rows
from rxtrading.io.market.plan import Plan
from rxtrading.io.market.short_bars import cut_short
from rxtrading.io.market.widths import least_gap, periods_of
from rxtrading.io.tables.arrays import Mask
from rxtrading.io.tables.cells import Ambiguous, quoted

SAME_PERIOD = "last row in the same period"

Steps = Iterator[tuple[Columns, int | None]]


class Series:
    """Its state is each symbol's latest start or latest quote, and how far its ticks have got."""

    def __init__(self, plan: Plan, converter: Converter, saved: Any = None) -> None:
        self._plan, self._converter, self._symbols = plan, converter, converter.symbols
        self._blank = np.array([NEVER]) if plan.kind == "bars" else np.full((1, 2, 2), np.nan)
        self._latest: NDArray[Any] = self._blank[:0]
        self._order = TickOrder(saved[2] if saved else None)
        if saved:
            self._symbols.extend(saved[0])
            self._latest = self._latest if saved[1] is None else np.array(saved[1])
        self._is_checked = not (plan.challenge or plan.may_go_back or "merge" in plan.options)
        self._ended: set[int] = set()
        """The symbols whose row was dropped as their last."""
        self._is_by_calendar = isinstance(plan.width, str) and not plan.has_own_ends
        self._least = 1
        self.looks_ahead = False
        """Whether a bar's end depends on the bars after it."""
        if plan.kind == "bars" and isinstance(plan.width, int) and not plan.has_own_ends:
            if not ("width" in plan.options or plan.stamping.has_short_bars):
                self._least = least_gap(plan.width)
            self.looks_ahead = plan.label == "start" and self._least < plan.width

    def save(self) -> Any:
        order = self._order.save()
        if not (count := max(len(self._latest), order.shape[1])):
            return None
        latest = self._latest if self._latest.size else None
        return self._symbols.names[:count], latest, order if order.size else None

    def follow(
        self,
        events: Columns,
        where: Callable[[int], str],
        *,
        whole: bool = False,
        ahead: Sequence[Columns] = (),
    ) -> Steps:
        """The events up to any that is out of place, and then its row. Its error follows.

        `where` names the line of a row. With `whole`, the error comes at once. `ahead` has the
        bars that come next.
        """
        if not len(events):
            yield events, None
            return
        if self._plan.kind != "ticks" and (new := len(self._symbols) - len(self._latest)) > 0:
            self._latest = np.concatenate([self._latest, self._blank.repeat(new, axis=0)])
        if self._plan.kind != "bars":
            yield from self._in_order(events, where, whole)
        elif self._plan.width is None:  # bars of volume or ticks may start together
            yield events, None
        else:
            yield from self._rising(
                cut_short(events, ahead) if self.looks_ahead else events, where, whole
            )

    def end(self, name: str) -> None:
        """The input has ended, with the table of that `name`."""
        if self._is_checked and (code := self._order.left_behind()) is not None:
            raise InputError(f"{name}: {self._gone_back(code, self._order)}")

    def _in_order(self, events: Columns, where: Callable[[int], str], whole: bool) -> Steps:
        carried = self._carried if self._plan.kind == "quotes" else lambda ticks: ticks
        codes, times = events.codes, events.arrays["time"]
        stop = self._order.follow(codes, times) if self._is_checked else None
        if stop is None:
            yield carried(events), None
            return
        order = deepcopy(self._order) if whole else self._order
        if stop:
            order.follow(codes[:stop], times[:stop])
            if not whole:
                yield carried(events.take(slice(stop))), stop
        raise InputError(f"{where(stop)}: {self._gone_back(int(codes[stop]), order)}")

    def _gone_back(self, code: int, order: TickOrder) -> str:
        plan = self._plan
        return (
            f"the {plan.kind} of {quoted(self._symbols.names[code])} go back by over an hour from "
            f"{format_time(order.reached(code), plan.timezone)}, and stay there: merge=True"
            f"{', in place of follow=True,' * ('follow' in plan.options)} puts them in time order"
        )

    def _carried(self, quotes: Columns) -> Columns:
        arrays = dict(quotes.arrays)
        symbols, last = last_rows(quotes.codes)
        for at, side in enumerate(("bid", "ask")):
            prices, sizes, latest = arrays[side], arrays[f"{side}_size"], self._latest[:, at]
            if (empty := np.isnan(prices)).any():
                given = _last_given(quotes.codes, empty)
                prices = np.where(given < 0, latest[quotes.codes, 0], prices[given])
                sizes = np.where(given < 0, latest[quotes.codes, 1], sizes[given])
            latest[symbols, 0], latest[symbols, 1] = prices[last], sizes[last]
            if (gone := np.isneginf(prices)).any():  # the layout marks the side as empty
                prices, sizes = np.where(gone, np.nan, prices), np.where(gone, np.nan, sizes)
            arrays[side], arrays[f"{side}_size"] = prices, sizes
        return Columns(quotes.record, quotes.symbols, quotes.codes, arrays)

    def _rising(self, bars: Columns, where: Callable[[int], str], whole: bool) -> Steps:
        codes, starts = bars.codes, bars.arrays["start"]
        latest, stop = self._latest.copy(), len(bars)
        places, reached = self._places(starts), self._places(latest).copy()
        if not self._ended and _all_rise(codes, places, reached, self._least):
            bars = self._after_the_last(bars)
            self._latest[codes] = starts
            yield bars, None
            return
        converter, keep, ends = self._converter, np.ones(len(bars), bool), bars.arrays["end"]
        skipped, last_ends = [], {}
        for row, (code, start, place) in enumerate(
            zip(codes.tolist(), starts, places, strict=True)
        ):
            if place >= reached[code] + self._least and code not in self._ended:
                latest[code], reached[code], last_ends[code] = start, place, ends[row]
                continue
            keep[row] = False
            # Weeks that are stamped at their end start together, and only the ends tell.
            is_later = start > latest[code] or (
                self._is_by_calendar
                and (start, ends[row]) > (latest[code], last_ends.get(code, NEVER))
            )
            if place == reached[code] and is_later and code not in self._ended:
                self._ended.add(code)
            elif converter.skipping and not is_later:
                skipped.append(row)
            else:
                stop = row
                break
        if skipped:
            first = f"{where(skipped[0])}: the bar is not later than its symbol's last"
            converter.skip(len(skipped), first)
        if dropped := stop - int(np.count_nonzero(keep[:stop])) - len(skipped):
            converter.health.drops[SAME_PERIOD] += dropped
        if stop == len(bars) or not whole:
            keep[stop:] = False
            kept = self._after_the_last(bars.take(keep))
            self._latest = latest
            yield kept, None if stop == len(bars) else stop
        if stop < len(bars):
            raise converter.refusal(where(stop), self._fault(bars, stop, int(latest[codes[stop]])))

    def _places(self, starts: Times) -> Times:
        """What must rise from bar to bar: its start, or its week or month."""
        plan = self._plan
        if not self._is_by_calendar:
            return starts
        weekday = plan.stamping.weekday if plan.label == "start" else 0
        return periods_of(starts, str(plan.width), plan.read_in or None, weekday)

    def _after_the_last(self, bars: Columns) -> Columns:
        """A short bar that is stamped at its end starts where the last ended."""
        width = self._plan.width
        if self._plan.label != "end" or self._plan.has_own_ends or not len(bars):
            return bars
        if not isinstance(width, int) or self._least >= width or width % DAY == 0:
            return bars
        order, firsts = by_symbol(bars.codes)
        before = np.empty(len(bars), np.int64)
        before[order] = np.roll(bars.arrays["end"][order], 1)
        before[order[firsts]] = self._latest[bars.codes[order[firsts]]] + width
        starts = np.maximum(bars.arrays["start"], before)
        return Columns(bars.record, bars.symbols, bars.codes, bars.arrays | {"start": starts})

    def _fault(self, bars: Columns, row: int, before: int) -> InputError:
        start, zone = int(bars.arrays["start"][row]), self._plan.timezone
        code, width = int(bars.codes[row]), format_width(self._plan.width or 1)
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


def _all_rise(codes: Codes, starts: Times, latest: Times, least: int) -> bool:
    """Whether each bar starts at least `least` after its symbol's last."""
    is_next = (starts[1:] == starts[:-1]) & (codes[1:] > codes[:-1])
    if (is_next | (starts[1:] >= starts[:-1] + least)).all():  # the usual order needs no sort
        return bool((starts >= latest[codes] + least).all())
    order, firsts = by_symbol(codes)
    starts = starts[order]
    before = np.roll(starts, 1)
    before[firsts] = latest[codes[order[firsts]]]
    return bool((starts >= before + least).all())


def _last_given(codes: Codes, empty: Mask) -> Places:
    """For each row, its symbol's latest one so far that is not `empty`, or -1."""
    order, _ = by_symbol(codes)
    found = order[np.maximum.accumulate(np.where(empty[order], 0, np.arange(len(order))))]
    given = np.empty_like(order)
    given[order] = np.where((codes[found] == codes[order]) & ~empty[found], found, -1)
    return given
