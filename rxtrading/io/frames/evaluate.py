"""Indicators' graphs, run over a whole array, series or frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rxtrading.engine.arithmetic import record_type
from rxtrading.engine.columnar import Column, as_list
from rxtrading.engine.events import PRICE_FIELDS
from rxtrading.engine.expression import Indicator, graph_of, idle_runners, output_nodes
from rxtrading.engine.graph import Node
from rxtrading.engine.merging import Graph, columns_graph
from rxtrading.engine.reuse import IdleRunners
from rxtrading.engine.runner import GraphRunner
from rxtrading.io.frames.as_bars import ends_in, on_ends
from rxtrading.io.frames.input_frame import InputFrame, distinct, one_symbol, values_of
from rxtrading.io.frames.row_layout import find_row_layout
from rxtrading.io.frames.wide import WideFrame, is_wide

_PLAIN = "plain prices"
_PRICES, _FLOAT64 = frozenset(PRICE_FIELDS), np.dtype(np.float64)
_OF_A_BAR = _PRICES | {"volume"}


def columns_over(frame: InputFrame, indicators: Sequence[Indicator]) -> list[Column]:
    """Return a column for each output of each indicator."""
    layout, schema = find_row_layout(frame, list(map(graph_of, indicators)))
    idle, *others = list(map(idle_runners, indicators)) or [IdleRunners()]
    if (runner := idle.take(key := (*others, schema, ends_in(layout)))) is None:
        groups = [[on_ends(root, layout) for root in output_nodes(it)] for it in indicators]
        runner = GraphRunner(columns_graph(groups, schema, floats=True), whole=True)
    columns = frame.run(runner, layout)
    idle.keep(key, runner)
    return columns


def values_over(indicator: Indicator, data: Any) -> Any:
    """Return what `Indicator.compute` gives: a series, or a named tuple of them."""
    names = indicator.output_names
    if (results := _over_plain_prices(indicator, data)) is None:
        wide = WideFrame(data) if is_wide(data) else None
        frame = InputFrame(wide.rows if wide else data)
        series = list(map(frame.series, columns_over(frame, [indicator]), names or [None]))
        results = list(map(wide.by_symbol, series)) if wide else series
    return tuple.__new__(record_type(names), results) if names else results[0]


def _over_plain_prices(indicator: Indicator, data: Any) -> list[Any] | None:
    """Return the outputs for an array of floats, or a dict of a bar's, or else `None`.

    These have no symbols, times or other names to look for, which would take longer than ten
    years of daily bars do. The general way gives the same values, and names any fault.
    """
    if type(data) is np.ndarray:
        data = dict.fromkeys(_PRICES, data)
    elif not (type(data) is dict and data.keys() <= _OF_A_BAR):
        return None
    idle = idle_runners(indicator)
    if (runner := idle.take(_PLAIN)) is None:
        runner = GraphRunner(columns_graph([output_nodes(indicator)], floats=True), whole=True)
    shape, results = None, None
    for name in runner.graph.fields:
        array = data.get(name)
        if not (type(array) is np.ndarray and array.dtype is _FLOAT64 and array.ndim == 1):
            break
        shape = shape or array.shape
        if array.shape != shape or (name == "volume" and (array < 0).any()):
            break
    else:
        assert shape is not None
        columns, fault = runner.run_columns(data, one_symbol(*shape), 1)
        results = None if fault else list(map(values_of, distinct(columns)))
    idle.keep(_PLAIN, runner)
    return results


def list_over(root: Node, data: Any) -> list[Any]:
    """Return what `Indicator.over` gives: the value at each row."""
    wide = WideFrame(data) if is_wide(data) else None
    frame = InputFrame(wide.rows if wide else data)
    layout, schema = find_row_layout(frame, [root])
    values = as_list(frame.run(GraphRunner(Graph([[on_ends(root, layout)]], schema)), layout)[0])
    return wide.by_row(values) if wide else values
