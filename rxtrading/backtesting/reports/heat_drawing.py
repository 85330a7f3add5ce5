"""The texts and colours of a heat map. Its page and its picture both draw from them."""

from typing import Any, NamedTuple

import numpy as np

from rxtrading.backtesting.reports.report import format_stat
from rxtrading.backtesting.results.merit import HIGHER_IS_BETTER, direction_of
from rxtrading.backtesting.results.tally import STAT_TYPES
from rxtrading.backtesting.simulation.position import Floats
from rxtrading.charts.layout import FALLING, GRID, RISING

_NEITHER = "#2563c9"  # the colour of a stat that has no better direction
_DEEPEST = 0.75  # of a full colour, on which black text can still be read
_FAINTEST = 0.1
_MOST_WITH_TEXT = 24  # columns, or rows


class Axis(NamedTuple):
    """A parameter, the labels of its values, and the place among those of each row of a table."""

    name: str
    labels: list[str]
    places: list[int]


class Panel(NamedTuple):
    """The cells of one sample, row by row."""

    title: str
    texts: list[list[str]]
    colours: list[list[list[int]]]


class Drawing(NamedTuple):
    stat: str
    title: str
    caption: str
    rows: Axis
    across: Axis
    panels: list[Panel]
    best: tuple[int, int] | None
    has_text: bool
    """Whether the cells are few enough to show their values."""


def drawing_of(stat: str, rows: Axis, across: Axis, samples: list[str], values: Floats) -> Drawing:
    """Lay out `values`, which has a table of rows for each sample, with NaN for no value."""

    def text(value: float) -> str:
        number = int if stat in STAT_TYPES else float
        return "" if value != value else format_stat(stat, number(value))

    best, direction, known = None, direction_of(stat), values[~np.isnan(values)]
    notes = [f"From {text(known.min())} to {text(known.max())}"] if len(known) else []
    notes.append("Green is better" if direction else "Darker is more")
    if direction and not np.isnan(values[0]).all():
        best = divmod(int(np.nanargmax(direction * values[0])), len(across.labels))
        notes.append(f"The best{' in sample' * (len(samples) > 1)} is outlined")
    if len(known) < values.size:
        notes.append("A grey cell was skipped, or has no value")
    title = f"{stat.replace('_', ' ').capitalize()} by {rows.name} and {across.name}"
    texts = [[list(map(text, row)) for row in panel] for panel in values.tolist()]
    panels = list(map(Panel, samples, texts, _colours(stat, values).tolist()))
    has_text = max(values.shape) <= _MOST_WITH_TEXT
    return Drawing(stat, title, ". ".join(notes) + ".", rows, across, panels, best, has_text)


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
