"""Scaling bars by a table's adjusted close, and detecting the splits that it shows."""

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.errors import InputError
from rxtrading.core.symbols import Codes
from rxtrading.core.timetable import Times
from rxtrading.io.market.events.grouping import by_symbol
from rxtrading.io.tables.rows import Rows

Floats = NDArray[np.float64]

SHOW_A_SPLIT = (
    "the close and the adjusted close show a split, which would count as a gain or a loss"
)
SPLIT = (
    f"{SHOW_A_SPLIT}: read the bars with adjusted=True to scale them, or adjusted=False for the "
    "prices as they stand"
)


def factors_of(close: Floats, adjusted: Floats) -> Floats:
    """Return each bar's ratio of the adjusted close to the close, or NaN if it has none."""
    with np.errstate(all="ignore"):
        factors = adjusted / close
    return np.where(np.isfinite(factors) & (factors > 0), factors, np.nan)


def adjust(rows: Rows, fields: dict[str, Floats], adjusted: Floats) -> dict[str, Floats]:
    """Return the bars' prices and volume, scaled so that their product stays the same."""
    close = fields["close"]
    factors = factors_of(close, adjusted)
    rows.reject(np.isnan(factors), InputError("no adjusted close fits"))
    # A price that equals the close must stay equal to it, whatever the rounding.
    scaled = {name: np.where(it == close, adjusted, it * factors) for name, it in fields.items()}
    return scaled | {"volume": fields["volume"] / factors}


class SplitDetector:
    """Remembers each symbol's latest factor, to see it move by over a fifth in one bar."""

    def __init__(self) -> None:
        self._latest: Floats = np.empty(0)

    def first_split(self, codes: Codes, starts: Times, factors: Floats) -> int | None:
        """Return the first row at which there is a split, if any. Rows may be in any order."""
        rows = np.flatnonzero(~np.isnan(factors))
        if not len(rows):
            return None
        if (new := codes.max() + 1 - len(self._latest)) > 0:
            self._latest = np.append(self._latest, np.full(new, np.nan))
        # The usual rows have no two factors so far apart, and need no sort.
        near = np.append(factors, self._latest[codes])
        if len(rows) == len(factors) and np.nanmax(near) <= 1.2 * np.nanmin(near):
            self._latest[codes] = factors
            return None
        grouped, begins = by_symbol(codes[rows])
        firsts, lasts = rows[grouped[begins]], rows[grouped[np.roll(begins, -1) - 1]]
        order = rows[np.lexsort((starts[rows], codes[rows]))]
        moves = factors[order[1:]] / factors[order[:-1]]
        moves[begins[1:] - 1] = 1  # from one symbol to the next
        moves = np.append(factors[firsts] / self._latest[codes[firsts]], moves)
        self._latest[codes[lasts]] = factors[lasts]
        found = np.append(firsts, order[1:])[(moves > 1.2) | (moves < 1 / 1.2)]
        return int(found.min()) if len(found) else None
