"""A strategy's fills as marks on a chart, and its stops and takes as levels."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.results.implied_fills import earlier_rows
from rxtrading.backtesting.results.row_fills import Recording
from rxtrading.backtesting.simulation.fills import REASONS, RETURNED
from rxtrading.backtesting.simulation.strategy import Strategy
from rxtrading.charts.candles import Floats
from rxtrading.charts.layout import ChartLayout, Line, Marks, Note
from rxtrading.core.columns import Columns
from rxtrading.core.joining import floats_of

# An exit is noted by its reason, so that is how the list of trades names it too.
_NOTES = [
    *(Note(reason, True) for reason in REASONS),
    *(Note(kind, False) for kind in ("entry", "resize", "exit")),
]
_ENTRY, _RESIZE, _UNEXPLAINED = range(len(REASONS), len(_NOTES))
_STOP_COLOUR, _TAKE_COLOUR = "#7f1d1d", "#65a30d"


def with_fill_marks(
    layout: ChartLayout,
    fills: NDArray[Any],
    levels: Floats | None,
    strategies: Iterable[Strategy],
) -> ChartLayout:
    """Return the layout with a mark for each fill, and with each row's stop and take."""
    fills = fills[fills["reason"] != RETURNED]
    exits = np.where(fills["reason"] < len(REASONS), fills["reason"], _UNEXPLAINED)
    notes = np.where(fills["units"] == 0, exits, np.where(fills["before"] == 0, _ENTRY, _RESIZE))
    sides = np.sign(fills["units"] - fills["before"])
    layout = replace(layout, marks=Marks(fills["row"], sides, fills["price"], notes), notes=_NOTES)
    if levels is None:
        return layout
    terms = {term for strategy in strategies for term in strategy.terms}
    stop = " or ".join(name for name in ("stop", "trail") if name in terms)
    lines = Line(stop, _STOP_COLOUR), Line("take" * ("take" in terms), _TAKE_COLOUR)
    named = {line: level for line, level in zip(lines, levels, strict=True) if line.name}
    return replace(layout, levels=named)


def with_recorded_fills(layout: ChartLayout, recording: Recording) -> ChartLayout:
    """Mark the fills that the run made. Rows from a frame or a file must speak for themselves."""
    rows = layout.bars
    places = recording.places_in(rows)
    if np.count_nonzero(places >= 0) < len(rows):
        return replace(layout, marks=_net_changes(rows))
    fills, levels = recording.fills(places), recording.levels(places, len(rows))
    return with_fill_marks(layout, fills, levels, recording.strategies.values())


def _net_changes(rows: Columns) -> Marks:
    """Mark each row that has a fill by its change in units. With none, it both bought and sold."""
    units, prices = floats_of(rows, "units"), floats_of(rows, "fill_price")
    changes = units - np.append(units, 0)[earlier_rows(rows)]
    marked, is_sell = np.nonzero(np.array([changes >= 0, changes <= 0]).T & (prices > 0)[:, None])
    at = np.where(changes == 0, np.nan, prices)[marked]
    return Marks(marked, np.where(is_sell, -1.0, 1.0), at, np.full(len(marked), -1))
