"""What the console remembers of the market, in bounded arrays with an index for each symbol."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.apps.challenge.records import Answer
from rxtrading.backtesting.backtest import BacktestSchema
from rxtrading.backtesting.simulation.strategy_stage import StrategyStage
from rxtrading.charts.candles import bars_to_warm
from rxtrading.console.holdings import Floats, Holdings, Indices
from rxtrading.console.layout import (
    CLOSE,
    FAST,
    PNL,
    POSITION,
    SLOW,
    TIME,
    WEIGHT,
    FieldLayout,
    key_of,
)
from rxtrading.core.clock import clock_of
from rxtrading.core.columns import Columns, as_ticks, kind_of
from rxtrading.core.errors import InputError
from rxtrading.core.joining import joined
from rxtrading.core.records import Signal, Tick, has_fields
from rxtrading.core.schema import Schema
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.core.time import DAY
from rxtrading.patterns.matches import Match

MOST_SYMBOLS = 20_000
DEPTH = 128  # bars of a symbol
LAST, REFERENCE, TRADES = range(3)

_MOST_COLUMNS = 64
_MATCH: Any = "match"  # the side of a signal that stands for a pattern's match
_OF_A_STRATEGY = {"start", "end", "close", "units", "pnl"}
_NO_INDICES = np.empty(0, np.int32)
_FINEST_FIRST = "ticks", "quotes", "bars"


class MarketState:
    """Recent prices, bars and signals. Adding is cheap, and figures are computed when drawn."""

    def __init__(self, timezone: str | None, layout: FieldLayout) -> None:
        self.layout = layout
        self.names: list[str] = []
        self.indices: dict[str, int] = {}
        self.overflowed = False
        self.time: int | None = None
        self.quotes = np.zeros((MOST_SYMBOLS, 3))
        self.bar_counts = np.zeros(MOST_SYMBOLS, np.int64)
        self.signals: dict[str, deque[Signal]] = defaultdict(lambda: deque(maxlen=DEPTH // 2))
        self.newest: deque[Signal] = deque(maxlen=100)
        """The latest signals of all symbols, without those of first bars."""
        self.artefacts = 0
        self.holdings = Holdings(MOST_SYMBOLS)
        self.subscription: list[tuple[str, float, float]] = []
        self.answered: dict[str, tuple[float, float]] = {}
        """The EMAs that answers gave, for a query that shows no bars."""
        self._columns: dict[str, NDArray[Any]] = {}  # each symbol's latest value of a field
        self._clock, self._day = clock_of(timezone), (0, 0)
        self._index_tables: dict[Symbols, Codes] = {}
        self._priced_by: dict[str | None, Hashable] = {}  # the first stream of each kind
        self._symbols = Symbols()
        self._forget_bars()

    def add(self, burst: Any, schema: Schema | None) -> None:
        """Record a burst of any kind. One that the console cannot show is ignored."""
        kind = kind_of(burst)
        with suppress(InputError):  # the operator that needs these events reports the error
            if kind is Tick:
                self._add_ticks(as_ticks(burst, self._symbols))
            elif kind is Signal or (schema and schema.events == "signals"):
                self._add_signals([Signal(each.symbol, each.time, each.side) for each in burst])
            elif kind is Match or (not isinstance(burst, Columns) and Match in map(type, burst)):
                self._add_matches(burst)
            elif kind is Answer:
                for answer in burst:
                    self._add_answer(answer)
            elif isinstance(burst, Columns):
                self._add_rows(burst, schema)
            elif has_fields(burst[0]):
                self._add_rows(joined([burst], self._symbols), schema)

    def resume(self, stage: StrategyStage) -> None:
        """Take the holdings of a strategy that a checkpoint has restored."""
        for simulator in stage.simulators if len(stage.symbols) else ():
            saved = simulator.save(len(stage.symbols))
            self.holdings.resume(self._indices_of(stage.symbols), saved, simulator.strategy)

    def _add_ticks(self, ticks: Columns) -> None:
        self._priced_by["ticks"] = None
        self._add_prices(ticks, ticks.arrays["time"], ticks.arrays["price"])

    def _add_rows(self, rows: Columns, schema: Schema | None) -> None:
        """Record bars, quotes, or other events that have a symbol."""
        layout, arrays = self.layout, rows.arrays
        if isinstance(schema, BacktestSchema) and arrays.keys() >= _OF_A_STRATEGY:
            layout.note_strategy(schema)
            self.holdings.add(self._indices_of(rows.symbols)[rows.codes], rows, schema.strategy)
        schema = layout.described(rows, schema)
        if layout.observe(schema):
            self._forget_bars()
        indices, key = self._indices_of(rows.symbols), key_of(schema)
        if key == layout.followed:
            table = np.empty((len(layout.sources), len(rows)))
            for slot, name in enumerate(layout.sources):
                table[slot] = as_floats(arrays[name]) if name else np.nan
            self._kernel.record_bars(
                indices, rows.codes, table, self._rings, self._firsts, self.bar_counts
            )
        for name in (arrays.keys() & layout.fields.keys()) - layout.slots.keys():
            self._record_latest(name, indices[rows.codes], arrays[name])
        self._priced_by.setdefault(schema.events, key)
        finest = next(filter(self._priced_by.__contains__, _FINEST_FIRST), None)
        if finest and schema.events == finest and key == self._priced_by[finest]:
            if finest == "quotes":
                prices = (as_floats(arrays["bid"]) + as_floats(arrays["ask"])) / 2
            else:
                prices = as_floats(arrays["close" if finest == "bars" else "price"])
            times = arrays.get("start", arrays["time"])
            if times.dtype.kind in "fi" and np.isfinite(times[-1]):
                self._add_prices(rows, times, prices)

    def _add_signals(self, signals: Sequence[Signal]) -> None:
        for signal in signals:
            if signal.symbol in self.indices or self._index_of(signal.symbol) >= 0:
                known = self.signals[signal.symbol]
                # Several operators may show the same signal.
                if not known or (signal.time >= known[-1].time and signal != known[-1]):
                    known.append(signal)
                    if len(known) == 1 and self.is_artefact(signal):
                        self.artefacts += 1
                    else:
                        self.newest.append(signal)

    def _add_matches(self, events: Sequence[Any]) -> None:
        """With `passthrough`, other events come between the matches."""
        for found in (each for each in events if type(each) is Match):
            self._add_signals([Signal(str(found.symbol or "all"), found.time, _MATCH)])

    def is_artefact(self, signal: Signal) -> bool:
        """Return whether a signal came with a symbol's first bar, since its lines start at 0."""
        first = self._firsts[self.indices[signal.symbol]].tolist()
        # A slow line from zero is at most 2/3 of the first close. That of a resumed run is not.
        return signal.side != _MATCH and bool(
            first[TIME] == float(signal.time) and abs(first[SLOW]) < abs(first[CLOSE]) * 0.7
        )

    def close_of(self, signal: Signal) -> float:
        """Return the close of the signal's bar, or NaN once that bar is forgotten."""
        bars = self.history(self.indices[signal.symbol])
        closes = bars[bars[:, TIME] == float(signal.time), CLOSE]
        return float(closes[0]) if len(closes) else np.nan

    def _add_answer(self, answer: Answer) -> None:
        self.subscription = answer.emas
        if not any(self.layout.lines):
            known = (emas for emas in answer.emas if self._index_of(emas[0]) >= 0)
            self.answered.update((symbol, (fast, slow)) for symbol, fast, slow in known)
            self._add_signals(answer.new_signals)

    def history(self, index: int) -> Floats:
        """Return a symbol's latest bars as rows, oldest first."""
        count = self.bar_counts[index]
        bars: Floats = self._rings[index, np.arange(max(0, count - DEPTH), count) % DEPTH]
        if self.layout.has_backtest and (slot := self.layout.slots.get(PNL)):
            so_far = np.cumsum(bars[:, slot])
            bars[:, slot] = so_far - so_far[-1:] + self.holdings.pnl[index]
        return bars

    def latest(self, indices: Indices, back: int = 0) -> Floats:
        """Return each symbol's last bar, or the one `back` before it. NaN stands for none."""
        slots = self.bar_counts[indices] - 1 - back
        bars = self._rings[indices, slots % DEPTH]
        bars[slots < 0] = np.nan
        return bars

    def warm_up(self, indices: Indices) -> Floats:
        """Return, for each symbol and slot, how many bars the line needs to warm up."""
        firsts = self._firsts[indices]
        needed = np.zeros_like(firsts)
        lines = [series.slot for series in self.layout.series if series.panel is None]
        needed[:, lines] = bars_to_warm(firsts[:, lines], firsts[:, CLOSE, None])
        return needed

    def warming(self, symbols: list[str]) -> list[bool]:
        """Return, for each symbol, whether one of its two lines is still warming up."""
        indices = np.array([self.indices[symbol] for symbol in symbols], int)
        needed = self.warm_up(indices)[:, [FAST, SLOW]].max(axis=1)
        return list(map(bool, self.bar_counts[indices] < needed))

    def column_names(self) -> list[str]:
        """Return the names of the watch list's columns."""
        # A query that shows no bars may still have answers with EMAs.
        answered = ["fast", "slow", "gap"] if self.answered and not any(self.layout.lines) else []
        return list(dict.fromkeys(["last", "change", *answered, *self.layout.columns()]))

    def column(self, name: str, indices: Indices) -> NDArray[Any]:
        """Return one column of the watch list, for these symbols."""
        holdings = self.holdings
        if self.layout.has_backtest and name in (POSITION, PNL):
            return (holdings.pnl if name == PNL else holdings.units)[indices]
        if name == WEIGHT:
            return np.asarray(holdings.shares(holdings.values(indices)))
        if name in self.layout.slots:
            return self.latest(indices)[:, self.layout.slots[name]]
        if name in self._columns:
            return self._columns[name][indices]
        if name in ("last", "change"):
            return self.last_prices(indices) if name == "last" else self.changes(indices)
        bars = self.latest(indices)
        if not any(self.layout.lines):
            for row, index in enumerate(indices.tolist()):
                bars[row, [FAST, SLOW]] = self.answered.get(self.names[index], np.nan)
            bars[:, CLOSE] = self.last_prices(indices)
        if name in ("fast", "slow"):
            return bars[:, FAST if name == "fast" else SLOW]
        return gaps(bars) if name == "gap" else np.full(len(indices), np.nan)

    def last_prices(self, indices: Indices) -> Floats:
        quotes = self.quotes[indices]
        return np.where(quotes[:, TRADES] > 0, quotes[:, LAST], np.nan)

    def changes(self, indices: Indices) -> Floats:
        """Return the changes since the previous day's close, or else since the first price."""
        with np.errstate(all="ignore"):
            changes: Floats = self.last_prices(indices) / self.quotes[indices, REFERENCE] - 1
        return changes

    def trades(self) -> float:
        return float(self.quotes[: len(self.names), TRADES].sum())

    def trades_of(self, symbol: str) -> float:
        return float(self.quotes[self.indices[symbol], TRADES]) if symbol in self.indices else 0.0

    def busiest(self, count: int) -> list[str]:
        trades = self.quotes[: len(self.names), TRADES]
        order = np.argsort(-trades, kind="stable")[:count].tolist()
        return [self.names[index] for index in order]

    @cached_property
    def _kernel(self) -> ModuleType:
        from rxtrading.console import _market_kernel

        return _market_kernel

    def _add_prices(self, events: Columns, times: NDArray[np.int64], prices: Floats) -> None:
        indices, codes = self._indices_of(events.symbols), events.codes
        note = self._kernel.record_prices
        self.time = int(times[-1])
        start, end = self._day
        if not start - DAY <= self.time < end:  # a lagging symbol does not turn the day back
            self._day = self._clock.window(self.time, DAY)
            today = int(np.argmax(times >= self._day[0]))
            note(indices, codes[:today], prices[:today], self.quotes)
            self.quotes[:, REFERENCE] = self.quotes[:, LAST]
            codes, prices = codes[today:], prices[today:]
        note(indices, codes, prices, self.quotes)

    def _forget_bars(self) -> None:
        # Pages of zeros take no memory until they are written to.
        self._rings = np.zeros((MOST_SYMBOLS, DEPTH, len(self.layout.sources)))
        self._firsts = np.zeros((MOST_SYMBOLS, len(self.layout.sources)))
        self.bar_counts[:] = 0

    def _record_latest(self, name: str, indices: Indices, values: NDArray[Any]) -> None:
        if name not in self._columns and len(self._columns) < _MOST_COLUMNS:
            # The extra cell is index -1, which takes the symbols that are left out.
            self._columns[name] = np.full(MOST_SYMBOLS + 1, np.nan)
        if name in self._columns:
            if values.dtype.kind not in "fiu":
                self._columns[name] = self._columns[name].astype(object, copy=False)
            self._columns[name][indices] = values

    def _indices_of(self, symbols: Symbols) -> Codes:
        """Return our index for each code of `symbols`. Every stage has its own such table."""
        known = self._index_tables.get(symbols, _NO_INDICES)
        if len(known) < len(symbols.names):
            if len(self._index_tables) > 16:
                self._index_tables.clear()
            added = np.fromiter(map(self._index_of, symbols.names[len(known) :]), np.int32)
            known = self._index_tables[symbols] = np.concatenate([known, added])
        return known

    def _index_of(self, symbol: str) -> int:
        if symbol not in self.indices:
            if len(self.names) == MOST_SYMBOLS:
                self.overflowed = True
                return -1
            self.indices[symbol] = len(self.names)
            self.names.append(symbol)
        return self.indices[symbol]


def as_floats(values: NDArray[Any]) -> Floats:
    """Return values as floats, with NaN for whatever is not a number."""
    if values.dtype.kind in "fiub":
        return values.astype(float, copy=False)
    return np.array([each if isinstance(each, int | float) else np.nan for each in values], float)


def gaps(bars: Floats) -> Floats:
    """Return how far each bar's fast line is above its slow one, as a share of the close."""
    with np.errstate(all="ignore"):
        shares: Floats = (bars[:, FAST] - bars[:, SLOW]) / abs(bars[:, CLOSE])
    return shares
