"""`heat_map`, which draws one statistic of a sweep over two of its parameters."""

import os
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rxtrading.backtesting.merit import HIGHER_IS_BETTER, direction_of
from rxtrading.backtesting.position import Floats
from rxtrading.backtesting.report import format_stat as format_stat
from rxtrading.backtesting.tally import STATS
from rxtrading.charts import pages
from rxtrading.charts.layout import FAINT, FALLING, GRID, RISING
from rxtrading.core.errors import ParameterError, require_extra, unknown
from rxtrading.core.text import describe, printable

_SAMPLES = {"": "", "in_": "In sample", "out_": "Out of sample"}  # by their columns' prefix
_STAT_OF = {prefix + stat: stat for stat in STATS for prefix in _SAMPLES}
_NEITHER = "#2563c9"  # the colour of a stat that has no better direction
_DEEPEST = 0.75  # of a full colour, on which black text can still be read
_FAINTEST = 0.1
_MOST_WITH_TEXT = 24  # columns, or rows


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
    return HeatMap(stat, rows, across, [_SAMPLES[it.removesuffix(stat)] for it in columns], values)


class Axis(NamedTuple):
    """A parameter, the labels of its values, and the place among those of each row of a table."""

    name: str
    labels: list[str]
    places: list[int]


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

    def __init__(
        self, stat: str, rows: Axis, across: Axis, samples: list[str], values: Floats
    ) -> None:
        self._stat, self._rows, self._across = stat, rows, across
        self._samples, self._values = samples, values

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a page that needs no network, as `.html`, or a picture, as `.png` or `.svg`."""
        format = pages.format_of(path, "a heat map's file", "html", "png", "svg")
        pages.save(path, self._page().encode() if format == "html" else self._picture(format))

    def _repr_html_(self) -> str:
        panels, rows, columns = self._values.shape
        stacked = panels if columns > 6 else 1  # in a notebook's width
        return pages.framed(self._page(), min(110 + stacked * (100 + 30 * rows), 900))

    def __repr__(self) -> str:
        rows, across = (f"{len(it.labels):,} of {it.name}" for it in (self._rows, self._across))
        return f"<Heat map of {self._stat}, over {rows} by {across}>"

    def _page(self) -> str:
        template = Path(__file__).with_name("page") / "heat_map.html"
        colours = {"rising": RISING, "falling": FALLING, "faint": FAINT, "grid": GRID}
        return pages.render(template, colours=colours, drawing=self._drawing())

    def _picture(self, format: str) -> bytes:
        from rxtrading.backtesting.heat_picture import heat_picture  # loads matplotlib

        return heat_picture(self._drawing(), format)

    def _drawing(self) -> "Drawing":
        stat, values = self._stat, self._values
        texts = [
            [["" if it != it else format_stat(stat, it) for it in row] for row in panel]
            for panel in values.tolist()
        ]
        best, direction, known = None, direction_of(stat), values[~np.isnan(values)]
        notes = ["Green is better" if direction else "Darker is more"]
        if len(known):
            least, most = (format_stat(stat, float(it)) for it in (known.min(), known.max()))
            notes = [f"From {least} to {most}", *notes]
        if direction and not np.isnan(values[0]).all():
            best = divmod(int(np.nanargmax(direction * values[0])), values.shape[2])
            notes.append(f"The best{' in sample' * (len(values) > 1)} is outlined")
        if len(known) < values.size:
            notes.append("A grey cell was skipped, or has no value")
        title = (
            f"{stat.replace('_', ' ').capitalize()} by {self._rows.name} and {self._across.name}"
        )
        panels = list(map(Panel, self._samples, texts, _colours(stat, values).tolist()))
        has_text = max(values.shape) <= _MOST_WITH_TEXT
        caption = ". ".join(notes) + "."
        return Drawing(title, caption, self._rows, self._across, panels, best, has_text)


class Panel(NamedTuple):
    """The cells of one sample, row by row."""

    title: str
    texts: list[list[str]]
    colours: list[list[list[int]]]


class Drawing(NamedTuple):
    """What both a page and a picture show."""

    title: str
    caption: str
    rows: Axis
    across: Axis
    panels: list[Panel]
    best: tuple[int, int] | None
    has_text: bool
    """Whether the cells are few enough to show their values."""


def _colours(stat: str, values: Floats) -> Any:
    """Return each cell's red, green and blue, on one scale for all samples."""
    is_empty, direction = np.isnan(values), direction_of(stat)
    known = values[~is_empty] if not is_empty.all() else np.zeros(1)
    middle = (known.min() + known.max()) / 2 if direction else known.min()
    merits = (np.where(is_empty, known[0], values) - HIGHER_IS_BETTER.get(stat, middle))[..., None]
    sizes = abs(merits)
    # Where all are good, or all bad, the shades span only their range, so that they differ.
    least = sizes.min() if merits.min() * merits.max() > 0 else 0.0
    depths = (sizes - least) / (sizes.max() - least or 1)
    depths = _FAINTEST * bool(least) + depths * (_DEEPEST - _FAINTEST * bool(least))
    good, bad = map(_channels, (RISING, FALLING) if direction else (_NEITHER, _NEITHER))
    full = np.where(direction * merits > 0, good, bad)
    return np.where(is_empty[..., None], _channels(GRID), 255 + depths * (full - 255)).astype(int)


def _channels(colour: str) -> Any:
    return np.array(list(bytes.fromhex(colour[1:])))
