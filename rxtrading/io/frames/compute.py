"""`compute`: indicators as further columns of a frame."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from rxtrading.core.errors import ParameterError
from rxtrading.engine.arithmetic import record_type
from rxtrading.engine.columnar import Column, as_list
from rxtrading.engine.core import Indicator, graph_of
from rxtrading.engine.frames import Frame, is_frame, values_of
from rxtrading.engine.graph import field_names
from rxtrading.engine.merging import Graph
from rxtrading.engine.naming import check_free, column_names
from rxtrading.engine.runner import columns_graph
from rxtrading.io.frames.rows import place_rows
from rxtrading.io.frames.wide import WideFrame, is_wide

_Frame = TypeVar("_Frame")


def compute(frame: _Frame, /, **named: Indicator) -> _Frame:
    """A new frame of the same kind, with the columns that `with_indicators` would add.

    >>> from rxtrading.indicators import sma
    >>> compute({"symbol": ["A", "B", "A"], "Close": [1, 10, 3]}, mean=sma(2))["mean"]
    array([nan, nan,  2.])

    It takes a pandas or polars DataFrame, an Arrow table or a dict of arrays. Symbols and times
    are found as the readers find them. Each symbol's rows are taken in time order, and the
    results are in the frame's own. With a set of columns for each symbol, each gets its own.
    """
    names = column_names(named)
    if not is_frame(frame):
        raise ParameterError(
            f"compute takes a frame, not {type(frame).__name__}: "
            "for one series of prices, write rsi(14).compute(prices)"
        )
    if is_wide(frame):
        wide = WideFrame(frame)
        rows = compute(wide.rows, **named)
        return wide.with_columns({name: rows[name] for name in names})  # type: ignore[no-any-return]
    source = Frame(frame)
    check_free(names, source.named)
    added = dict(zip(names, _columns(source, list(named.values())), strict=True))
    result: Any
    data: Any = frame
    if isinstance(frame, Mapping):
        result = {**frame, **{name: values_of(column) for name, column in added.items()}}
    elif source.library == "pandas":
        pandas = sys.modules["pandas"]
        arrays = {name: values_of(column) for name, column in added.items()}
        result = pandas.concat([data, pandas.DataFrame(arrays, data.index, copy=False)], axis=1)
    elif source.library == "polars":
        result = data.with_columns([source.series(column, name) for name, column in added.items()])
    else:
        result = data
        for name, column in added.items():
            result = result.append_column(name, sys.modules["pyarrow"].array(values_of(column)))
    return result  # type: ignore[no-any-return]


def values_over(indicator: Indicator, data: Any) -> Any:
    wide = WideFrame(data) if is_wide(data) else None
    frame, names = Frame(wide.rows if wide else data), indicator.output_names
    series = list(map(frame.series, _columns(frame, [indicator]), names or [None]))
    outputs = list(map(wide.by_symbol, series)) if wide else series
    return record_type(names)._make(outputs) if names else outputs[0]


def list_over(indicator: Indicator, data: Any) -> list[Any]:
    wide = WideFrame(data) if is_wide(data) else None
    frame, root = Frame(wide.rows if wide else data), graph_of(indicator)
    placing, schema = place_rows(frame, field_names(root))
    values = as_list(frame.run(Graph([[root]], schema), placing)[0])
    return wide.by_row(values) if wide else values


def _columns(frame: Frame, indicators: Sequence[Indicator]) -> list[Column]:
    fields = {name for each in indicators for name in field_names(graph_of(each))}
    placing, schema = place_rows(frame, fields)
    return frame.run(columns_graph(indicators, schema, floats=True), placing)
