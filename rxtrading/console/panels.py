"""Lines in Braille, and the panels below the candles for those that need an axis of their own."""

from collections.abc import Sequence

import numpy as np

from rxtrading.console import figures
from rxtrading.console.canvas import FAINT, Canvas, line_style, shortened
from rxtrading.console.layout import Layout, Series
from rxtrading.console.market import Floats

STEP = 2  # columns for each bar
AXIS = 11  # columns for an axis and its labels

_LOWEST, _HIGHEST = 4, 8  # lines for a panel, with its title
_BRAILLE = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))  # by a dot's line and column

Dots = dict[tuple[int, int], int]
"""Shared by the lines of a plot, so that none rubs out another."""


def draw_line(plot: Canvas, rows: Floats, style: str, dots: Dots) -> None:
    """`rows` are distances from the top. Braille has two dots across a cell and four down."""
    if not len(rows):
        return
    # A steep line needs several dots in one column.
    steps = STEP * 2 * int(np.clip(np.nanmax(abs(np.diff(rows)), initial=1), 1, 8))
    bars = np.arange((len(rows) - 1) * steps + 1) / steps
    down = np.interp(bars, np.arange(len(rows)), rows) * 4
    visible = (down >= 0) & (down < plot.height * 4)
    across = (bars[visible] * STEP * 2).round().astype(int)
    for x, y in dict.fromkeys(
        zip(across.tolist(), down[visible].astype(int).tolist(), strict=True)
    ):
        cell = x // 2, y // 4
        dots[cell] = dots.get(cell, 0x2800) | _BRAILLE[y % 4][x % 2]
        plot.dot(*cell, chr(dots[cell]), style)


def panels_of(layout: Layout, bars: Floats) -> list[list[Series]]:
    """A field of no stated type gets a panel once it has shown a number."""
    panels: dict[str, list[Series]] = {}
    for series in layout.series:
        field = layout.fields.get(series.name)
        is_number = not field or field.type != "any" or not np.isnan(bars[:, series.slot]).all()
        if series.panel and is_number:
            panels.setdefault(series.panel, []).append(series)
    return list(panels.values())


def fitting(count: int, height: int) -> tuple[int, int]:
    """How many of `count` panels are shown, and the lines of each. Candles keep half the room."""
    shown = min(count, (height + 1) // 2 // _LOWEST)
    return shown, min(max(height // (shown + 2), _LOWEST), _HIGHEST)


def draw_panel(canvas: Canvas, panel: Sequence[Series], bars: Floats, hidden: int) -> None:
    """`hidden` counts the panels that found no room."""
    values = bars[:, [series.slot for series in panel]]
    x = 0
    for at, series in enumerate(panel):
        latest = figures.price(values[-1, at] if len(values) else np.nan)
        spans = [(shortened(series.name, 24), line_style(at)), (f" {latest}  ", "")]
        x = canvas.write(x, 0, spans)
    width = canvas.width - AXIS
    canvas.put(x - 1, 0, "╌" * (width - x + 1), FAINT)
    if hidden and x < width:
        canvas.put(width + 1, 0, f"+{hidden} more", FAINT)
    plot, known = canvas.area(0, 1, width), values[np.isfinite(values)]
    for y in range(plot.height):
        canvas.dot(width, 1 + y, "│", FAINT)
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
        canvas.put(width, 1 + y, f"├ {figures.price(value)}", FAINT)
    dots: Dots = {}
    for at in reversed(range(len(panel))):
        draw_line(plot, shares[:, at] * reach, line_style(at), dots)
