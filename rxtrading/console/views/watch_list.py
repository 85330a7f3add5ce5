"""The watch list, with a line for each symbol."""

from typing import Any, NamedTuple

import numpy as np

from rxtrading.charts import figures
from rxtrading.console.canvas import (
    ACCENT,
    ARTEFACT,
    FAINT,
    FALLING,
    RISING,
    SIDES,
    Canvas,
    Span,
    line_style,
    shortened,
    width_of,
)
from rxtrading.console.holdings import Floats
from rxtrading.console.layout import CLOSE, FAST, PNL, SLOW, WEIGHT
from rxtrading.console.market import MarketState
from rxtrading.console.selection import Selection
from rxtrading.console.views import cell_text

_LEVELS = np.array(list("▁▂▃▄▅▆"))  # no higher, or the lines of the list would run together
_SHORTEST_SPARK, _LONGEST_SPARK = 5, 48
_NARROWEST = 7  # so that a column seldom changes its width
_MARKS, _TIMED_MARKS = 7, 20  # columns for three signals, without and with their times


class _WatchColumn(NamedTuple):
    title: Span
    cells: list[Span]
    width: int


def draw_watch_list(
    canvas: Canvas, market: MarketState, selection: Selection, timezone: str | None
) -> None:
    """Draw as many symbols around the selected one, and as many columns, as fit."""
    symbols, rows = selection.symbols, canvas.height - 1
    at = symbols.index(selection.selected) if selection.selected else 0
    top = max(0, min(at - rows // 2, len(symbols) - rows))
    shown = symbols[top : top + rows]
    title = "Watch" if len(shown) == len(symbols) else f"Watch {at + 1}/{len(symbols)}"
    x = min(18, max([len(title), *(width_of(symbol) + 2 for symbol in symbols)]))
    canvas.put(0, 0, title, ACCENT)
    for y, symbol in enumerate(shown, 1):
        selected = symbol == selection.selected
        canvas.put(
            0, y, "▸" if selected else "•" if symbol in selection.subscribed else " ", ACCENT
        )
        canvas.put(1, y, shortened(symbol, x - 1), "bold reverse" if selected else "bold")
    known = {y: symbol for y, symbol in enumerate(shown, 1) if symbol in market.indices}
    for y in set(range(1, len(shown) + 1)) - set(known):
        canvas.put(x + 2, y, "has not traded", FAINT)

    names = market.column_names()
    columns = _columns(market, names, list(known.values()), selection)
    needed = names.index(selection.order) if selection.order in names else 0
    for column in _fitted(columns, needed, canvas.width - x - _MARKS - 1):
        x += column.width
        canvas.put_right(x, 0, *column.title)
        for y, cell in zip(known, column.cells, strict=True):
            canvas.put_right(x, y, *cell)

    room = canvas.width - x - 3
    marks = _TIMED_MARKS if room >= _TIMED_MARKS + 3 * _SHORTEST_SPARK else _MARKS
    spark = min(room - marks, _LONGEST_SPARK)
    if spark >= _SHORTEST_SPARK:
        canvas.put(x + 2, 0, "trend", FAINT)
        for y, symbol in known.items():
            closes = market.history(market.indices[symbol])[-spark:, CLOSE]
            canvas.put_right(x + 2 + spark, y, *sparkline(closes))
        x += 2 + spark
    canvas.put(x + 1, 0, "signals", FAINT)
    for y, symbol in known.items():
        for index, signal in enumerate(list(market.signals.get(symbol, ()))[-3:]):
            arrow, style = ARTEFACT if market.is_artefact(signal) else SIDES[signal.side]
            when = cell_text.recent(signal.time, market.time, timezone) * (marks == _TIMED_MARKS)
            canvas.put(x + 1 + index * (len(when) + 2), y, arrow + when, style)


def sparkline(closes: Floats) -> Span:
    """Return prices as a row of blocks, in the colour of their direction.

    >>> sparkline(np.array([1.0, 4.0, 6.0]))
    ('▁▄▆', 'green')
    """
    closes = closes[np.isfinite(closes)]
    if not len(closes):
        return "", ""
    low, high = closes.min(), closes.max()
    heights = (closes - low) / (high - low) if high > low else np.full(len(closes), 0.5)
    glyphs = _LEVELS[(heights * (len(_LEVELS) - 1)).round().astype(int)]
    return "".join(glyphs.tolist()), RISING if closes[-1] >= closes[0] else FALLING


def _columns(
    market: MarketState, names: list[str], symbols: list[str], selection: Selection
) -> list[_WatchColumn]:
    layout, indices = market.layout, np.array([market.indices[symbol] for symbol in symbols], int)
    warming = market.bar_counts[indices, None] < market.warm_up(indices)
    overlays = [series.name for series in layout.series if series.panel is None]
    columns = []
    for name in names:
        cells = [_cell(market, name, value) for value in market.column(name, indices).tolist()]
        if name in overlays or name == "gap":
            slots = [layout.slots[name]] if name in overlays else [FAST, SLOW]
            cells = list(map(_marked, cells, map(any, warming[:, slots])))
        title, style = shortened(name, 20), FAINT
        if name == selection.order:
            title, style = title + ("↓" if selection.descending else "↑"), ACCENT
        elif name in overlays:
            style = line_style(overlays.index(name))
        widest = max([_NARROWEST, width_of(title), *(width_of(text) for text, _ in cells)])
        columns.append(_WatchColumn((title, style), cells, widest + 1))
    return columns


def _fitted(columns: list[_WatchColumn], needed: int, room: int) -> list[_WatchColumn]:
    """Return the columns that fit, always with number `needed`, and a count of the rest."""
    if sum(column.width for column in columns) <= room:
        return columns
    kept = list(columns)
    while kept and sum(column.width for column in kept) + 4 > room:
        kept.pop(-2 if kept[-1] is columns[needed] and len(kept) > 1 else -1)
    blank = [("", "")] * len(columns[0].cells)
    return [*kept, _WatchColumn((f"+{len(columns) - len(kept)}", FAINT), blank, 4)]


def _marked(cell: Span, warming: bool) -> Span:
    return ("~" + cell[0], FAINT) if warming else cell


def _cell(market: MarketState, name: str, value: Any) -> Span:
    field = market.layout.fields.get(name)
    if value is None or value != value:
        return figures.NOTHING, ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return shortened(str(value), 12), ""
    if name == PNL and market.layout.has_backtest:
        return cell_text.signed(value)
    if name == WEIGHT:
        return cell_text.share(value), ""
    if field is None and name in ("change", "gap"):
        return cell_text.percent(value)
    return f"{value:,.0f}" if field and field.type == "int" else figures.price(value), ""
