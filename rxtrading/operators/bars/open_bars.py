"""The open bar of every symbol, in the arrays that the kernel works on."""

import sys
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Columns, TickBatch
from rxtrading.core.records import Bar
from rxtrading.core.symbols import Symbols
from rxtrading.core.system.short_runs import as_structures
from rxtrading.core.time import HOUR
from rxtrading.core.timetable import Timetable
from rxtrading.operators.bars import _bars_kernel as kernel
from rxtrading.operators.base import trades
from rxtrading.operators.base.event_columns import PRICES, bar_of, frozen

_REASONS = (
    trades.BAD_PRICE,
    trades.BAD_SIZE,
    trades.LATE,
    trades.JUMP,
    trades.OUTSIDE,
    trades.BEYOND,
    trades.STRADDLES,
)
_VALUES = (*PRICES, "volume")
_SAVED = ("status", "start", "end", "opened", "known", "outside", "latest", *_VALUES)
_BARS_PER_BURST = 1 << 15
_LONGEST_DAY = 26 * HOUR
_CACHE_LINE = 64
_COMPILED = "rxtrading.operators.bars._compiled_kernel"
_MAX_PYTHON_ROWS = 5_000


class OpenBars:
    """The state of `bars`, and the calls of its kernel.

    `fold_ticks` and `fold_bars` return the next row, the number of bars made and the number of
    events dropped. `made` then returns those bars, and `take_drops` the reasons.

    A run's first `_MAX_PYTHON_ROWS` rows are folded in Python, so that a short one does not wait
    for numba, unless the compiled kernel is loaded already. Both give the same results.
    """

    def __init__(self, table: Timetable, rules: kernel.Rules) -> None:
        grace = None if rules.grace == kernel.NO_WATERMARK else int(rules.grace)
        self._options = grace, True if rules.carry else None
        self.symbols = Symbols()
        self._table, self._rules = table, rules
        self._bars, self._windows = np.zeros(0, kernel.BAR), np.zeros(0, kernel.WINDOW)
        self._queue, self._book = np.zeros((0, 2), np.int64), np.zeros((0, 2))
        self._shared = np.zeros(kernel.STRADDLES + 1, np.int64)
        times = [kernel.NEWEST, kernel.CLOSED_BEFORE, kernel.NEXT_BOUNDARY, kernel.REPORTED]
        self._shared[times] = kernel.NO_TIME
        self._late = np.empty((0, 4), np.int64)
        self._kernel: Any = kernel
        self._python_rows = 0
        self._grow()

    @property
    def watermark(self) -> int:
        return int(self._shared.item(kernel.REPORTED))

    def compile(self) -> None:
        from rxtrading.operators.bars import _compiled_kernel

        self._kernel = _compiled_kernel
        self._bind()

    def fold_ticks(self, ticks: TickBatch, first: int) -> Any:
        self._prepare(len(ticks.codes), first)
        return self._kernel.fold_ticks(
            first, ticks.codes, *ticks.arrays.values(), *self._arguments, self._late, *self._options
        )

    def fold_bars(self, bars: Columns, first: int, in_order: bool) -> Any:
        self._prepare(len(bars), first)
        moments = tuple(bars.arrays[name] for name in ("start", "end", "time"))
        values = tuple(bars.arrays[name] for name in _VALUES)
        return self._kernel.fold_bars(
            first, bars.codes, moments, values, in_order, *self._arguments, self._late
        )

    def price_quotes(self, quotes: Columns, price: str, carries: bool) -> TickBatch:
        """Turn each quote into a tick of volume 1. With `carries`, a missing side is the last."""
        from rxtrading.operators.bars._sides_kernel import price_quotes  # loads numba

        self._prepare(0, 0)
        time, bid, ask = quotes.arrays.values()
        prices, side = np.empty(len(quotes)), ("bid", "ask", "mid").index(price)
        lowest = -np.inf if self._rules.allow_nonpositive else 0.0
        price_quotes(quotes.codes, bid, ask, side, carries, lowest, self._book, prices)
        return TickBatch(
            self.symbols, quotes.codes, time, *map(frozen, (prices, np.ones(len(bid))))
        )

    def close_due(self, time: int) -> int:
        """Close the windows that end by `time`, and return their number."""
        mark = min(time, self._table.window(time)[0])
        arrays = *self._arguments[:4], self._out_ints, self._out_floats
        return int(self._kernel.close_due(mark, *arrays, 0))

    def advance(self, to: int) -> int:
        """Move the watermark to `to`, as a tick would, and return the number of bars it closes."""
        shared, table = self._shared, self._table
        if to < shared[kernel.NEXT_BOUNDARY] or not table.known[0] <= to < table.known[1]:
            return 0
        slot = shared[kernel.NEWEST_SLOT]
        kernel.advance_watermark(shared, slot, to, table.step, *table.clock, table.spans)
        return self.close_due(to)

    def made(self, count: int) -> Columns:
        """Return the bars of the last call. One that is still forming has a negative code."""
        ints, floats = self._out_ints[:, :count], self._out_floats[:, :count]
        if self.watermark != kernel.NO_TIME and count > 1:
            order = ints[4].argsort()
            return self._columns(
                ints[0].take(order), ints[1:4].take(order, 1), floats.take(order, 1)
            )
        return self._columns(ints[0], ints[1:4].copy(), floats.copy())

    def close_all(self) -> Columns:
        return self._close(self._by_rank())

    def close_ended(self, symbols: Collection[str], time: int) -> Columns:
        """Close those windows of these symbols that have ended by `time`."""
        slots = self._by_rank()
        is_named = np.isin(slots, [self.symbols.codes.get(symbol, -1) for symbol in symbols])
        return self._close(slots[is_named & (self._windows["end"][slots] <= time)])

    def open_symbols(self) -> list[str]:
        return [self.symbols.names[slot] for slot in np.flatnonzero(self._status == kernel.OPEN)]

    def forget(self, symbols: Collection[str]) -> None:
        self._prepare(0, 0)
        count = len(self.symbols)
        self.symbols, kept = self.symbols.without(symbols)
        for array, blank in (self._bars, 0), (self._windows, 0), (self._book, np.nan):
            array[: len(kept)], array[len(kept) : count] = array[kept], blank
        slots = self._by_rank()
        self._windows["rank"][slots] = np.arange(len(slots))
        self._shared[[kernel.TRADED, kernel.NEWEST_SLOT]] = len(slots), 0
        self._queue_anew()

    def _close(self, slots: NDArray[np.intp]) -> Columns:
        slots = slots[self._windows["status"][slots] == kernel.OPEN]
        windows, bars = self._windows[slots], self._bars[slots]
        self._windows["status"][slots] = kernel.CLOSED
        self._bars["until"][slots] = self._bars["since"][slots] = 0
        times = np.maximum(windows["known"], windows["end"])
        moments = np.array([windows["start"], windows["end"], times])
        return self._columns(slots, moments, np.array([bars[name] for name in _VALUES]))

    def count_open(self) -> int:
        return int(np.count_nonzero(self._status == kernel.OPEN))

    def latest_end(self) -> int:
        traded = self._windows["status"] != kernel.NEVER_TRADED
        return int(self._windows["end"][traded].max(initial=kernel.NO_TIME))

    def take_drops(self) -> tuple[dict[str, int], NDArray[np.int64]]:
        """Return the drops by reason since the last call, and the kernel's `late` records."""
        counts = self._shared[kernel.BAD_PRICE :]
        drops = {why: count for why, count in zip(_REASONS, counts.tolist(), strict=True) if count}
        counts[:] = 0
        return drops, self._late[: drops.get(trades.LATE, 0)]

    def has_traded(self, symbol: str) -> bool:
        slot = self.symbols.codes.get(symbol)
        return slot is not None and self._status.item(slot) != kernel.NEVER_TRADED

    def forming_bar(self, symbol: str) -> Bar | None:
        slot, windows, bars = self.symbols.codes.get(symbol), self._windows, self._bars
        # Another thread may be growing the arrays.
        if slot is None or slot >= min(len(windows), len(bars)):
            return None
        window, bar = windows[slot], bars[slot]
        fields = window["start"], *(bar[name] for name in _VALUES), window["end"], bar["latest"]
        is_open = window["status"] == kernel.OPEN
        return bar_of(symbol, (field.item() for field in fields)) if is_open else None

    def save(self) -> Any:
        count = len(self.symbols)
        state = {
            "symbols": self.symbols.names,
            "windows": {name: self._column(name)[:count] for name in _SAVED},
            "order": self._by_rank().astype(np.int32),
            "market": self._shared[: kernel.REPORTED],
        }
        return state if np.isnan(self._book).all() else state | {"book": self._book[:count]}

    def restore(self, state: Any) -> None:
        count = len(self.symbols.encode(state["symbols"]))
        self._grow()
        for name, column in state["windows"].items():
            self._column(name)[:count] = column
        self._windows["rank"][state["order"]] = np.arange(len(state["order"]))
        self._shared[: kernel.REPORTED] = state["market"]
        self._book[:count] = state.get("book", np.nan)
        self._queue_anew()

    def _queue_anew(self) -> None:
        self._windows["queued"] = False
        slots = np.flatnonzero(self._status == kernel.OPEN)
        slots = slots[self._windows["end"][slots].argsort()]  # a sorted array is a heap
        self._queue[: len(slots)] = np.c_[self._windows["end"][slots], slots]
        self._windows["queued"][slots], self._shared[kernel.QUEUED] = True, len(slots)

    def _column(self, name: str) -> NDArray[Any]:
        return (self._bars if name in (kernel.BAR.names or ()) else self._windows)[name]

    def _by_rank(self) -> NDArray[np.intp]:
        """Return the slots of the symbols that have traded, in the order of their first trades."""
        slots = np.flatnonzero(self._status != kernel.NEVER_TRADED)
        return slots[self._windows["rank"][slots].argsort()]

    def _columns(self, slots: NDArray[Any], times: NDArray[Any], values: NDArray[Any]) -> Columns:
        arrays = {
            "start": times[0],
            "open": values[0],
            "high": values[1],
            "low": values[2],
            "close": values[3],
            "volume": values[4],
            "end": times[1],
            "time": times[2],
        }
        return Columns(Bar, self.symbols, slots.astype(np.int32), arrays)

    def _prepare(self, rows: int, first: int) -> None:
        if self._kernel is kernel and not first:
            self._python_rows += rows
            if self._python_rows > _MAX_PYTHON_ROWS or _COMPILED in sys.modules:
                self.compile()
        if len(self.symbols.names) > len(self._windows):
            self._grow()
        if rows > len(self._late):
            self._late = np.empty((rows, 4), np.int64)

    def _grow(self) -> None:
        size = 2 * max(len(self.symbols), 1)
        self._bars, self._windows = _aligned(self._bars, size), _aligned(self._windows, size)
        self._queue, self._book = _aligned(self._queue, size), _aligned(self._book, size, np.nan)
        self._status = self._windows["status"]
        # The kernel does not check bounds. One tick can close every window and carry a whole day.
        step = self._table.step
        carried = _LONGEST_DAY // step + 24 * 60 if self._rules.carry and step else 0
        room = _BARS_PER_BURST + size + carried + 4
        self._out_ints, self._out_floats = np.empty((5, room), np.int64), np.empty((5, room))
        self._bind()

    def _bind(self) -> None:
        state: Any = self._bars, self._windows, self._queue, self._shared
        if self._kernel is kernel:
            state = as_structures(self._bars), as_structures(self._windows), *state[2:]
        table = *self._table.clock, self._table.spans
        rules = *map(int, self._rules), *self._table.known, _BARS_PER_BURST
        self._arguments = *state, rules, *table, self._out_ints, self._out_floats


def saved_starts(state: Any) -> list[int]:
    """Return the starts of the windows that were open when `state` was saved."""
    windows = state["windows"]
    return list(set(windows["start"][windows["status"] == kernel.OPEN].tolist()))


def _aligned(array: NDArray[Any], size: int, fill: float | None = None) -> NDArray[Any]:
    """Return a longer copy of `array` that begins on a cache line."""
    shape = (size, *array.shape[1:])
    memory = np.zeros(int(np.prod(shape)) * array.itemsize + _CACHE_LINE, np.uint8)
    skipped = -memory.ctypes.data % _CACHE_LINE
    grown: NDArray[Any] = np.ndarray(shape, array.dtype, memory, skipped)
    grown[: len(array)] = array
    if fill is not None:
        grown[len(array) :] = fill
    return grown
