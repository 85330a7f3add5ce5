"""DEBS 2022 files, in which a row is a trade, a quote or housekeeping.

A tick is a row with a positive `Last`, at `Trading time` on `Trading date`. Where either is empty,
`Time` or `Date` stands in. A quote is a row with a positive `Bid` or `Ask`, at `Time` on `Date`.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rxtrading.io.market.formats.fields import PRICES, Kind
from rxtrading.io.market.formats.layouts import Layout
from rxtrading.io.tables.arrays import nulls, to_arrow, to_numpy
from rxtrading.io.tables.header import key_of
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.time_columns import as_dates
from rxtrading.io.tables.typed_columns import as_text, numbers

LAYOUT = Layout("debs", "DEBS 2022 trading data", "ticks", names={"symbol": ["ID"]})
HEADER_KEYS = set(map(key_of, ("ID", "SecType", "Last", "Trading time")))
NAMES: dict[str, dict[str, tuple[str, ...]]] = {
    "ticks": {
        "type": ("SecType",),
        "price": ("Last",),
        "volume": ("Last volume",),
        "time": ("Trading time",),
        "date": ("Trading date",),
        "system time": ("Time",),
        "system date": ("Date",),
    },
    "quotes": {"type": ("SecType",)},
}


def rows_of_kind(rows: Rows, kind: Kind, decimal: str | None) -> Rows:
    """Return the rows with a positive price and a time. An empty cell may be written `::`."""
    prices = PRICES[kind]
    rows = rows.where(~np.all([nulls(rows.columns[field]) for field in prices], axis=0))
    if rows.columns["symbol"].type == pa.string():
        rows = rows.where(~to_numpy(pc.starts_with(rows.columns["symbol"], "#"), bool))
    columns = {field: _without_colons(column) for field, column in rows.columns.items()}
    rows = rows._replace(columns=columns)
    priced = np.zeros(len(rows.lines), bool)
    for field in prices:
        values = numbers(rows, field, decimal)
        columns[field] = to_arrow(np.where(values > 0, values, np.nan))
        priced |= values > 0
    if "system time" in columns and columns["time"].null_count:
        columns["time"] = pc.coalesce(*(as_text(columns[f], f) for f in ("time", "system time")))
    rows = rows.where(priced & ~nulls(columns["time"]))
    if dates := [as_dates(rows.columns[f]) for f in ("date", "system date") if f in columns]:
        rows.columns["date"] = pc.coalesce(*dates)
    return rows


def indices_among(rows: Rows) -> list[str]:
    """Return the symbols of the rows that are of an index, and not of a stock."""
    indices = pc.starts_with(rows.columns["type"].cast(pa.string()), "I", ignore_case=True)
    return list(rows.columns["symbol"].filter(indices).to_pylist())


def _without_colons(column: pa.Array) -> pa.Array:
    if column.type != pa.string() or not (empty := pc.starts_with(column, "::")).true_count:
        return column
    return pc.if_else(empty, pa.nulls(len(column), pa.string()), column)
