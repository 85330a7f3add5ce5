"""What the console remembers of the market, in bounded arrays with a place for each symbol."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.apps.challenge.records import Answer
from rxtrading.charts.candles import bars_to_warm
from rxtrading.console.layout import CLOSE, FAST, PNL, SLOW, TIME, Layout, key_of
from rxtrading.core.clock import clock_of
from rxtrading.core.columns import Columns
from rxtrading.core.records import Signal
from rxtrading.core.schema import Schema
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.core.time import DAY

MOST_SYMBOLS = 20_000
DEPTH = 128  # bars of a symbol
LAST, REFERENCE, TRADES = range(3)

Floats = NDArray[np.float64]
Places = NDArray[np.integer[Any]]

_MOST_COLUMNS = 64
_FINEST_FIRST = "ticks", "quotes", "bars"


class Market:
    """Prices, bars and signals. Adding costs next to nothing; the rest waits for a frame."""

    def __init__(self, timezone: str | None, layout: Layout) -> None:
        self.layout = layout
        self.names: list[str] = []
        self.places: dict[str, int] = {}
        self.overflowed = False
        self.time: int | None = None
        self.quotes = np.zeros((MOST_SYMBOLS, 3))
        self.bar_counts = np.zeros(MOST_SYMBOLS, np.int64)
        self.signals: dict[str, deque[Signal]] = defaultdict(lambda: deque(maxlen=DEPTH // 2))
        self.newest: deque[Signal] = deque(maxlen=100)
        """The latest signals of all symbols, without the artefacts."""
        self.artefacts = 0
        self.subscription: list[tuple[str, float, float]] = []
        self.answered: dict[str, tuple[float, float]] = {}
        """The EMAs that answers gave, for a query that shows no bars."""
        self._columns: dict[str, NDArray[Any]] = {}  # each symbol's latest value of a field
        self._clock, self._day = clock_of(timezone), (0, 0)
        self._numberings: dict[Symbols, Codes] = {}
        self._priced_by: dict[str | None, Hashable] = {}  # the first stream of each kind
        self._forget_bars()

    def add_ticks(self, ticks: Columns) -> None:
        self._priced_by["ticks"] = None
        self._add_prices(ticks, ticks.arrays["time"], ticks.arrays["price"])

    def add_rows(self, rows: Columns, schema: Schema | None) -> None:
        """Bars, quotes, or any events of a symbol that have further fields."""
        layout, arrays = self.layout, rows.arrays
        schema = layout.described(rows, schema)
        if layout.meet(schema):
            self._forget_bars()
        places, key = self._numbering(rows.symbols), key_of(schema)
        if key == layout.followed:
            table = np.empty((len(layout.sources), len(rows)))
            for slot, name in enumerate(layout.sources):
                table[slot] = numbers(arrays[name]) if name else np.nan
            summed = layout.slots[PNL] if layout.has_backtest else -1
            self._kernel.note_bars(
                places, rows.codes, table, self._rings, self._firsts, self.bar_counts, summed
            )
        for name in (arrays.keys() & layout.fields.keys()) - layout.slots.keys():
            self._note_latest(name, places[rows.codes], arrays[name])
        self._priced_by.setdefault(schema.events, key)
        finest = next(filter(self._priced_by.__contains__, _FINEST_FIRST), None)
        if finest and schema.events == finest and key == self._priced_by[finest]:
            if finest == "quotes":
                prices = (numbers(arrays["bid"]) + numbers(arrays["ask"])) / 2
            else:
                prices = numbers(arrays["close" if finest == "bars" else "price"])
            times = arrays.get("start", arrays["time"])
            if times.dtype.kind in "fi" and np.isfinite(times[-1]):
                self._add_prices(rows, times, prices)

    def add_signals(self, signals: Sequence[Signal]) -> None:
        for signal in signals:
            if signal.symbol in self.places or self._place(signal.symbol) >= 0:
                known = self.signals[signal.symbol]
                # Several operators may show the same signal.
                if not known or (signal.time >= known[-1].time and signal != known[-1]):
                    known.append(signal)
                    if len(known) == 1 and self.is_artefact(signal):
                        self.artefacts += 1
                    else:
                        self.newest.append(signal)

    def is_artefact(self, signal: Signal) -> bool:
        """Whether it came with the symbol's first bar, as only lines that start at zero allow."""
        first = self._firsts[self.places[signal.symbol]].tolist()
        # The slow line then has 2/3 of the close at most. A resumed run's first bar is no such.
        return bool(
            first[TIME] == float(signal.time) and abs(first[SLOW]) < abs(first[CLOSE]) * 0.7
        )

    def close_of(self, signal: Signal) -> float:
        """The close of the bar that gave the signal. NaN once that bar is forgotten."""
        bars = self.history(self.places[signal.symbol])
        closes = bars[bars[:, TIME] == float(signal.time), CLOSE]
        return float(closes[0]) if len(closes) else np.nan

    def add_answer(self, answer: Answer) -> None:
        self.subscription = answer.emas
        if not any(self.layout.lines):
            known = (emas for emas in answer.emas if self._place(emas[0]) >= 0)
            self.answered.update((symbol, (fast, slow)) for symbol, fast, slow in known)
            self.add_signals(answer.new_signals)

    def history(self, place: int) -> Floats:
        """A symbol's latest bars, oldest first, a line each."""
        count = self.bar_counts[place]
        bars: Floats = self._rings[place, np.arange(max(0, count - DEPTH), count) % DEPTH]
        return bars

    def latest(self, places: Places, back: int = 0) -> Floats:
        """Each symbol's last bar, or the one `back` before it. NaN where there is none."""
        slots = self.bar_counts[places] - 1 - back
        bars = self._rings[places, slots % DEPTH]
        bars[slots < 0] = np.nan
        return bars

    def warm_up(self, places: Places) -> Floats:
        """For each symbol and slot, the bars that a line needs before it means anything."""
        firsts = self._firsts[places]
        needed = np.zeros_like(firsts)
        lines = [series.slot for series in self.layout.series if series.panel is None]
        needed[:, lines] = bars_to_warm(firsts[:, lines], firsts[:, CLOSE, None])
        return needed

    def warming(self, symbols: list[str]) -> list[bool]:
        """Whether each symbol has a line that is still warming up."""
        places = np.array([self.places[symbol] for symbol in symbols], int)
        needed = self.warm_up(places)[:, [FAST, SLOW]].max(axis=1)
        return list(map(bool, self.bar_counts[places] < needed))

    def figures(self) -> list[str]:
        """The names of the watch list's columns."""
        # A query that shows no bars may still have answers with EMAs.
        answered = ["fast", "slow", "gap"] if self.answered and not any(self.layout.lines) else []
        return list(dict.fromkeys(["last", "change", *answered, *self.layout.columns()]))

    def figure(self, name: str, places: Places) -> NDArray[Any]:
        """One of those columns, for these symbols."""
        if name in self.layout.slots:
            return self.latest(places)[:, self.layout.slots[name]]
        if name in self._columns:
            return self._columns[name][places]
        if name in ("last", "change"):
            return self.last_prices(places) if name == "last" else self.changes(places)
        bars = self.latest(places)
        if not any(self.layout.lines):
            for row, place in enumerate(places.tolist()):
                bars[row, [FAST, SLOW]] = self.answered.get(self.names[place], np.nan)
            bars[:, CLOSE] = self.last_prices(places)
        if name in ("fast", "slow"):
            return bars[:, FAST if name == "fast" else SLOW]
        return gaps(bars) if name == "gap" else np.full(len(places), np.nan)

    def last_prices(self, places: Places) -> Floats:
        quotes = self.quotes[places]
        return np.where(quotes[:, TRADES] > 0, quotes[:, LAST], np.nan)

    def changes(self, places: Places) -> Floats:
        """Since the close of the day before, or on a symbol's first day since its first price."""
        with np.errstate(all="ignore"):
            changes: Floats = self.last_prices(places) / self.quotes[places, REFERENCE] - 1
        return changes

    def trades(self) -> float:
        return float(self.quotes[: len(self.names), TRADES].sum())

    def trades_of(self, symbol: str) -> float:
        return float(self.quotes[self.places[symbol], TRADES]) if symbol in self.places else 0.0

    def busiest(self, count: int) -> list[str]:
        trades = self.quotes[: len(self.names), TRADES]
        order = np.argsort(-trades, kind="stable")[:count].tolist()
        return [self.names[place] for place in order]

    @cached_property
    def _kernel(self) -> ModuleType:
        from rxtrading.console import _market_kernel

        return _market_kernel

    def _add_prices(self, events: Columns, times: NDArray[np.int64], prices: Floats) -> None:
        places, codes = self._numbering(events.symbols), events.codes
        note = self._kernel.note_prices
        self.time = int(times[-1])
        start, end = self._day
        if not start - DAY <= self.time < end:  # symbols that lag do not turn the day back
            self._day = self._clock.window(self.time, DAY)
            today = int(np.argmax(times >= self._day[0]))
            note(places, codes[:today], prices[:today], self.quotes)
            self.quotes[:, REFERENCE] = self.quotes[:, LAST]
            codes, prices = codes[today:], prices[today:]
        note(places, codes, prices, self.quotes)

    def _forget_bars(self) -> None:
        # Pages of zeros take no memory until they are written to.
        self._rings = np.zeros((MOST_SYMBOLS, DEPTH, len(self.layout.sources)))
        self._firsts = np.zeros((MOST_SYMBOLS, len(self.layout.sources)))
        self.bar_counts[:] = 0

    def _note_latest(self, name: str, places: Places, values: NDArray[Any]) -> None:
        if name not in self._columns and len(self._columns) < _MOST_COLUMNS:
            # One place more than there are symbols: place -1 takes those that are left out.
            self._columns[name] = np.full(MOST_SYMBOLS + 1, np.nan)
        if name in self._columns:
            if values.dtype.kind not in "fiu":
                self._columns[name] = self._columns[name].astype(object, copy=False)
            self._columns[name][places] = values

    def _numbering(self, symbols: Symbols) -> Codes:
        """Our place for each code of another table. Every stage has a table of its own."""
        known = self._numberings.get(symbols, _NO_PLACES)
        if len(known) < len(symbols.names):
            if len(self._numberings) > 16:
                self._numberings.clear()
            added = np.fromiter(map(self._place, symbols.names[len(known) :]), np.int32)
            known = self._numberings[symbols] = np.concatenate([known, added])
        return known

    def _place(self, symbol: str) -> int:
        if symbol not in self.places:
            if len(self.names) == MOST_SYMBOLS:
                self.overflowed = True
                return -1
            self.places[symbol] = len(self.names)
            self.names.append(symbol)
        return self.places[symbol]


_NO_PLACES = np.empty(0, np.int32)


def numbers(values: NDArray[Any]) -> Floats:
    """NaN stands for whatever is no number."""
    if values.dtype.kind in "fiub":
        return values.astype(float, copy=False)
    return np.array([each if isinstance(each, int | float) else np.nan for each in values], float)


def gaps(bars: Floats) -> Floats:
    """How far each bar's fast line is above its slow one, as a share of the close."""
    with np.errstate(all="ignore"):
        shares: Floats = (bars[:, FAST] - bars[:, SLOW]) / abs(bars[:, CLOSE])
    return shares
