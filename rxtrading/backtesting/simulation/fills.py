"""What the simulator gives: bars with their results, and the fills behind those."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Columns
from rxtrading.core.joining import floats_of
from rxtrading.core.records import Row

REASONS = ("signal", "stop", "trail", "take", "close", "delisted", "ruin", "returned")
"""Why units changed. `returned` is no fill: it books the gap of a symbol that was only suspended,
on the units `before` that were closed as `delisted`."""
SIGNAL, STOP, TRAIL, TAKE, SESSION_CLOSE, DELISTED, RUIN, RETURNED = range(len(REASONS))

# One fill takes the units from `before` to `units`, and never past 0: a reversal is two fills.
# `pnl` is its row's, up to and with this fill. `scaled` is whether `max_gross` cut it down.
FILL = np.dtype(
    [
        ("row", "i8"),
        *((name, "f8") for name in ("price", "before", "units", "cost", "pnl")),
        ("slot", "i4"),
        *((name, "u1") for name in ("reason", "scaled", "at_close", "has_bar")),
    ]
)


class TradedBars(Columns):
    """A burst of a strategy's rows. A row shows only its last fill, so it carries them all."""

    __slots__ = ("fills", "levels", "origins")

    fills: NDArray[Any]
    """Of `FILL`, by row and then in the order in which they were made."""
    levels: NDArray[np.float64] | None
    """Each row's stop or trail, whichever is nearer, and its take, if the strategy has any."""
    origins: NDArray[np.intp] | None
    """If rows were added for symbols with no bar: for each row, its given bar or the one before."""

    def take(self, rows: slice | NDArray[Any]) -> Any:
        return Columns(self.record, self.symbols, self.codes, self.arrays).take(rows)


def by_row(fills: NDArray[Any]) -> NDArray[Any]:
    """Sort fills by their rows. Those of one row keep their order."""
    return fills.take(np.argsort(fills["row"], kind="stable"))


def traded_bars(
    bars: Columns,
    results: dict[str, NDArray[np.float64]],
    fills: NDArray[Any],
    levels: NDArray[np.float64] | None,
) -> TradedBars:
    """Return the bars with their results, and a row for each fill of a symbol that had no bar."""
    traded = TradedBars(Row, bars.symbols, bars.codes, bars.arrays | results)
    if len(fills) > 1 and (fills["row"][1:] < fills["row"][:-1]).any():
        fills = by_row(fills)
    traded.fills, traded.levels, traded.origins = fills, levels, None
    if len(fills) and not fills["has_bar"].all():
        _add_rows(traded)
    return traded


def _add_rows(traded: TradedBars) -> None:
    """Give each fill with no bar a row after its window's last, to which it points so far."""
    names, has_bar = traded.symbols.names, traded.fills["has_bar"] > 0
    given, own = traded.fills[has_bar], traded.fills[~has_bar]
    own = own[sorted(range(len(own)), key=lambda at: (own["row"][at], names[own["slot"][at]]))]
    before = own["row"] + 1
    known = dict.fromkeys(("close", "fill_price"), own["price"])
    known |= dict.fromkeys(("target", "units"), np.zeros(len(own)))
    known |= {"cost": own["cost"], "pnl": own["pnl"]}
    for name in {"open", "high", "low", "volume"} & traded.arrays.keys():
        is_lacking = np.isnan(floats_of(traded.take(own["row"]), name))  # as with closes alone
        known[name] = np.where(is_lacking, np.nan, 0.0 if name == "volume" else own["price"])
    arrays = {}
    for name, array in traded.arrays.items():
        if name in ("start", "end", "time", "equity"):
            arrays[name] = np.insert(array, before, array[own["row"]])
        elif name in known or array.dtype.kind == "f":
            arrays[name] = np.insert(array.astype(np.float64), before, known.get(name, np.nan))
        else:
            arrays[name] = np.insert(array.astype(object), before, None)  # type: ignore[call-overload]
    traded.origins = np.insert(np.arange(len(traded)), before, own["row"])
    traded.arrays, traded.codes = arrays, np.insert(traded.codes, before, own["slot"])
    if traded.levels is not None:
        traded.levels = np.insert(traded.levels, before, np.nan, axis=1)
    given["row"] += np.searchsorted(before, given["row"], "right")
    own["row"] = before + np.arange(len(own))
    traded.fills = by_row(np.concatenate([given, own]))
