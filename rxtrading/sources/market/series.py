"""What runs along each symbol's events once they are in order: rising bars, standing quotes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.model.columns import Columns
from rxtrading.model.limits import MIN_TIME
from rxtrading.model.symbols import Codes
from rxtrading.model.time import DAY, format_duration, format_time
from rxtrading.sources.market.converter import Converter
from rxtrading.sources.market.plan import Plan
from rxtrading.sources.market.widths import Times, format_width, least_gap
from rxtrading.sources.tables.arrays import Mask
from rxtrading.sources.tables.cells import Ambiguous, quoted
from rxtrading.system.errors import InputError

Places = NDArray[np.intp]

_NEVER = MIN_TIME - 4000 * DAY


class Series:
    """Its state is each symbol's latest start, or its latest bid and ask with their sizes."""

    def __init__(self, plan: Plan, converter: Converter, saved: Any = None) -> None:
        self._plan, self._converter, self._symbols = plan, converter, converter.symbols
        self._blank = np.array([_NEVER]) if plan.kind == "bars" else np.full((1, 2, 2), np.nan)
        self._latest: NDArray[Any] = self._blank[:0]
        if saved:
            self._symbols.extend(saved[0])
            self._latest = np.array(saved[1])

    def save(self) -> Any:
        return (
            (self._symbols.names[: len(self._latest)], self._latest) if self._latest.size else None
        )

    def follow(
        self, events: Columns, where: Callable[[int], str], *, whole: bool = False
    ) -> Iterator[tuple[Columns, int | None]]:
        """The events up to any that is out of place, and then its row. Its error follows.

        `where` names the line of a row. With `whole`, the error comes at once.
        """
        if self._plan.kind == "ticks" or not len(events):
            yield events, None
            return
        if (new := len(self._symbols) - len(self._latest)) > 0:
            self._latest = np.concatenate([self._latest, self._blank.repeat(new, axis=0)])
        if self._plan.kind == "quotes":
            yield self._carried(events), None
        elif self._plan.width is None:  # bars of volume or ticks may start together
            yield events, None
        else:
            yield from self._rising(events, where, whole)

    def _carried(self, quotes: Columns) -> Columns:
        arrays = dict(quotes.arrays)
        symbols, last = _last_rows(quotes.codes)
        for at, side in enumerate(("bid", "ask")):
            prices, sizes, latest = arrays[side], arrays[f"{side}_size"], self._latest[:, at]
            if (empty := np.isnan(prices)).any():
                given = _last_given(quotes.codes, empty)
                prices = np.where(given < 0, latest[quotes.codes, 0], prices[given])
                sizes = np.where(given < 0, latest[quotes.codes, 1], sizes[given])
            latest[symbols, 0], latest[symbols, 1] = prices[last], sizes[last]
            arrays[side], arrays[f"{side}_size"] = prices, sizes
        return Columns(quotes.record, quotes.symbols, quotes.codes, arrays)

    def _rising(
        self, bars: Columns, where: Callable[[int], str], whole: bool
    ) -> Iterator[tuple[Columns, int | None]]:
        converter, keep = self._converter, np.ones(len(bars), bool)
        is_told = "width" not in self._plan.options and not converter.values.has_own_ends
        least = least_gap(self._plan.width) if is_told else 1
        if _all_rise(bars.codes, bars.arrays["start"], self._latest, least):
            yield bars, None
            return
        latest, stop = self._latest.copy() if whole else self._latest, len(bars)
        for row, (code, start) in enumerate(zip(bars.codes, bars.arrays["start"], strict=True)):
            if start >= latest[code] + least:
                latest[code] = start
            elif converter.skipping and start <= latest[code]:
                keep[row] = False
            else:
                stop = row
                break
        if skipped := len(keep) - int(np.count_nonzero(keep)):
            first = f"{where(int(keep.argmin()))}: the bar is not later than its symbol's last"
            converter.skip(skipped, first)
        if stop == len(bars):
            self._latest = latest
            yield bars.take(keep) if skipped else bars, None
            return
        fault = self._fault(bars, stop, int(latest[bars.codes[stop]]))
        if not whole:
            keep[stop:] = False
            yield bars.take(keep), stop
        raise converter.refusal(where(stop), fault)

    def _fault(self, bars: Columns, row: int, before: int) -> InputError:
        start, zone = int(bars.arrays["start"][row]), self._plan.read_in or None
        symbol = quoted(self._symbols.names[bars.codes[row]])
        bar = f"the bar of {symbol} at {format_time(start, zone)}"
        if start == before:
            return InputError(f"{bar} is there twice")
        if start < before:
            return InputError(
                f"{bar} comes after that at {format_time(before, zone)}: "
                "--merge puts bars in time order"
            )
        return Ambiguous(
            f"{bar} starts {format_duration(start - before)} after the one before, but the first "
            f"stamps showed bars of {format_width(self._plan.width or 1)}: say --bar-width"
        )


def _by_symbol(codes: Codes) -> tuple[Places, Places]:
    """The rows in the order of their symbols, and where in that order each symbol begins."""
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")  # by radix
    return order, np.flatnonzero(np.diff(codes[order], prepend=-1))


def _all_rise(codes: Codes, starts: Times, latest: Times, least: int) -> bool:
    """Whether each bar starts `least` after its symbol's last. If so, `latest` moves on."""
    is_next = (starts[1:] == starts[:-1]) & (codes[1:] > codes[:-1])
    if (is_next | (starts[1:] >= starts[:-1] + least)).all():  # the usual order needs no sort
        if all_rise := bool((starts >= latest[codes] + least).all()):
            latest[codes] = starts
        return all_rise
    order, firsts = _by_symbol(codes)
    starts, symbols = starts[order], codes[order[firsts]]
    before = np.roll(starts, 1)
    before[firsts] = latest[symbols]
    if (starts < before + least).any():
        return False
    latest[symbols] = starts[np.roll(firsts, -1) - 1]
    return True


def _last_rows(codes: Codes) -> tuple[Places, Places]:
    """The symbols among the rows, and each one's last row."""
    last = np.full(codes.max() + 1, -1)
    np.maximum.at(last, codes, np.arange(len(codes)))
    symbols = np.flatnonzero(last >= 0)
    return symbols, last[symbols]


def _last_given(codes: Codes, empty: Mask) -> Places:
    """For each row, its symbol's latest one so far that is not `empty`, or -1."""
    order, _ = _by_symbol(codes)
    found = order[np.maximum.accumulate(np.where(empty[order], 0, np.arange(len(order))))]
    given = np.empty_like(order)
    given[order] = np.where((codes[found] == codes[order]) & ~empty[found], found, -1)
    return given
