"""`heat_map`, which draws one statistic of a sweep over two of its parameters."""

import os
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from rxtrading.backtesting.reports.heat_drawing import Axis, Drawing, drawing_of
from rxtrading.backtesting.results.tally import BENCHMARK_STATS, STATS
from rxtrading.charts import pages
from rxtrading.charts.layout import FAINT, FALLING, GRID, RISING
from rxtrading.core.errors import ParameterError, require_extra, unknown
from rxtrading.core.text import describe, printable

_SAMPLES = {"": "", "in_": "In sample", "out_": "Out of sample"}  # by their columns' prefix
_STAT_OF = {prefix + stat: stat for stat in STATS + BENCHMARK_STATS for prefix in _SAMPLES}


def heat_map(table: Any, stat: str = "sharpe") -> "HeatMap":
    """Draw a `stat` from the `table` of a `sweep` in which two parameters vary. Green is better.

    It shows in a notebook, and `.save(path)` writes it. It needs the `chart` extra. The two
    samples of a `split` are drawn side by side, unless `stat` names one, as `out_sharpe` does.

    >>> from rxtrading import bars, sweep, synthetic_market
    >>> from rxtrading.indicators import sma
    >>> closed = synthetic_market(5000, symbols=2).pipe(bars("1s"))
    >>> grid = {"fast": [2, 3], "slow": [5, 10, 20]}
    >>> heat_map(sweep(closed, lambda fast, slow: sma(fast) > sma(slow), grid), "pnl")
    <Heat map of pnl, over 2 of fast by 3 of slow>
    """
    if not isinstance(table, require_extra("pandas").DataFrame):
        raise ParameterError(f"heat_map takes the table of a sweep, not {type(table).__name__}")
    stats = dict.fromkeys(_STAT_OF[name] for name in table.columns if name in _STAT_OF)
    if not (stats and len(table)):
        raise ParameterError("heat_map takes the table of a sweep, and this has no stats")
    columns = [it for prefix in _SAMPLES if (it := f"{prefix}{stat}") in _STAT_OF and it in table]
    if not columns:
        raise unknown("stat", stat, stats)
    rows, across = _axes_of(table)
    values = np.full((len(columns), len(rows.labels), len(across.labels)), np.nan)
    values[:, rows.places, across.places] = table[columns].to_numpy(float, na_value=np.nan).T
    stat = _STAT_OF[columns[0]]
    samples = [_SAMPLES[it.removesuffix(stat)] for it in columns]
    return HeatMap(drawing_of(stat, rows, across, samples, values))


def _axes_of(table: Any) -> tuple[Axis, Axis]:
    first_stat = next(at for at, name in enumerate(table.columns) if name in _STAT_OF)
    axes = [_axis(name, table[name]) for name in table.columns[:first_stat]]
    varying = [axis for axis in axes if len(axis.labels) > 1]
    if len(varying) > 2:
        *_, last = names = [axis.name for axis in varying]
        raise ParameterError(
            f"a heat map has two parameters, and {', '.join(names)} all vary here: fix the others, "
            f"as in table[table[{last!r}] == {varying[-1].labels[0]}]"
        )
    if len(axes) < 2:
        raise ParameterError(f"a heat map has two parameters, and this table has {len(axes)}")
    rows, across = sorted(sorted(axes, key=lambda it: it not in varying)[:2], key=axes.index)
    if len(set(zip(rows.places, across.places, strict=True))) < len(table):
        raise ParameterError(
            f"some rows have the same {rows.name} and {across.name}, and a cell shows only one: "
            "drop the others, or give values that print alike names of their own"
        )
    return rows, across


def _axis(name: Any, column: Any) -> Axis:
    """Numbers are sorted, and other values keep the grid's order."""
    values = column.astype(object).where(column.notna(), None).tolist()
    texts = list(map(_label, values))
    distinct = dict(zip(texts, values, strict=True))
    labels = list(distinct)
    if all(value is None or isinstance(value, Real) for value in distinct.values()):
        labels.sort(key=lambda label: np.inf if distinct[label] is None else distinct[label])
    places = {label: place for place, label in enumerate(labels)}
    return Axis(printable(str(name)), labels, [places[text] for text in texts])


def _label(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return printable(value if isinstance(value, str) else describe(value))


class HeatMap:
    """A stat over two parameters, for each sample. It displays itself in a notebook."""

    def __init__(self, drawing: Drawing) -> None:
        self._drawing = drawing

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a page that needs no network, as `.html`, or a picture, as `.png` or `.svg`."""
        format = pages.format_of(path, "a heat map's file", "html", "png", "svg")
        pages.save(path, self._page().encode() if format == "html" else self._picture(format))

    def _repr_html_(self) -> str:
        drawing = self._drawing
        stacked = len(drawing.panels) if len(drawing.across.labels) > 6 else 1
        height = 110 + stacked * (100 + 30 * len(drawing.rows.labels))
        return pages.framed(self._page(), min(height, 900))

    def __repr__(self) -> str:
        axes = self._drawing.rows, self._drawing.across
        rows, across = (f"{len(axis.labels):,} of {axis.name}" for axis in axes)
        return f"<Heat map of {self._drawing.stat}, over {rows} by {across}>"

    def _page(self) -> str:
        template = Path(__file__).with_name("page") / "heat_map.html"
        colours = {"rising": RISING, "falling": FALLING, "faint": FAINT, "grid": GRID}
        return pages.render(template, colours=colours, drawing=self._drawing)

    def _picture(self, format: str) -> bytes:
        from rxtrading.backtesting.reports.heat_picture import heat_picture  # loads matplotlib

        return heat_picture(self._drawing, format)
