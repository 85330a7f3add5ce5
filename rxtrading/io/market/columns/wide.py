"""Frames with a column of closes for each symbol, as `pivot` and yfinance's `["Close"]` give."""

import re
from itertools import permutations

import numpy as np
import pyarrow as pa

from rxtrading.io.tables.arrays import to_numpy
from rxtrading.io.tables.header import VERBATIM, Header, Sampler

_FIELD = re.compile(r"(?i)(^|[\W_])(open|high|low|volume|bid|ask)($|[\W_])|^(adj.*)?close$|^price$")
_TICKERS = ("OPEN", "LOW", "BID")
_MAX_FIELDS = 12


def match_closes(header: Header, sample: Sampler) -> Header | None:
    """Return a header with a symbol for each column, if all but the time are separate prices."""
    names = header.names
    if header.symbols or any(_FIELD.search(name) and name not in _TICKERS for name in names):
        return None
    rows, _ = sample(header._replace(places={}).with_places(range(len(names))))
    if not len(rows.lines):
        return None
    columns = [rows.columns[f"{VERBATIM}{place}"] for place in range(len(names))]
    stamps = [place for place, column in enumerate(columns) if not _is_numeric(column)]
    if len(stamps) != 1 or len(names) < 2:
        return None
    (at,) = stamps
    if (
        not pa.types.is_temporal(columns[at].type)
        and "time" not in header.wanted.match([names[at]]).places
    ):
        return None
    del columns[at]
    if 4 <= len(columns) <= 6 and set(names) > set("1234"):
        return None  # a frame made of rows, such as ccxt's
    if len(columns) <= _MAX_FIELDS:
        values = [to_numpy(it.cast(pa.float64(), safe=False), np.float64, np.nan) for it in columns]
        if _are_one_symbols_fields(np.array(values)):
            return None
    return header._replace(
        names=tuple("time" if place == at else "close" for place in range(len(names))),
        places={"time": at, "close": int(at == 0)},
        symbols=tuple("" if place == at else name for place, name in enumerate(names)),
    )


def _is_numeric(column: pa.Array) -> bool:
    kind = column.type
    return bool(
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or column.null_count == len(column)
    )


def _are_one_symbols_fields(columns: np.ndarray) -> bool:
    """Return whether a high and a low enclose two columns, or a column jumps as a volume does."""
    columns = columns[:, (columns > 0).all(axis=0)]
    if not columns.size:
        return False
    for high, low in permutations(columns, 2):
        within = columns[((low <= columns) & (columns <= high)).all(axis=1)]
        is_fixed = len(within) > 1 and (np.diff(within[within[:, 0].argsort()], axis=0) > 0).all()
        if len(within) >= 4 and np.median(high / low) < 1.5 and not (is_fixed and len(high) > 1):
            return True
    if columns.shape[1] < 2:
        return False
    jumps = np.median(np.abs(np.diff(np.log(columns))), axis=1) > 0.15
    are_counts = ~(columns % 1).any(axis=1) & (np.median(columns, axis=1) >= 500)
    return bool((jumps & are_counts).any() and not jumps.all())
