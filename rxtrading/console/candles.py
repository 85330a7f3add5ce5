"""The chart of one symbol: candles, lines, signals and axes, with panels below."""

import math
from collections.abc import Sequence

import numpy as np

from rxtrading.charts.candles import fill_candles, price_range
from rxtrading.console import figures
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
from rxtrading.console.layout import CLOSE, HIGH, LOW, OPEN, START, TIME
from rxtrading.console.market import Floats, Market
from rxtrading.console.panels import AXIS, STEP, Dots, draw_line, draw_panel, fitting, panels_of
from rxtrading.core.records import Bar, Signal
from rxtrading.core.time import DAY, MINUTE

_BODY = {(True, True): "█", (True, False): "▀", (False, True): "▄"}  # by the halves that it fills
_WICK = {(True, True): "│", (True, False): "╵", (False, True): "╷"}


def draw_chart(
    canvas: Canvas,
    market: Market,
    symbol: str,
    forming: Bar | None,
    first_panel: int,
    timezone: str | None,
    colour: bool,
) -> int:
    """The latest bars that fit, then the one that is `forming`. Returns the panels left out."""
    place = market.places.get(symbol)
    if place is None or not (market.bar_counts[place] or forming):
        canvas.titled(shortened(symbol, 24)).put(1, 1, "No bar has closed yet.", FAINT)
        return 0
    places, width = np.array([place]), canvas.width - AXIS
    bars = _with_forming(market.history(place), forming)[-max(1, width // STEP) :]
    bars[:, OPEN : CLOSE + 1] = fill_candles(bars[:, OPEN : CLOSE + 1])
    closed = bars[~np.isnan(bars[:, TIME])]
    count, needed = int(market.bar_counts[place]), market.warm_up(places)[0]
    warm = np.arange(count - len(closed) + 1, count + 1)[:, None] >= needed
    warm_lines = np.where(warm, closed, np.nan)
    overlays = [series for series in market.layout.series if series.panel is None]
    panels = panels_of(market.layout, closed)
    shown, each = fitting(len(panels), canvas.height - 2)
    last, latest = float(market.last_prices(places)[0]), market.latest(places)[0]
    lines = warm_lines[:, [series.slot for series in overlays]]
    scale = _Scale(bars, lines, last, canvas.height - 2 - shown * each)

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
    dots: Dots = {}
    for at, (_, slot, _) in reversed(list(enumerate(overlays))):
        if not warm[:, slot].all():
            draw_line(plot, scale.rows(closed[:, slot]), f"{FAINT} {line_style(at)}", dots)
        draw_line(plot, scale.rows(warm_lines[:, slot]), f"bold {line_style(at)}", dots)
    # A bar with no prices goes above the plot, out of sight.
    rows = np.nan_to_num(scale.rows(bars[:, OPEN : CLOSE + 1]), nan=-1).clip(-1, scale.height + 1)
    _draw_candles(plot, rows, bars[:, CLOSE] >= bars[:, OPEN], len(closed), colour)
    signals = [each for each in market.signals.get(symbol, ()) if not market.is_artefact(each)]
    _draw_signals(plot, rows, bars[:, TIME], signals)
    hidden = len(panels) - shown
    for at in range(shown):
        panel = panels[(first_panel * bool(hidden) + at) % len(panels)]
        area = body.area(0, scale.height + at * each, height=each)
        draw_panel(area, panel, closed, hidden * (at == shown - 1))
    return hidden


def _with_forming(bars: Floats, forming: Bar | None) -> Floats:
    """It has no time yet, and no indicators."""
    if forming is None or (len(bars) and forming.start < bars[-1, START]):
        return bars
    row = np.full(bars.shape[1], np.nan)
    row[START], row[OPEN : CLOSE + 1] = forming.start, forming[2:6]
    return np.vstack([bars, row])


class _Scale:
    """The price axis, and where a price falls on it."""

    def __init__(self, bars: Floats, lines: Floats, last: float, height: int) -> None:
        self.low, self.high = price_range(bars[:, OPEN : CLOSE + 1], lines, last)
        self.height = height

    def rows(self, prices: Floats | float) -> Floats:
        """Distances from the top, in lines of text."""
        return np.asarray((self.high - prices) / (self.high - self.low) * self.height)


def _state_of(value: float, count: int, needed: float, scale: _Scale) -> Span:
    if count < needed:
        return f"warming up {count}/{needed:.0f}", FAINT
    if math.isnan(value):
        return "warming up", FAINT
    where = " ↓" if value < scale.low else " ↑" if value > scale.high else ""
    return figures.price(value) + where, ""


def _draw_price_axis(canvas: Canvas, x: int, scale: _Scale, last: float) -> None:
    """Round prices, each on the line that holds it."""
    for y in range(scale.height):
        canvas.dot(x, y, "│", FAINT)
    least = (scale.high - scale.low) / scale.height * (1.5 if scale.height < 12 else 2.5)
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= least)
    decimals = max(2 if scale.high < 1e5 else 0, -math.floor(math.log10(step)))
    for multiple in range(math.ceil(scale.low / step), math.floor(scale.high / step) + 1):
        label = f"{multiple * step:,.{decimals}f}"
        label = label if len(label) < AXIS - 1 else f"{multiple * step:.4g}"
        canvas.put(x, min(int(scale.rows(multiple * step)), scale.height - 1), f"┤ {label}", FAINT)
    if not math.isnan(last):
        y = int(scale.rows(last))
        canvas.put(0, y, "┈" * x + "┤".ljust(AXIS), FAINT)
        canvas.put(x + 1, y, f" {figures.price(last)} ", "bold reverse")


def _draw_time_axis(canvas: Canvas, starts: list[float], timezone: str | None) -> None:
    """A label on every sixth bar or so, tied to the bar so that it scrolls with it."""
    spacing = min(np.diff(starts), default=MINUTE)
    form = "%d %b" if spacing >= DAY * 0.9 else "%H:%M" if spacing >= MINUTE else "%H:%M:%S"
    free, day_before = 0, None
    for bar, start in enumerate(starts):
        is_round = start // (6 * spacing) != starts[bar - 1] // (6 * spacing) or len(starts) < 6
        if is_round and bar * STEP >= free:
            day = figures.moment(start, timezone, "%d %b")
            turned = day_before not in (None, day)
            label = "╵" + (day if turned else figures.moment(start, timezone, form))
            if bar * STEP + len(label) <= canvas.width:
                free = canvas.put(bar * STEP, 0, label, "bold" if turned else FAINT) + 2
            day_before = day


def _draw_candles(
    plot: Canvas, rows: Floats, rising: np.ndarray, forming: int, colour: bool
) -> None:
    """An arrow ends a candle that goes on beyond the axis. Number `forming` is faint."""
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
            plot.dot(bar * STEP, y, glyph, style)


def _draw_signals(plot: Canvas, rows: Floats, times: Floats, signals: Sequence[Signal]) -> None:
    """A Buy under its bar and a Sell over it, or on the other side where there is no room."""
    for signal in signals:
        for bar in np.flatnonzero(times == float(signal.time))[:1].tolist():
            over, under = int(rows[bar, HIGH - OPEN]) - 1, int(rows[bar, LOW - OPEN]) + 1
            choices = (under, over) if signal.side == "buy" else (over, under)
            y = next((y for y in choices if 0 <= y < plot.height), 0)
            arrow, style = SIDES[signal.side]
            word, x = signal.side.upper(), bar * STEP
            if x + 1 + len(word) <= plot.width:
                plot.put(x, y, arrow + word, f"{style} reverse")
            else:
                plot.put_right(x + 1, y, word + arrow, f"{style} reverse")
