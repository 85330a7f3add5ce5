"""What `previous` and `session` must know of a frame's bars: their ends, and which have prices."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from rxtrading.core.errors import InputError
from rxtrading.core.schema import Field, Schema
from rxtrading.engine.events import HAS_PRICES, PRICE_FIELDS
from rxtrading.engine.graph import Node, needs_ends, rebuild
from rxtrading.engine.longer_bars import advance, places_bars
from rxtrading.io.frames.bar_widths import BarStamps
from rxtrading.io.frames.input_frame import InputFrame, RowLayout, is_frame
from rxtrading.io.frames.times import FrameTimes
from rxtrading.io.market.events.bar_times import width_of_lengths
from rxtrading.io.tables.header import key_of

# Fields of their own, so that no other indicator's values change. `session` takes any ends that
# the stamps show, and `previous`, which can do without, only those that leave no doubt.
_START, _END, _SURE_END = "bar's start", "session bar's end", "bar's end"


def as_bars(
    frame: InputFrame,
    found: dict[str, str],
    times: FrameTimes,
    layout: RowLayout,
    schema: Schema,
    nodes: Collection[Node],
) -> tuple[RowLayout, Schema]:
    """Return the layout and the schema, with what these nodes need of a reader of bars."""
    has_session, has_longer = any(map(needs_ends, nodes)), any(n.function is advance for n in nodes)
    if not (has_session or has_longer):
        return layout, schema
    labels = set(map(key_of, frame.labels))
    if "price" in found or ({"bid", "ask"} <= labels and "close" not in found):
        return layout, replace(schema, events="ticks")
    columns, schema = dict(layout.found), replace(schema, events="bars")
    if has_longer and (lacking := _lack_prices(frame, found)).any():
        columns[HAS_PRICES] = ~lacking
        schema = replace(schema, fields=(Field(HAS_PRICES, "bool"),))
    if times.keys is None:
        return layout._replace(found=columns), schema
    stamps, width = None, None
    if times.gaps is None and columns["start"].dtype.kind == "i":
        stamps = BarStamps(columns["start"], layout, schema.timezone)
    if (ends := times.ends()) is not None:
        columns |= {_START: columns["start"], _END: ends, _SURE_END: ends}
        if (
            stamps
            and stamps.are_daily
            and len(lengths := np.ma.compressed(ends - columns["start"]))
        ):
            width = width_of_lengths(lengths, stamps.width)
    elif stamps and (edges := stamps.edges()):
        columns[_START], columns[_END] = edges
        if stamps.are_even:
            columns[_SURE_END], width = columns[_END], stamps.width
    elif has_session:
        raise InputError(
            f"session goes by a bar's end, and the times in {times.label!r} do not show it: "
            "add a column 'end', as in frame.assign(end=start + pd.Timedelta('5min')). If the "
            "rows are ticks, name their prices 'price'"
        )
    return layout._replace(found=columns), replace(schema, width=width)


def ends_in(layout: RowLayout) -> tuple[bool, bool]:
    """Return all that `on_ends` asks of a layout."""
    return _END in layout.found, _SURE_END in layout.found


def on_ends(root: Node, layout: RowLayout) -> Node:
    """Return the graph, made to read the starts and ends that `as_bars` found."""

    def changed(node: Node) -> Node:
        end = _END if needs_ends(node) else _SURE_END if places_bars(node) else None
        if end is None or end not in layout.found:
            return node
        fields = {"start": Node(_START), "end": Node(end)}
        return node.on(lambda each: each if each.function else fields.get(each.name, each))

    return rebuild(root, changed) if _END in layout.found else root


def _lack_prices(frame: InputFrame, found: dict[str, str]) -> Any:
    """Return which rows have none of the prices that the frame has columns for."""
    columns = [frame.column(found[name]) for name in PRICE_FIELDS if name in found]
    lacking: Any = np.bool_(bool(columns) or not is_frame(frame.data))
    try:
        for column in columns if is_frame(frame.data) else [frame.data]:
            if lacking.any():
                lacking = lacking & ~np.isfinite(np.asarray(column, np.float64))
    except (TypeError, ValueError):  # reading the field says what is wrong
        return np.False_
    return lacking
