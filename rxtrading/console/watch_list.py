"""A line for each watched symbol."""

from typing import Any, NamedTuple

import numpy as np

from rxtrading.console import figures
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
from rxtrading.console.layout import CLOSE, FAST, PNL, SLOW
from rxtrading.console.market import Floats, Market
from rxtrading.console.selection import Selection

_LEVELS = np.array(list("▁▂▃▄▅▆"))  # no higher, or the lines of the list would run together
_SHORTEST_SPARK, _LONGEST_SPARK = 5, 48
_NARROWEST = 7  # so that a column seldom changes its width
_MARKS, _TIMED_MARKS = 7, 20  # columns for three signals, without and with their times


class _Column(NamedTuple):
    title: Span
    cells: list[Span]
    width: int


def draw_watch_list(
    canvas: Canvas, state: Market, selection: Selection, timezone: str | None
) -> None:
    """As many symbols as fit around the selected one, and as many columns as fit."""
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
    known = {y: symbol for y, symbol in enumerate(shown, 1) if symbol in state.places}
    for y in set(range(1, len(shown) + 1)) - set(known):
        canvas.put(x + 2, y, "has not traded", FAINT)

    names = state.figures()
    columns = _columns(state, names, list(known.values()), selection)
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
            closes = state.history(state.places[symbol])[-spark:, CLOSE]
            canvas.put_right(x + 2 + spark, y, *sparkline(closes))
        x += 2 + spark
    canvas.put(x + 1, 0, "signals", FAINT)
    for y, symbol in known.items():
        for place, signal in enumerate(list(state.signals.get(symbol, ()))[-3:]):
            arrow, style = ARTEFACT if state.is_artefact(signal) else SIDES[signal.side]
            when = figures.recent(signal.time, state.time, timezone) * (marks == _TIMED_MARKS)
            canvas.put(x + 1 + place * (len(when) + 2), y, arrow + when, style)


def sparkline(closes: Floats) -> Span:
    """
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
    state: Market, names: list[str], symbols: list[str], selection: Selection
) -> list[_Column]:
    layout, places = state.layout, np.array([state.places[symbol] for symbol in symbols], int)
    warming = state.bar_counts[places, None] < state.warm_up(places)
    overlays = [series.name for series in layout.series if series.panel is None]
    columns = []
    for name in names:
        cells = [_cell(state, name, value) for value in state.figure(name, places).tolist()]
        if name in overlays or name == "gap":
            slots = [layout.slots[name]] if name in overlays else [FAST, SLOW]
            cells = list(map(_marked, cells, map(any, warming[:, slots])))
        title, style = shortened(name, 20), FAINT
        if name == selection.order:
            title, style = title + ("↓" if selection.descending else "↑"), ACCENT
        elif name in overlays:
            style = line_style(overlays.index(name))
        widest = max([_NARROWEST, width_of(title), *(width_of(text) for text, _ in cells)])
        columns.append(_Column((title, style), cells, widest + 1))
    return columns


def _fitted(columns: list[_Column], needed: int, room: int) -> list[_Column]:
    """The columns that fit, number `needed` among them, and a count of those that do not."""
    if sum(column.width for column in columns) <= room:
        return columns
    kept = list(columns)
    while kept and sum(column.width for column in kept) + 4 > room:
        kept.pop(-2 if kept[-1] is columns[needed] and len(kept) > 1 else -1)
    blank = [("", "")] * len(columns[0].cells)
    return [*kept, _Column((f"+{len(columns) - len(kept)}", FAINT), blank, 4)]


def _marked(cell: Span, warming: bool) -> Span:
    return ("~" + cell[0], FAINT) if warming else cell


def _cell(state: Market, name: str, value: Any) -> Span:
    field = state.layout.fields.get(name)
    if value is None or value != value:
        return figures.NOTHING, ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return shortened(str(value), 12), ""
    if name == PNL and state.layout.has_backtest:
        return figures.signed(value)
    if field is None and name in ("change", "gap"):
        return figures.percent(value)
    return f"{value:,.0f}" if field and field.type == "int" else figures.price(value), ""
