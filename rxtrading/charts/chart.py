"""A chart of candles and lines, as a page or a picture."""

import os
from typing import Any

import numpy as np
from reactivex import Observable

from rxtrading.charts import pages
from rxtrading.charts.layout import (
    CANDLE,
    FAINT,
    FALLING,
    GRID,
    RISING,
    ChartLayout,
    SymbolSeries,
)
from rxtrading.core.errors import ParameterError, check_count
from rxtrading.core.schema import BARS
from rxtrading.core.text import printable
from rxtrading.io.market.read import read_bars
from rxtrading.io.market.spec import ReadSpec
from rxtrading.io.tables.frame_table import FrameColumns, FrameTable, is_frame

MAX_PAGE_BARS = 3_000_000
MOST_IN_A_PICTURE = 5_000
IN_A_PICTURE = 500

_PIXELS = 72  # for each unit of a panel's height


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
    """A chart of candles and lines. It displays itself in a notebook.

    Bars stand side by side, so nights and weekends leave no gap. A candle with no open has no body,
    one with no high or low has no wick, and closes alone are a line. In a picture, a stray print
    runs off the edge of the price axis.
    """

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
        "colours": {
            "rising": RISING,
            "falling": FALLING,
            "faint": FAINT,
            "grid": GRID,
            "chosen": "#dbeafe",
        },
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
    given = [values.pop(name) for name in (*CANDLE, *["volume"] * layout.has_volume)]
    columns = [*given, *map(pages.compact, (*values.values(), *series.levels))]
    return {
        "symbol": printable(series.symbol),
        "caption": layout.caption(series) + f" ({layout.clock})" * bool(layout.clock),
        "data": pages.packed([pages.on_clock(series.starts, layout.timezone), *columns]),
        "marks": pages.packed(column.astype(np.float64) for column in series.marks),
    }
