"""The layout of a chart: its panels, lines and series. Pages and pictures both draw from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, groupby
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.charts.candles import Floats, bars_to_warm
from rxtrading.core.columns import Columns
from rxtrading.core.joining import floats_of
from rxtrading.core.schema import BARS, Field, Schema
from rxtrading.core.time import format_duration
from rxtrading.core.trading_days import Days
from rxtrading.io.sinks.formats import zone_written

RISING, FALLING, FAINT, GRID = "#1a9870", "#d9434e", "#6b7280", "#e9ebef"
CANDLE = ("open", "high", "low", "close")
SIDE = "side of the mark"  # a field that is drawn as marks, and not as a line

_COLOURS = ("#e69500", "#2563c9", "#9333ea", "#0891b2", "#92400e", "#db2777", "#4b5563")


class Line(NamedTuple):
    name: str
    colour: str


class Marks(NamedTuple):
    """Buys and Sells, in the order of their bars. A bar may have several."""

    rows: NDArray[np.intp]
    sides: Floats
    """1 for a Buy and -1 for a Sell."""
    prices: Floats
    """The price at which each filled. A signal has none."""
    notes: NDArray[np.intp]
    """The place of each one's note among the layout's `notes`, or -1."""

    @classmethod
    def of_signals(cls, sides: Floats) -> "Marks":
        """Return a mark for each bar whose value is positive or negative."""
        rows = np.flatnonzero(abs(sides) > 0)
        return cls(rows, np.sign(sides[rows]), np.full(len(rows), np.nan), np.full(len(rows), -1))

    def on(self, rows: NDArray[np.intp], firsts: NDArray[np.intp]) -> "Marks":
        """Return the marks of these bars, numbered among them. `firsts` has each bar's first."""
        counts = firsts[rows + 1] - firsts[rows]
        own = np.repeat(firsts[rows] - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        places = np.arange(len(rows)).repeat(counts)
        return Marks(places, self.sides[own], self.prices[own], self.notes[own])


class Note(NamedTuple):
    """What a mark stands for. It shows when its bar is pointed at, and a label also beside it."""

    text: str
    is_label: bool


class SymbolSeries(NamedTuple):
    """The values that a chart shows for one symbol: the latest of its `total` bars."""

    symbol: str
    total: int
    starts: NDArray[np.int64]
    values: dict[str, Floats]
    levels: list[Floats]
    marks: Marks
    warm_up: dict[str, int]
    """For each line on the price panel, the bars that it takes to warm up from zero."""

    @property
    def numbers(self) -> NDArray[np.int64]:
        """Each shown bar's number among all the symbol's bars, from 1."""
        return np.arange(self.total - len(self.starts), self.total) + 1

    def warm(self, line: str) -> Floats:
        """Return a line's values, with NaN during its warm-up."""
        return np.where(self.numbers >= self.warm_up[line], self.values[line], np.nan)


@dataclass(frozen=True)
class ChartLayout:
    """The bars of a chart, and the panel in which each of their fields is drawn."""

    bars: Columns
    panels: list[list[Line]]
    """The lines of the price panel, then those of each further panel."""
    days: Days
    schema: Schema
    last: int | None = None
    """The most bars to show of one symbol, if the user gave a limit."""
    marks: Marks | None = None
    notes: Sequence[Note] = ()
    levels: dict[Line, Floats] = field(default_factory=dict)
    """Prices that hold throughout a bar, such as a stop. A page draws them on the candles."""

    @property
    def timezone(self) -> str | None:
        return self.days.timezone

    @property
    def clock(self) -> str:
        """The zone of the times, in words. Dates need none."""
        if self.days.daily:
            return self.timezone or ""
        return zone_written(self.timezone, self.schema, ()) or "times as given, with no zone"

    @property
    def has_volume(self) -> bool:
        return "volume" in self.bars.arrays and bool((floats_of(self.bars, "volume") > 0).any())

    @property
    def heights(self) -> list[float]:
        """The relative heights of the price panel, any volume panel, and each further one."""
        return [5.0, *[1.0] * self.has_volume, *[1.8] * (len(self.panels) - 1)]

    def caption(self, series: SymbolSeries) -> str:
        """Return a caption such as `the last 2 of 3 bars of 5min`."""
        width = self.schema.width
        width = format_duration(width) if isinstance(width, int) else width
        shown = f"the last {len(series.starts):,} of " * (len(series.starts) < series.total)
        return f"{shown}{series.total:,} bars" + f" of {width}" * bool(width)

    def series(self, last: int) -> Iterator[SymbolSeries]:
        """Yield the `last` bars of each symbol, in the order of the symbols' names."""
        names = [*CANDLE, *["volume"] * self.has_volume]
        names += [line.name for panel in self.panels for line in panel]
        columns = {name: floats_of(self.bars, name) for name in names}
        starts, marks = self.days.starts, self.marks or Marks.of_signals(np.empty(0))
        firsts = np.append(0, np.bincount(marks.rows, minlength=len(self.bars)).cumsum())
        for symbol, rows in rows_by_symbol(self.bars).items():
            first, shown = rows[0], rows[-last:]
            warm_up = {
                name: int(bars_to_warm(columns[name][first] or np.nan, columns["close"][first]))
                for name, _ in self.panels[0]
            }
            values = {name: column[shown] for name, column in columns.items()}
            levels = [level[shown] for level in self.levels.values()]
            yield SymbolSeries(
                symbol, len(rows), starts[shown], values, levels, marks.on(shown, firsts), warm_up
            )


def rows_by_symbol(bars: Columns) -> dict[str, NDArray[np.intp]]:
    """Return the row numbers of each symbol's bars, in the order of the symbols' names."""
    order, counts = np.argsort(bars.codes, kind="stable"), np.bincount(bars.codes)
    groups = zip(bars.symbols.names, np.split(order, np.cumsum(counts)), strict=False)
    return {name: rows for name, rows in sorted(groups, key=lambda group: group[0]) if len(rows)}


def panels_of(bars: Columns, schema: Schema, left_out: Sequence[str] = ()) -> list[list[Line]]:
    """Return a line for each numeric field that a plain bar lacks, grouped into panels.

    The outputs of one indicator share a panel. Where the schema does not identify them, they are
    taken to be adjacent fields whose names differ only in their last word.
    """
    known = {field.name: field for field in schema.fields or () if field.role != "other"}
    times = {name for name, type in schema.types(bars.arrays).items() if type == "time"}
    hidden = {*(BARS.names or ()), *times, *left_out, SIDE}
    names = [name for name in bars.arrays if name not in hidden and _holds_numbers(bars, name)]
    on_prices = [name for name in names if _is_price(bars, name, known.get(name))]
    others = (name for name in names if name not in on_prices)
    rest = groupby(others, lambda name: _panel_key(name, known.get(name)))
    panels = [on_prices, *(list(family) for _, family in rest)]
    return [list(map(Line, panel, cycle(_COLOURS))) for panel in panels]


def _panel_key(name: str, field: Field | None) -> str:
    if field is not None:
        return field.group or name
    return name.rpartition("_")[0] if name.isidentifier() and "_" in name else name


def _holds_numbers(bars: Columns, name: str) -> bool:
    array = bars.arrays[name]
    types = set(map(type, array)) - {type(None)} if array.dtype.kind not in "biuf" else ()
    return all(issubclass(each, Real) for each in types)


def _is_price(bars: Columns, name: str, field: Field | None) -> bool:
    """Return whether a field is a price: by the schema, or else by being near the close."""
    if field is not None:
        return field.role == "price"
    values, closes = floats_of(bars, name), floats_of(bars, "close")
    near = np.count_nonzero(abs(values - closes) <= abs(closes) / 4)
    from_zero = bars_to_warm(values[:1], closes[:1]).any()
    return bool(from_zero or near >= 0.95 * np.count_nonzero(np.isfinite(values)))
