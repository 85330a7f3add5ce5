"""`chart`, which draws any bars with their indicators."""

import os
from typing import Any

import numpy as np
from reactivex import Observable

from rxtrading.charts import pages
from rxtrading.charts.layout import (
    FAINT,
    FALLING,
    GRID,
    RISING,
    ChartLayout,
    SymbolSeries,
    panels_of,
)
from rxtrading.core.errors import InputError, ParameterError, check_count
from rxtrading.core.joining import joined
from rxtrading.core.schema import BARS
from rxtrading.core.streams.stream import schema_of
from rxtrading.core.symbols import Symbols
from rxtrading.core.text import printable
from rxtrading.core.time import parse_zone
from rxtrading.core.trading_days import days_of
from rxtrading.engine.expression import Indicator, looks_across
from rxtrading.io.market.read import read_bars
from rxtrading.io.market.spec import ReadSpec
from rxtrading.io.sinks.frames import run_to_end
from rxtrading.io.tables.frame_table import FrameColumns, FrameTable, is_frame
from rxtrading.operators.base.indicator_stage import check_bars
from rxtrading.operators.filters import only_symbols
from rxtrading.operators.with_indicators import with_indicators

MAX_PAGE_BARS = 3_000_000
MOST_IN_A_PICTURE = 5_000
IN_A_PICTURE = 500

_PIXELS = 72  # for each unit of a panel's height


def chart(
    bars: Any,
    /,
    *,
    symbol: str | None = None,
    last: int | None = None,
    timezone: str | None = None,
    **indicators: Indicator,
) -> "Chart":
    """Run `bars` to their end, and chart them with their further fields and these `indicators`.

    It shows in a notebook, and `.save(path)` writes it. It needs the `chart` extra.

    Args:
        bars: A pipeline of bars, or a frame of them.
        symbol: Draw only this symbol. A page offers all symbols, and a picture needs one.
        last: Draw only this many of each symbol's latest bars. Indicators still see them all.
        timezone: The clock of the time axis. By default the zone of the bars, or else UTC.

    >>> from rxtrading import bars, synthetic_market
    >>> from rxtrading.indicators import ema, rsi
    >>> chart(synthetic_market(5000, symbols=2).pipe(bars()), mean=ema(5), rsi=rsi(5))
    <Chart of 2 symbols, with mean | rsi>
    """
    parse_zone(timezone)
    compares = any(map(looks_across, indicators.values()))
    if not isinstance(bars, Observable):
        bars = bars_of(bars, compares, "chart")
    check_bars("chart", schema_of(bars))
    if last is not None:
        check_count("last", last)
    stages = [with_indicators(**indicators)] if indicators else []
    if symbol is not None:  # an indicator that compares symbols must see them all
        stages.insert(compares, only_symbols([symbol]))
    bars = bars.pipe(*stages)
    bursts, schema = run_to_end(bars)
    rows = joined(bursts, Symbols())
    if not len(rows):
        raise InputError(f"there is no bar{f' of {symbol!r}' * bool(symbol)} to chart")
    days = days_of(rows, schema, timezone, "chart")
    return Chart(ChartLayout(rows, panels_of(rows, schema), days, schema.width, last))


def bars_of(frame: Any, merge: bool, caller: str) -> Observable[Any]:
    """Read a frame as bars, and keep its other columns as fields."""
    if not is_frame(frame):
        raise ParameterError(
            f"{caller} takes a pipeline or a frame of bars, not {type(frame).__name__}"
        )
    match = ReadSpec.from_arguments([frame], "bars", {}).matcher()
    unused = FrameTable(FrameColumns(frame), match, None).header.unused()
    kept = [name for name in unused if name not in (BARS.names or ())]
    return read_bars(frame, keep=kept, merge=merge)


class Chart:
    """A chart of candles and lines. It displays itself in a notebook."""

    def __init__(self, layout: ChartLayout) -> None:
        self._layout = layout

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a page that can be zoomed, as `.html`, or one symbol as a `.png` or `.svg`."""
        format = pages.format_of(path, "a chart's file", "html", "png", "svg")
        pages.save(path, self._page().encode() if format == "html" else self._picture(format))

    def _repr_html_(self) -> str:
        return pages.framed(self._page(), sum(_heights(self._layout)) + 150)

    def __repr__(self) -> str:
        count = len(np.unique(self._layout.bars.codes))
        panels = (", ".join(line.name for line in panel) for panel in self._layout.panels if panel)
        lines = " | ".join(panels) or "no lines"
        return f"<Chart of {count:,} symbol{'s' * (count != 1)}, with {lines}>"

    def _page(self) -> str:
        return pages.render(pages.FOLDER / "chart.html", **page_values(self._layout))

    def _picture(self, format: str) -> bytes:
        from rxtrading.charts.picture import picture  # loads matplotlib

        last = check_count(
            "a picture's bars", self._layout.last or IN_A_PICTURE, 1, MOST_IN_A_PICTURE
        )
        series, *others = self._layout.series(last)
        if others:
            raise ParameterError(
                f"a picture shows one symbol, and these bars have {len(others) + 1:,}: "
                f"choose one, as in chart(bars, symbol={series.symbol!r}), or save a .html page"
            )
        return picture(self._layout, series, format)


def page_values(layout: ChartLayout) -> dict[str, Any]:
    """Return the values for chart.html. Over `MAX_PAGE_BARS`, keep each symbol's latest bars."""
    counts = np.bincount(layout.bars.codes)
    last = layout.last or MAX_PAGE_BARS
    if np.minimum(counts, last).sum() > MAX_PAGE_BARS:
        last = max(MAX_PAGE_BARS // int(np.count_nonzero(counts)), 1)
    panels: list[dict[str, Any]] = [{"lines": lines} for lines in layout.panels]
    panels[0] |= {"levels": list(layout.levels), "notes": layout.notes}
    panels[1:1] = [{"lines": [], "volume": True}] * layout.has_volume
    return {
        "colours": {"rising": RISING, "falling": FALLING, "faint": FAINT, "grid": GRID},
        "panels": [
            panel | {"height": height}
            for panel, height in zip(panels, _heights(layout), strict=True)
        ],
        "series": [_page_series(layout, series) for series in layout.series(last)],
    }


def _heights(layout: ChartLayout) -> list[int]:
    return [round(_PIXELS * height) for height in layout.heights]


def _page_series(layout: ChartLayout, series: SymbolSeries) -> dict[str, Any]:
    values = series.values | {name: series.warm(name) for name in series.warm_up}
    columns = map(pages.to_seven_digits, (*values.values(), *series.levels))
    return {
        "symbol": printable(series.symbol),
        "caption": layout.caption(series) + f", {layout.timezone}" * bool(layout.timezone),
        "data": pages.packed([pages.on_clock(series.starts, layout.timezone), *columns]),
        "marks": pages.packed(map(pages.to_seven_digits, series.marks)),
    }
