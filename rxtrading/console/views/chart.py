"""The chart of one symbol: candles, lines, signals and axes, with panels below."""

import math
from collections.abc import Sequence

import numpy as np

from rxtrading.charts import figures
from rxtrading.charts.candles import fill_candles, price_range
from rxtrading.console.canvas import (
    FAINT,
    FALLING,
    RISING,
    SIDES,
    Canvas,
    Span,
    line_style,
    shortened,
)
from rxtrading.console.holdings import Floats
from rxtrading.console.layout import CLOSE, HIGH, LOW, OPEN, START, TIME, ChartLine, FieldLayout
from rxtrading.console.market import MarketState
from rxtrading.core.records import Bar, Signal
from rxtrading.core.time import DAY, MINUTE

_BODY = {(True, True): "█", (True, False): "▀", (False, True): "▄"}  # by the halves that it fills
_WICK = {(True, True): "│", (True, False): "╵", (False, True): "╷"}

_BAR_WIDTH = 2  # columns for each bar
AXIS_WIDTH = 11  # columns for an axis and its labels

_LOWEST, _HIGHEST = 4, 8  # lines for a panel, with its title
_BRAILLE = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))  # by a dot's line and column

_Dots = dict[tuple[int, int], int]
"""The Braille dots set in each cell. A plot's lines share them, so that none erases another."""


def draw_chart(
    canvas: Canvas,
    market: MarketState,
    symbol: str,
    forming: Bar | None,
    first_panel: int,
    timezone: str | None,
    colour: bool,
) -> int:
    """Draw the latest bars and the `forming` one. Return how many panels did not fit."""
    index = market.indices.get(symbol)
    if index is None or not (market.bar_counts[index] or forming):
        canvas.titled(shortened(symbol, 24)).put(1, 1, "No bar has closed yet.", FAINT)
        return 0
    indices, width = np.array([index]), canvas.width - AXIS_WIDTH
    bars = _with_forming(market.history(index), forming)[-max(1, width // _BAR_WIDTH) :]
    bars[:, OPEN : CLOSE + 1] = fill_candles(bars[:, OPEN : CLOSE + 1])
    closed = bars[~np.isnan(bars[:, TIME])]
    count, needed = int(market.bar_counts[index]), market.warm_up(indices)[0]
    warm = np.arange(count - len(closed) + 1, count + 1)[:, None] >= needed
    warm_lines = np.where(warm, closed, np.nan)
    overlays = [series for series in market.layout.series if series.panel is None]
    panels = _panels_of(market.layout, closed)
    shown, each = _fit_panels(len(panels), canvas.height - 2)
    last, latest = float(market.last_prices(indices)[0]), market.latest(indices)[0]
    lines = warm_lines[:, [series.slot for series in overlays]]
    scale = _PriceScale(bars, lines, last, canvas.height - 2 - shown * each)

    legend: list[Span] = []
    for at, (name, slot, _) in enumerate(overlays):
        state = _state_of(latest[slot], count, needed[slot], scale)
        legend += [(f"  {name} ", line_style(at)), state]
    body = canvas.titled(shortened(symbol, 24), *legend)
    if scale.height < 2:
        return 0
    plot = body.area(0, 0, width, scale.height)
    _draw_price_axis(body, width, scale, last)
    _draw_time_axis(body.area(0, body.height - 1, width), bars[:, START].tolist(), timezone)
    dots: _Dots = {}
    for at, (_, slot, _) in reversed(list(enumerate(overlays))):
        if not warm[:, slot].all():
            _draw_line(plot, scale.rows(closed[:, slot]), f"{FAINT} {line_style(at)}", dots)
        _draw_line(plot, scale.rows(warm_lines[:, slot]), f"bold {line_style(at)}", dots)
    # A bar with no prices goes above the plot, out of sight.
    rows = np.nan_to_num(scale.rows(bars[:, OPEN : CLOSE + 1]), nan=-1).clip(-1, scale.height + 1)
    _draw_candles(plot, rows, bars[:, CLOSE] >= bars[:, OPEN], len(closed), colour)
    signals = [each for each in market.signals.get(symbol, ()) if not market.is_artefact(each)]
    _draw_signals(plot, rows, bars[:, TIME], signals)
    hidden = len(panels) - shown
    for at in range(shown):
        panel = panels[(first_panel * bool(hidden) + at) % len(panels)]
        area = body.area(0, scale.height + at * each, height=each)
        _draw_panel(area, panel, closed, hidden * (at == shown - 1))
    return hidden


def _with_forming(bars: Floats, forming: Bar | None) -> Floats:
    """Append the forming bar, which has no time and no indicators yet."""
    if forming is None or (len(bars) and forming.start < bars[-1, START]):
        return bars
    row = np.full(bars.shape[1], np.nan)
    row[START], row[OPEN : CLOSE + 1] = forming.start, forming[2:6]
    return np.vstack([bars, row])


class _PriceScale:
    """The price axis, and where a price falls on it."""

    def __init__(self, bars: Floats, lines: Floats, last: float, height: int) -> None:
        self.low, self.high = price_range(bars[:, OPEN : CLOSE + 1], lines, last)
        self.height = height

    def rows(self, prices: Floats | float) -> Floats:
        """Return the prices' distances from the top, in lines of text."""
        return np.asarray((self.high - prices) / (self.high - self.low) * self.height)


def _state_of(value: float, count: int, needed: float, scale: _PriceScale) -> Span:
    if count < needed:
        return f"warming up {count}/{needed:.0f}", FAINT
    if math.isnan(value):
        return "warming up", FAINT
    where = " ↓" if value < scale.low else " ↑" if value > scale.high else ""
    return figures.price(value) + where, ""


def _draw_price_axis(canvas: Canvas, x: int, scale: _PriceScale, last: float) -> None:
    """Label the axis with round prices, and mark the last price."""
    for y in range(scale.height):
        canvas.dot(x, y, "│", FAINT)
    least = (scale.high - scale.low) / scale.height * (1.5 if scale.height < 12 else 2.5)
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= least)
    decimals = max(2 if scale.high < 1e5 else 0, -math.floor(math.log10(step)))
    for multiple in range(math.ceil(scale.low / step), math.floor(scale.high / step) + 1):
        label = f"{multiple * step:,.{decimals}f}"
        label = label if len(label) < AXIS_WIDTH - 1 else f"{multiple * step:.4g}"
        canvas.put(x, min(int(scale.rows(multiple * step)), scale.height - 1), f"┤ {label}", FAINT)
    if not math.isnan(last):
        y = int(scale.rows(last))
        canvas.put(0, y, "┈" * x + "┤".ljust(AXIS_WIDTH), FAINT)
        canvas.put(x + 1, y, f" {figures.price(last)} ", "bold reverse")


def _draw_time_axis(canvas: Canvas, starts: list[float], timezone: str | None) -> None:
    """Label about every sixth bar. A label belongs to its bar, and scrolls with it."""
    spacing = min(np.diff(starts), default=MINUTE)
    form = "%d %b" if spacing >= DAY * 0.9 else "%H:%M" if spacing >= MINUTE else "%H:%M:%S"
    free, day_before = 0, None
    for bar, start in enumerate(starts):
        is_round = start // (6 * spacing) != starts[bar - 1] // (6 * spacing) or len(starts) < 6
        if is_round and bar * _BAR_WIDTH >= free:
            day = figures.moment(start, timezone, "%d %b")
            turned = day_before not in (None, day)
            label = "╵" + (day if turned else figures.moment(start, timezone, form))
            if bar * _BAR_WIDTH + len(label) <= canvas.width:
                free = canvas.put(bar * _BAR_WIDTH, 0, label, "bold" if turned else FAINT) + 2
            day_before = day


def _draw_candles(
    plot: Canvas, rows: Floats, rising: np.ndarray, forming: int, colour: bool
) -> None:
    """Draw the candles, number `forming` faintly. An arrow ends one that leaves the plot."""
    halves = np.floor(rows * 2).astype(int).tolist()
    for bar, (opened, high, low, closed) in enumerate(halves):
        style = (RISING if rising[bar] else FALLING) + f" {FAINT}" * (bar == forming)
        top, bottom = sorted((opened, closed))
        for y in range(max(0, high // 2), min(low // 2 + 1, plot.height)):
            upper, lower = 2 * y, 2 * y + 1
            glyph = _BODY.get((top <= upper <= bottom, top <= lower <= bottom))
            if glyph and not colour and not rising[bar]:
                glyph = "░"
            glyph = glyph or _WICK[high <= upper <= low, high <= lower <= low]
            if y != closed // 2:
                glyph = "↑" if high < 0 == y else "↓" if y + 1 == plot.height <= low // 2 else glyph
            plot.dot(bar * _BAR_WIDTH, y, glyph, style)


def _draw_signals(plot: Canvas, rows: Floats, times: Floats, signals: Sequence[Signal]) -> None:
    """Draw a Buy under its bar and a Sell over it, or on the other side if there is no room."""
    for signal in signals:
        for bar in np.flatnonzero(times == float(signal.time))[:1].tolist():
            over, under = int(rows[bar, HIGH - OPEN]) - 1, int(rows[bar, LOW - OPEN]) + 1
            choices = (under, over) if signal.side == "buy" else (over, under)
            y = next((y for y in choices if 0 <= y < plot.height), 0)
            arrow, style = SIDES[signal.side]
            word, x = signal.side.upper(), bar * _BAR_WIDTH
            if x + 1 + len(word) <= plot.width:
                plot.put(x, y, arrow + word, f"{style} reverse")
            else:
                plot.put_right(x + 1, y, word + arrow, f"{style} reverse")


def _draw_line(
    plot: Canvas, rows: Floats, style: str, dots: _Dots, spacing: float = _BAR_WIDTH
) -> None:
    """Draw a line through `rows`, which are distances from the top, in Braille's 2 by 4 dots."""
    if not len(rows):
        return
    # A steep line needs several dots in one column.
    steps = (
        2
        * math.ceil(max(spacing, _BAR_WIDTH))
        * int(np.clip(np.nanmax(abs(np.diff(rows)), initial=1), 1, 8))
    )
    bars = np.arange((len(rows) - 1) * steps + 1) / steps
    down = np.interp(bars, np.arange(len(rows)), rows) * 4
    visible = (down >= 0) & (down < plot.height * 4)
    across = (bars[visible] * spacing * 2).round().astype(int)
    for x, y in dict.fromkeys(
        zip(across.tolist(), down[visible].astype(int).tolist(), strict=True)
    ):
        cell = x // 2, y // 4
        dots[cell] = dots.get(cell, 0x2800) | _BRAILLE[y % 4][x % 2]
        plot.dot(*cell, chr(dots[cell]), style)


def _panels_of(layout: FieldLayout, bars: Floats) -> list[list[ChartLine]]:
    """Group the lines by panel. A field of unknown type counts once it has held a number."""
    panels: dict[str, list[ChartLine]] = {}
    for series in layout.series:
        field = layout.fields.get(series.name)
        is_number = not field or field.type != "any" or not np.isnan(bars[:, series.slot]).all()
        if series.panel and is_number:
            panels.setdefault(series.panel, []).append(series)
    return list(panels.values())


def _fit_panels(count: int, height: int) -> tuple[int, int]:
    """Return how many panels fit, and the height of each. The candles keep half the room."""
    shown = min(count, (height + 1) // 2 // _LOWEST)
    return shown, min(max(height // (shown + 2), _LOWEST), _HIGHEST)


def _draw_panel(canvas: Canvas, panel: Sequence[ChartLine], bars: Floats, hidden: int) -> None:
    """Draw a panel's lines and axis. `hidden` is the number of panels that did not fit."""
    values = bars[:, [series.slot for series in panel]]
    x = 0
    for at, series in enumerate(panel):
        latest = figures.price(values[-1, at] if len(values) else np.nan)
        spans = [(shortened(series.name, 24), line_style(at)), (f" {latest}  ", "")]
        x = canvas.write(x, 0, spans)
    width = canvas.width - AXIS_WIDTH
    canvas.put(x - 1, 0, "╌" * (width - x + 1), FAINT)
    if hidden and x < width:
        canvas.put(width + 1, 0, f"+{hidden} more", FAINT)
    draw_values(canvas.area(0, 1), values)


def draw_values(canvas: Canvas, values: Floats, spacing: float = _BAR_WIDTH) -> None:
    """Draw each column of `values` as a line, `spacing` columns to a value, and their axis."""
    width = canvas.width - AXIS_WIDTH
    plot, known = canvas.area(0, 0, width), values[np.isfinite(values)]
    for y in range(plot.height):
        canvas.dot(width, y, "│", FAINT)
    if not len(known):
        return
    low, high = float(known.min()), float(known.max())
    shares = (high - values) / (high - low) if high > low else values * 0 + 0.5
    reach = plot.height - 0.25  # from the first dot to the last
    labels = {0: high, plot.height - 1: low} if high > low else {int(reach / 2): low}
    if low < 0 < high and (zero := int(high / (high - low) * reach)) not in labels:
        labels[zero] = 0.0
        plot.put(0, zero, "┈" * width, FAINT)
    for y, value in labels.items():
        canvas.put(width, y, f"├ {figures.price(value)}", FAINT)
    dots: _Dots = {}
    for at in reversed(range(values.shape[1])):
        _draw_line(plot, shares[:, at] * reach, line_style(at), dots, spacing)
