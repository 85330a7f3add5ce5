"""Finding the column that holds a table's symbols, by how its values go with the prices."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rxtrading.core.timetable import Times
from rxtrading.io.tables.arrays import nulls, to_numpy
from rxtrading.io.tables.cells import Ambiguous, quoted
from rxtrading.io.tables.header import WATCHED
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.typed_columns import as_text

_NO, _MAYBE, _SURE = range(3)
_LIKELY_NAME = re.compile(
    r"(?i)(.*(symbol|ticker).*|isin|cusip|permno|sec|security|instrument|contract|stock|asset"
    r"|pair|product|ts|)[\W_]*(id|code|name)?"
)
_SIDES = {"buy", "sell", "b", "s", "bid", "ask", "offer", "true", "false", "0", "1", "-1"}
# Steps in the logarithm of the price: more than a spread, and more than a market moves at once.
_APART, _JUMP = 0.003, 0.2
_MAX_SIDES, _WIDEST_TICK = 3, 0.11
_FRACTION = r"^[-+$]?[\d.,' ]*[.,]\d+([eE][-+]?\d+|[%KMB])?$"
_SAMPLE_ROWS = 2000


def find_symbol_columns(
    columns: Mapping[str, NDArray[Any]],
    times: Times | None,
    prices: NDArray[np.float64],
    *,
    bars: bool = False,
) -> tuple[list[str], bool]:
    """Find the columns in which each value has its own level of prices, or one row at each time.

    Return their names, and whether there is just one, which is sure to hold the symbols.

    Args:
        columns: Text or numbers, by name. The rows may be in any order.
        times: The rows' times, or `None` to take the rows as they stand.
        bars: Whether a symbol can have only one row at a time.

    >>> columns = {"code": np.array([7203, 6758] * 4), "side": np.array(["buy", "sell"] * 4)}
    >>> find_symbol_columns(columns, None, np.array([25, 130, 26, 131, 25, 132, 24, 131.0]))
    (['code'], True)
    """
    times = np.arange(len(prices)) if times is None else times
    order = np.argsort(times, kind="stable")
    order = order[np.isfinite(prices[order]) & (prices[order] != 0)]
    times, levels = times[order], np.log(np.abs(prices[order]))
    verdicts = {}
    for name, labels in columns.items():
        verdicts[name] = _verdict(labels[order], times, levels, bars)
        # A few rows show little, so a name such as `isin` counts as one step of evidence.
        if _is_likely(name) and len(set(map(str, labels[order]))) > 1:
            verdicts[name] = min(verdicts[name] + 1, _SURE)
    best = max([_MAYBE, *verdicts.values()])
    names = [name for name, verdict in verdicts.items() if verdict == best]
    return names, best == _SURE and len(names) == 1


def _is_likely(name: str) -> bool:
    return name.lower() not in ("", "id", "ts", "sec") and bool(_LIKELY_NAME.fullmatch(name))


def _verdict(labels: NDArray[Any], times: Times, levels: NDArray[np.float64], bars: bool) -> int:
    """Return how likely these labels are symbols. `levels` are log prices, in time order."""
    is_text = labels.dtype.kind in "OUS"
    if not (is_text or labels.dtype.kind in "iuf") or len(labels) < 2 or labels.ndim > 1:
        return _NO
    if labels.dtype.kind == "f":
        if not (np.abs(labels) < 2**53).all() or (labels % 1).any():
            return _NO
        labels = labels.astype(np.int64)
    try:
        names, codes = np.unique(labels.astype(str) if is_text else labels, return_inverse=True)
    except ValueError:  # the cells are lists, as a trade's conditions may be
        return _NO
    is_few = len(names) <= _MAX_SIDES
    if len(names) < 2 or (is_few and {str(it).lower() for it in names} <= _SIDES):
        return _NO
    _, slots, counts = np.unique(times, return_inverse=True, return_counts=True)
    rows, shared = len(codes), float(np.mean(counts[slots] > 1))
    if len(names) == rows:  # ids, unless the table has one row for each of its symbols
        jumps = np.mean(np.abs(np.diff(levels)) > _JUMP) > 0.5
        is_counter = abs(np.sign(np.diff(codes)).sum()) == rows - 1
        is_counter &= not all(str(name).isalpha() for name in names)
        is_a_list = len(counts) == 1 and (jumps or (bars and is_text))
        return _MAYBE if is_a_list or (jumps and not is_counter) else _NO
    if bars and not shared and not (np.abs(np.diff(levels)) > _JUMP).any():
        return _NO  # one series, whose label may well go by its price
    own_levels = (
        _NO if is_few and not bars and _bounces(codes, levels) else _own_levels(codes, levels)
    )
    one_each = shared >= 0.5 and len(np.unique(slots * len(names) + codes)) >= 0.99 * rows
    if one_each and 3 * len(names) <= 2 * rows:
        if own_levels or (bars and is_text):
            return _SURE
        if bars or (rows > 4 and rows >= 0.9 * len(counts) * len(names)):
            return _MAYBE
    return own_levels


def _bounces(codes: NDArray[np.intp], levels: NDArray[np.float64]) -> bool:
    """Return whether the labels' prices are a tick or two apart, as buys and sells are."""
    prices = np.exp(levels)
    tick = np.diff(np.unique(prices)).min(initial=np.inf)
    spread = np.median(np.abs(np.diff(prices))[np.diff(codes) != 0])
    return bool(tick < _WIDEST_TICK and spread < 2.5 * tick)


def _own_levels(codes: NDArray[np.intp], levels: NDArray[np.float64]) -> int:
    """Return how surely the price goes back to a label's own level when that label comes again."""
    order = np.argsort(codes, kind="stable")
    again = np.diff(codes[order]) == 0
    own = np.full(len(codes), np.nan)
    own[order[1:][again]] = np.abs(np.diff(levels[order]))[again]
    changes = np.flatnonzero(np.diff(codes)) + 1
    steps, returns = np.abs(levels[changes] - levels[changes - 1]), ~np.isnan(own[changes])
    usual = np.nanmedian(own)
    bounds = np.where(returns, np.maximum(4 * own[changes], _APART), max(4 * usual, _JUMP))
    apart = steps > bounds
    if returns.sum() >= 4 and 2 * returns.sum() > len(changes):
        apart = apart[returns]  # a label's first row has no level to go back to
        spread = _JUMP if codes.max() < _MAX_SIDES else 10 * _APART  # sides may be so far apart
        is_steady = np.nanquantile(own, 0.95) < _JUMP and np.median(steps) > spread
        if apart.mean() >= 0.9 and is_steady:
            return _SURE
    jumps_back = returns.sum() > 1 and (steps > np.fmax(own[changes], _JUMP)).all()
    return _MAYBE if jumps_back or apart.mean() > 0.6 else _NO


def labels_of(column: pa.Array) -> NDArray[Any] | None:
    """Return a column of text or whole numbers as an array. Any other holds no symbols."""
    if column.null_count == len(column):
        return None
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        values = to_numpy(column.cast(pa.float64(), safe=False), np.float64)
        return values if np.isfinite(values).all() and not (values % 1).any() else None
    if column.type != pa.string():
        return None
    whole = pc.replace_substring_regex(column, r"^(\d+)\.0$", r"\1")  # as pandas writes some
    if pc.match_substring_regex(whole, _FRACTION).true_count:
        return None
    if not pc.match_substring_regex(whole, r"^-?\d{1,15}$").false_count:
        return to_numpy(whole.cast(pa.float64()), np.float64)
    return np.array([cell or "" for cell in whole.to_pylist()], object)


def is_constant(labels: NDArray[Any]) -> bool:
    """Return whether there is one label, as in the first rows of a table sorted by symbol."""
    return bool(labels[0]) and str(labels[0]).isascii() and bool((labels == labels[0]).all())


def ask_about(names: Sequence[str]) -> Ambiguous:
    """Return the error that asks which of these columns holds the symbols, if any."""
    choices = " or ".join(f"symbol_column={name!r}" for name in names[:3])
    return Ambiguous(
        f"the values of {' and '.join(map(quoted, names[:3]))} behave as symbols: say {choices}; "
        f"if they are none, say ignore={','.join(names)!r}"
    )


class SymbolWatcher:
    """Watches unused columns that start out constant, in case they change as symbols do."""

    def __init__(self, places: Mapping[str, int], *, bars: bool) -> None:
        self._bars = bars
        self._first: dict[str, pa.Scalar] = {}
        # By column: rows with its first value, and rows with another.
        self._seen: dict[str, tuple[list[Any], list[Any]]] = {
            field: ([], []) for field in places if field.startswith(WATCHED)
        }

    def check(self, rows: Rows, times: Times, prices: NDArray[np.float64]) -> None:
        for field, (same, other) in list(self._seen.items()):
            column = as_text(rows.columns[field], "unused")
            first = self._first.setdefault(field, column[0])
            changed = to_numpy(pc.not_equal(column, first), bool)
            for seen, some in (same, ~(changed | nulls(column))), (other, changed):
                if room := _SAMPLE_ROWS - len(seen):
                    at = np.flatnonzero(some)[:room]
                    cells = (column[row].as_py() for row in at.tolist())
                    seen += zip(cells, times[at].tolist(), prices[at].tolist(), strict=True)
            if changed.any():
                labels, *values = map(np.array, zip(*same, *other, strict=True))
                name = field.removeprefix(WATCHED)
                names, _ = find_symbol_columns({name: labels}, *values, bars=self._bars)
                if names:
                    rows.reject(changed, ask_about(names))
                if len(other) == _SAMPLE_ROWS:
                    del self._seen[field]
