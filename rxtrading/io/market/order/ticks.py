"""The order of ticks and quotes, which may be a little late but must not go back for good."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError
from rxtrading.core.symbols import Codes
from rxtrading.core.time import HOUR, format_time
from rxtrading.core.timetable import Times
from rxtrading.io.market.events.grouping import Indices, by_symbol, last_rows
from rxtrading.io.market.order.check import NEVER, Checked, Locate, OrderCheck
from rxtrading.io.tables.arrays import Mask
from rxtrading.io.tables.cells import quoted

_MIN_BEHIND = 3  # ticks in a row. Fewer are only late, unless no other follows


class TickOrder(OrderCheck):
    """Finds where a symbol's ticks go back by over an hour, and stay there.

    A symbol has reached a time once two of its ticks in a row have, so a lone tick far ahead
    puts no other behind.
    """

    @cached_property
    def _is_on(self) -> bool:
        return not (self._spec.challenge or self._spec.may_go_back or self._spec.merges)

    def check(self, events: Columns, where: Locate, ahead: Sequence[Columns] = ()) -> Checked:
        codes, times = events.codes, events.arrays["time"]
        if not self._is_on or (stop := self._advance(codes, times)) is None:
            return Checked(events)
        if stop:
            self._advance(codes[:stop], times[:stop])
        return Checked(events.take(slice(stop)), stop, self._error(where(stop), codes[stop]))

    def finish(self, name: str) -> None:
        _, _, behind = self._progress
        if self._is_on and (behind > 1).any():
            raise self._error(name, int(np.argmax(behind > 1)))

    def _error(self, where: str, code: int) -> InputError:
        spec, reached = self._spec, int(self._progress[1, code])
        return InputError(
            f"{where}: the {spec.kind} of {quoted(self._symbols.names[code])} go back by over an "
            f"hour from {format_time(reached, spec.timezone)}, and stay there: merge=True"
            f"{', in place of follow=True,' * spec.follows} puts them in time order"
        )

    def _advance(self, codes: Codes, times: Times) -> int | None:
        """Record these ticks, or else return the row at which they prove to stay behind."""
        if (new := int(codes.max()) + 1 - self._progress.shape[1]) > 0:
            unseen = np.array([[NEVER], [NEVER], [0]]).repeat(new, 1)
            self._progress = np.hstack([self._progress, unseen])
        if self._advance_if_sorted(codes, times):
            return None
        return self._advance_by_symbol(codes, times)

    def _advance_if_sorted(self, codes: Codes, times: Times) -> bool:
        """Record the ticks and return True if no time falls, which is usual and needs no sort."""
        if (times[1:] < times[:-1]).any():
            return False
        last, reached, behind = self._progress
        symbols, rows = last_rows(codes)
        if times[0] < np.maximum(reached[symbols], last[symbols]).max():
            return False
        earlier = times.copy()
        earlier[rows] = NEVER
        np.maximum.at(last, codes, earlier)
        reached[symbols] = np.maximum(reached[symbols], last[symbols])
        last[symbols], behind[symbols] = times[rows], 0
        return True

    def _advance_by_symbol(self, codes: Codes, times: Times) -> int | None:
        last, reached, behind = self._progress
        order, firsts = by_symbol(codes)
        times, symbols, ends = times[order], codes[order[firsts]], np.roll(firsts, -1) - 1
        before = np.roll(times, 1)
        before[firsts] = last[symbols]
        # The time reached at each row is its symbol's running maximum of these marks.
        marks = np.minimum(times, before)
        marks[firsts] = np.maximum(marks[firsts], reached[symbols])
        bounds = np.append(firsts, len(times))
        falls = np.flatnonzero(marks[1:] < marks[:-1]) + 1
        owners = firsts.searchsorted(falls, side="right") - 1
        for each in np.unique(owners[firsts[owners] != falls]).tolist():
            own = marks[bounds[each] : bounds[each + 1]]
            np.maximum.accumulate(own, out=own)
        runs = np.zeros(len(times), np.int64)  # of ticks in a row that are behind
        if (is_behind := times < marks - HOUR).any():
            rows, first = np.arange(len(times)), firsts.repeat(np.diff(bounds))
            since = np.maximum.accumulate(np.where(is_behind, -1, rows))
            runs = np.where(since < first, rows - first + 1 + behind[codes[order]], rows - since)
            if (stays := runs >= _MIN_BEHIND).any():
                return int(order[stays].min())
        last[symbols], reached[symbols], behind[symbols] = times[ends], marks[ends], runs[ends]
        return None


class QuoteOrder(TickOrder):
    """Checks quotes as ticks, and fills a side that a row lacks from the symbol's last quote."""

    blank = np.full((1, 2, 2), np.nan)

    def check(self, events: Columns, where: Locate, ahead: Sequence[Columns] = ()) -> Checked:
        self._add_new_symbols()
        quotes, stop, error = super().check(events, where)
        return Checked(self._forward_filled(quotes) if len(quotes) else quotes, stop, error)

    def _forward_filled(self, quotes: Columns) -> Columns:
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


def _last_given(codes: Codes, empty: Mask) -> Indices:
    """Return, for each row, its symbol's latest row so far that is not `empty`, or -1."""
    order, _ = by_symbol(codes)
    found = order[np.maximum.accumulate(np.where(empty[order], 0, np.arange(len(order))))]
    given = np.empty_like(order)
    given[order] = np.where((codes[found] == codes[order]) & ~empty[found], found, -1)
    return given
