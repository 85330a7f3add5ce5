"""One symbol's chart as a PNG or SVG file. matplotlib draws it, so it needs no browser."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from rxtrading.charts import figures
from rxtrading.charts.candles import Floats, fill_candles, price_range
from rxtrading.charts.layout import (
    CANDLE,
    FAINT,
    FALLING,
    GRID,
    RISING,
    ChartLayout,
    Line,
    SymbolSeries,
)
from rxtrading.core.streams.scope import log
from rxtrading.core.text import printable
from rxtrading.core.time import DAY, MINUTE

_LABEL_WIDTH = 1 / 25  # the share of the time axis that "▼ Sell" takes
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#d1d5db",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.left": False,
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.15,
    "grid.color": GRID,
    "svg.fonttype": "none",
    "svg.hashsalt": "rxtrading",  # so that the same chart is the same file
    "text.parse_math": False,  # a symbol may have dollar signs
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "ytick.left": False,
    "ytick.labelleft": False,
    "ytick.labelright": True,
}


def picture(layout: ChartLayout, series: SymbolSeries, format: str) -> bytes:
    return image(lambda: figure_of(layout, series), format)


def image(draw: Callable[[], Figure], format: str) -> bytes:
    """Return the bytes of the image file of a figure, which is drawn in our style."""
    file = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings(record=True) as warned:
        draw().savefig(file, format=format, metadata={"Date": None})
    if warned:  # such as a letter that the font lacks
        log.warning("%s", warned[0].message)
    return file.getvalue()


def figure_of(layout: ChartLayout, series: SymbolSeries) -> Figure:
    """Draw the figure. Bars are evenly spaced, so nights and weekends leave no gaps."""
    heights, further = layout.heights, layout.panels[1:]
    figure = Figure(figsize=(14, 7 + 1.8 * len(further)), dpi=120, layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    candles = _candles(series)
    opens, highs, lows, closes = candles.T
    prices, at = panels[0], np.arange(len(closes))
    colours = np.where(closes >= opens, RISING, FALLING).tolist()
    body = min(640 / len(at), 14)  # in points

    prices.vlines(at, lows, highs, colours, linewidth=min(body / 3, 1), gid="wicks")
    prices.vlines(at, opens, closes, colours, linewidth=body, gid="bodies")
    prices.scatter(at, closes, body**2, colours, marker="_", linewidths=0.7)  # a flat bar shows too
    if np.isnan(series.values["open"]).all():
        prices.plot(closes, color=FAINT, linewidth=1, label="close", gid="closes")
    warm_lines = _draw_price_lines(prices, layout.panels[0], series)
    prices.set_ylim(price_range(candles, warm_lines))
    prices.set_xlim(-1, max(len(at), 20))
    prices.ticklabel_format(axis="y", useOffset=False)
    _draw_signals(prices, series)
    if layout.has_volume:
        volumes = np.nan_to_num(series.values["volume"])
        panels[1].vlines(at, 0, volumes, colours, linewidth=body, alpha=0.6, gid="volumes")
        panels[1].set_ylim(bottom=0)
        panels[1].set_ylabel("volume", color=FAINT)
        panels[1].yaxis.set_label_position("right")
        panels[1].yaxis.set_major_formatter(lambda shares, _: figures.amount(shares))
    for axes, lines in zip(panels[len(panels) - len(further) :], further, strict=True):
        for line in lines:
            _draw_line(axes, line, series.values[line.name])
    for axes in panels:
        if axes.lines:
            columns = 4 if axes is prices else 6  # the title takes the rest
            axes.legend(
                loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, borderpad=0
            )

    zone = layout.timezone
    panels[-1].set_xticks(*_time_labels(series.starts, zone))
    form = "%d %b %Y" if layout.days.daily else "%d %b %Y %H:%M"
    span = (figures.moment(start, zone, form) for start in series.starts[[0, -1]])
    caption = f"{layout.caption(series)}, {' to '.join(span)}"
    panels[-1].set_xlabel(
        caption + f" ({layout.clock})" * bool(layout.clock), color=FAINT, labelpad=8
    )
    title = f"{printable(series.symbol)[:30]}  {_in_full(closes[-1])}"
    prices.set_title(title, loc="left", size=16, weight="bold")
    return figure


def _in_full(value: float) -> str:
    """A picture has room for the cents of a large price, which a cell of the console lacks."""
    return f"{value:,.2f}" if 1e5 <= abs(value) < 1e15 else figures.price(value)


def _candles(series: SymbolSeries) -> Floats:
    return fill_candles(np.column_stack([series.values[name] for name in CANDLE]))


def _draw_line(axes: Axes, line: Line, values: Floats, state: str = "") -> None:
    known = values[np.isfinite(values)]
    state = state or (_in_full(values[-1]) if len(known) else "warming up")
    label = f"{printable(line.name)[:30]} {state}"
    axes.plot(values, color=line.colour, linewidth=1.6, label=label, gid=line.name)


def _draw_price_lines(axes: Axes, lines: list[Line], series: SymbolSeries) -> Floats:
    """Draw the price panel's lines, dotted during warm-up. Return their warm values."""
    numbers = series.numbers
    for line in lines:
        needed = series.warm_up[line.name]
        state = f"warming up, {series.total} of {needed} bars" * (series.total < needed)
        _draw_line(axes, line, series.warm(line.name), state)
        if numbers[0] < needed:
            cold_values = np.where(numbers <= needed, series.values[line.name], np.nan)
            axes.plot(cold_values, ":", color=line.colour)
    if cold := int((numbers < max(series.warm_up.values(), default=0)).sum()):
        axes.axvspan(-1, cold, color="#f5f6f8", zorder=0, label="EMAs climb from zero")
    return np.array([series.warm(line.name) for line in lines])


def _draw_signals(axes: Axes, series: SymbolSeries) -> None:
    """Mark each Buy and Sell. Two that are too close for their labels get only arrows."""
    bottom, top = axes.get_ylim()
    room, width = (top - bottom) * 0.12, max(len(series.starts), 20) * _LABEL_WIDTH
    marked, buys = series.marks.rows, series.marks.sides > 0
    _, highs, lows, _ = _candles(series).T
    for at, buy in zip(marked, buys, strict=True):
        alone = len(marked[(buys == buy) & (abs(marked - at) < width)]) == 1
        low, high = lows[at], highs[at]
        lift = 30 if alone else 4
        axes.annotate(
            "▲" + " Buy" * alone if buy else "▼" + " Sell" * alone,
            (at, max(low, bottom + room * alone) if buy else min(high, top - room * alone)),
            (0, -lift if buy else lift),
            textcoords="offset points",
            ha="center",
            va="top" if buy else "bottom",
            color=RISING if buy else FALLING,
            arrowprops={"arrowstyle": "-", "color": "black", "linewidth": 0.7} if alone else None,
            weight="bold",
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8 * alone, "pad": 1},
        )


def _time_labels(starts: NDArray[np.int64], timezone: str | None) -> tuple[list[int], list[str]]:
    """Label the first bar of each day, month or year, then round times where there is room."""
    spacing = min(np.diff(starts), default=MINUTE)
    form = "%H:%M" if spacing >= MINUTE else "%H:%M:%S"
    span = starts[-1] - starts[0]
    turn = "%Y" if span > 3000 * DAY else "%b %Y" if span > 200 * DAY else "%d %b"
    days = [figures.moment(start, timezone, turn) for start in starts]
    turns = [at for at, day in enumerate(days) if not at or day != days[at - 1]]
    rounds = [
        at
        for minutes in (360, 120, 60, 30, 15, 5, 1, 0)
        for at, start in enumerate(starts if spacing < DAY * 0.9 and span <= 200 * DAY else ())
        if (_is_round(start, minutes, timezone) if minutes else len(starts) < 100)
    ]
    labels: dict[int, str] = {}
    for at in [*turns, *rounds]:
        if all(abs(at - taken) >= max(len(starts), 20) / 18 for taken in labels):
            labels[at] = days[at] if at in turns else figures.moment(starts[at], timezone, form)
    return sorted(labels), [labels[at] for at in sorted(labels)]


def _is_round(start: float, minutes: int, timezone: str | None) -> bool:
    hour, minute, second = map(int, figures.moment(start, timezone, "%H %M %S").split())
    return not second and not (hour * 60 + minute) % minutes
