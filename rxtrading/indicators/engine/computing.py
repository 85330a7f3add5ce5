"""`compute`: indicators as further columns of a frame."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from rxtrading.indicators.engine.arithmetic import record_type
from rxtrading.indicators.engine.columnar import Column, as_list
from rxtrading.indicators.engine.core import Indicator, graph_of
from rxtrading.indicators.engine.frames import Frame, is_frame, schema_of_frame, values_of
from rxtrading.indicators.engine.graph import field_names
from rxtrading.indicators.engine.merging import Graph
from rxtrading.indicators.engine.naming import check_free, column_names
from rxtrading.indicators.engine.runner import columns_graph
from rxtrading.system.errors import ParameterError

_Frame = TypeVar("_Frame")


def compute(frame: _Frame, /, **named: Indicator) -> _Frame:
    """A new frame of the same kind, with the columns that `with_indicators` would add.

    >>> from rxtrading.indicators import sma
    >>> compute({"symbol": ["A", "B", "A"], "Close": [1, 10, 3]}, mean=sma(2))["mean"]
    array([nan, nan,  2.])

    It takes a pandas or polars DataFrame, an Arrow table or a dict of arrays. Fields are found
    in any letter case. With a `symbol` column or index level, each symbol has its own state.
    """
    names = column_names(named)
    if not is_frame(frame):
        raise ParameterError(
            f"compute takes a frame, not {type(frame).__name__}: "
            "for one series of prices, write rsi(14).compute(prices)"
        )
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
    frame, names = Frame(data), indicator.output_names
    columns = _columns(frame, [indicator])
    if not names:
        return frame.series(columns[0])
    return record_type(names)._make(map(frame.series, columns, names))


def list_over(indicator: Indicator, data: Any) -> list[Any]:
    frame, root = Frame(data), graph_of(indicator)
    return as_list(frame.run(Graph([[root]], schema_of_frame(frame, field_names(root))))[0])


def _columns(frame: Frame, indicators: Sequence[Indicator]) -> list[Column]:
    fields = [name for each in indicators for name in field_names(graph_of(each))]
    return frame.run(columns_graph(indicators, schema_of_frame(frame, fields), floats=True))
