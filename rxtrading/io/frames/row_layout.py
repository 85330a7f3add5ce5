"""Finding the symbol of each row of a frame, and the order in which to take the rows."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np

from rxtrading.core.errors import InputError
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.time import TIME_FIELDS
from rxtrading.engine.events import AMOUNTS
from rxtrading.engine.graph import Node, in_order, is_cross_section
from rxtrading.io.frames.as_bars import as_bars
from rxtrading.io.frames.input_frame import InputFrame, RowLayout, is_frame, library_of, one_symbol
from rxtrading.io.frames.symbol_codes import encode_symbols
from rxtrading.io.frames.times import FrameTimes
from rxtrading.io.frames.windows import by_window
from rxtrading.io.market.columns.by_name import ADJUSTED, ColumnMatcher
from rxtrading.io.market.columns.symbols import find_symbol_columns
from rxtrading.io.market.events.adjusted_close import SHOW_A_SPLIT, SplitDetector, factors_of
from rxtrading.io.market.events.grouping import Indices
from rxtrading.io.tables.arrays import Mask
from rxtrading.io.tables.header import key_of
from rxtrading.operators.base.trades import are_valid_prices

_FEW_ROWS, _MANY_ROWS = 2000, 50_000


def find_row_layout(frame: InputFrame, roots: Collection[Node]) -> tuple[RowLayout, Schema]:
    """Return each row's symbol, the order in which to take the rows, and the zone of their days.

    `roots` are those of the indicators to be computed.
    """
    nodes = [node for root in roots for node in in_order(root)]
    fields = {node.name for node in nodes if node.function is None}
    found = _labels_by_field(tuple(frame.labels))
    frame_times = FrameTimes(frame, found)
    label = found.get("symbol") or _symbol_by_values(frame, found, fields, frame_times)
    codes, names = (None, []) if label is None else encode_symbols(frame.column(label))
    aliases = [it for it in AMOUNTS & found.keys() if it not in map(str.lower, frame.labels)]
    columns = {field: frame.column(found[field]) for field in aliases}
    if "volume" in fields and "volume" in found and "high" in found and "price" not in found:
        columns |= _known_volumes(frame, found["volume"])
    schema = Schema()
    if frame_times.column is not None and not TIME_FIELDS.isdisjoint(fields):
        instants, schema = frame_times.instants()
        own = set(map(key_of, frame.labels)) - {key_of(str(frame_times.label))}
        columns |= dict.fromkeys(TIME_FIELDS - own | {"start"}, instants)
    order = frame_times.order(codes)
    are_bars = "price" not in found and (
        "high" in found or ("close" in found and order is not None)
    )
    if label is None and are_bars and frame_times.gaps is None and frame_times.repeat:
        raise InputError(
            f"several bars have the same time in {frame_times.label!r}: add a column 'symbol' that "
            "says whose each is, even if all are of one"
        )
    if ADJUSTED in found and not fields.isdisjoint(AMOUNTS):
        _refuse_split(frame, found, fields, codes, frame_times.keys)
    layout = RowLayout(codes, names, order, _trades(frame, found), columns)
    layout, schema = as_bars(frame, found, frame_times, layout, schema, nodes)
    if any(map(is_cross_section, nodes)):
        layout = by_window(layout, frame_times, are_ticks="price" in found)
    return layout, schema


@lru_cache(maxsize=64)
def _labels_by_field(labels: tuple[str, ...]) -> dict[str, str]:
    """Return the label of each field that a reader of ticks or of bars would find."""
    found: dict[str, str] = {}
    for kind in "ticks", "bars":
        header = ColumnMatcher(kind, None, {}).match(labels).header
        found |= {field: header.name(field) for field in header.places}
    if found.get("price") == found.get("close"):  # which must not stand in for a high or a low
        found.pop("price", None)
    if found.get("date") == found.get("time") or key_of(found.get("time", "")) == "start":
        found.pop("date", None)
    return found


def _refuse_split(
    frame: InputFrame, found: dict[str, str], fields: Collection[str], codes: Any, times: Any
) -> None:
    """Refuse prices that the readers would, unless an indicator reads the adjusted close too."""
    labels = found.get("close", found[ADJUSTED]), found[ADJUSTED]
    is_read = key_of(found[ADJUSTED]) in map(key_of, fields)
    if is_read or any(frame.kind_of(it) not in "iuf" for it in labels):
        return
    factors = factors_of(*(np.asarray(frame.column(it), np.float64) for it in labels))
    codes = one_symbol(len(factors)) if codes is None else codes
    times = np.arange(len(factors)) if times is None else times
    if (row := SplitDetector().first_split(codes, times, factors)) is not None:
        raise InputError(
            f"row {row}: {SHOW_A_SPLIT}: compute on to_frame(read_bars(frame, adjusted=True)) to "
            f"scale the bars, or drop {found[ADJUSTED]!r} for the prices as they stand"
        )


def _trades(frame: InputFrame, found: dict[str, str]) -> Mask | None:
    """Return which ticks are trades, as a stream judges them, or `None` if all rows count."""
    if "price" not in found or "close" in found or frame.kind_of(found["price"]) not in "iuf":
        return None
    prices = np.asarray(frame.column(found["price"]), np.float64)
    trades = are_valid_prices(prices)
    if "volume" in found and frame.kind_of(found["volume"]) in "if":
        volumes = np.asarray(frame.column(found["volume"]), np.float64)
        trades &= ~(volumes < 0) if volumes.shape == trades.shape else True
    if trades.all():
        return None
    log.warning(
        "%s ticks are no trades, and get no value: their price is missing, zero or negative, or "
        "their size is negative. For a spread, rename %r to 'close'",
        f"{np.count_nonzero(~trades):,}",
        found["price"],
    )
    return trades


def _known_volumes(frame: InputFrame, label: str) -> dict[str, Any]:
    """Return the volumes with NaN for the -1 by which vendors mark a missing one, if any is."""
    if frame.kind_of(label) not in "if":
        return {}
    volumes = np.asarray(frame.column(label), np.float64)
    return {"volume": np.where(lacking, np.nan, volumes)} if (lacking := volumes < 0).any() else {}


def _symbol_by_values(
    frame: InputFrame, found: dict[str, str], fields: Collection[str], frame_times: FrameTimes
) -> str | None:
    """Return the unused column that behaves as symbols, if any. Raise if that is in doubt."""
    used = {*found.values(), frame_times.label, frame_times.date}
    unused = [it for it in frame.labels if it not in used and it.lower() not in fields]
    kinds = {label: frame.kind_of(label) for label in unused}
    unused = [label for label in unused if kinds[label] in "iufO"]
    times = frame_times.keys
    repeat = bool(unused) and frame_times.repeat
    unused = [label for label in unused if repeat or kinds[label] != "f"]
    if not unused:
        return None
    levels = [label for label in unused if label in frame.levels and kinds[label] == "O"]
    if len(frame.levels) > 1 and len(levels) == 1 and frame.data.index.is_unique:
        return levels[0]  # as in a frame that has been stacked
    prices, are_bars = _prices(frame, found, fields), "price" not in found
    if prices is None or len(prices) < 2 or (times is not None and len(times) != len(prices)):
        return None
    rows = _sample(times, len(prices))
    if are_bars and times is not None and not repeat and not _has_jumps(prices[rows]):
        return None
    whole = {label: frame.column(label) for label in unused}
    columns = {label: _take(it, rows) for label, it in whole.items() if len(it) == len(prices)}
    names, sure = find_symbol_columns(
        columns, None if times is None else times[rows], prices[rows], bars=are_bars
    )
    if not (sure or repeat):  # a number or a row's label that never comes again is no symbol
        text = {it for it in names if kinds[it] == "O" and it not in frame.levels}
        names = [it for it in names if it in text or len({*columns[it]}) < len(rows)]
    if sure or not names:
        return next(iter(names), None)
    raise InputError(
        f"the values of {' and '.join(map(repr, names))} behave as symbols: if they are, rename "
        "the column 'symbol'; if all rows are of one symbol, add a column 'symbol' that names it"
    )


def _prices(frame: InputFrame, found: dict[str, str], fields: Collection[str]) -> Any:
    """Return the prices that tell symbols apart: the closes, or else a column that is read."""
    if not is_frame(frame.data):
        column = frame.data
    else:
        read = (it for it in frame.labels if it.lower() in fields and frame.kind_of(it) in "iuf")
        label = found.get("close") or found.get("price") or next(read, None)
        if label is None:
            return None
        column = frame.column(label)
    try:
        return np.asarray(column, np.float64)
    except (TypeError, ValueError):  # reading the field says what is wrong
        return None


def _has_jumps(prices: Any) -> bool:
    return bool((np.abs(np.diff(prices)) > 0.2 * np.abs(prices[1:])).any())


def _sample(times: Any, length: int) -> Indices:
    """Return enough rows to show symbols: the latest, or with no times some from all through."""
    if length <= _FEW_ROWS:
        return np.arange(length)
    if times is None:
        starts = np.linspace(0, length - 100, _FEW_ROWS // 100).astype(np.intp)
        return np.unique(starts[:, None] + np.arange(100))
    if (times[1:] >= times[:-1]).all():
        order = np.arange(max(0, length - _MANY_ROWS), length)
    else:
        order = np.argsort(times, kind="stable")
    few = order[-_FEW_ROWS:]
    return few if np.count_nonzero(np.diff(times[few])) > 4 else order[-_MANY_ROWS:]


def _take(column: Any, rows: Indices) -> Any:
    library = library_of(column)
    if library in ("pandas", "pyarrow"):
        return np.asarray(column.take(rows))
    return np.asarray(column[rows]) if library == "polars" else np.asarray(column)[rows]
