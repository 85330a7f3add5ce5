"""The lines that a position compares, which the report draws to show why it traded."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np
import reactivex

from rxtrading.backtesting.backtest import BacktestSchema
from rxtrading.core.columns import Columns, Watermark
from rxtrading.core.joining import floats_of, joined
from rxtrading.core.limits import MAX_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.streams.stage import operator as operator_of
from rxtrading.core.streams.stream import Stream, schema_of
from rxtrading.engine.expression import Indicator, graph_of
from rxtrading.engine.graph import Node
from rxtrading.io.sinks.frames import run_to_end
from rxtrading.operators.with_indicators import WithIndicators, with_added

_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge)
_MAX_LINES = 8
_POSITION = "the position"


def with_lines(rows: Columns, schema: Schema) -> tuple[Columns, Schema]:
    """Add a field for each line, named by its formula. Lines that are compared share a panel."""
    if not (isinstance(schema, BacktestSchema) and len(rows)):
        return rows, schema
    if not isinstance(position := schema.strategy.position.value, Indicator):
        return rows, schema
    compared = _comparisons(graph_of(position))
    lines = {repr(line): line for sides in compared for line in sides}
    named = dict([each for each in lines.items() if each[0] not in rows.arrays][:_MAX_LINES])
    named[_POSITION] = position
    again = operator_of(lambda: _Again(named, "report"), partial(with_added, named))(
        Stream(reactivex.of(rows, Watermark(MAX_TIME)), replace(schema, watermarked=True))
    )
    found = joined(run_to_end(again)[0], rows.symbols)
    targets = floats_of(found, _POSITION)
    if schema.strategy.position.missing == "flat":
        targets = np.nan_to_num(targets)
    if not (np.isnan(targets) | (targets == floats_of(rows, "target"))).all():
        return rows, schema  # a later operator dropped rows, so these are not the lines that traded
    del found.arrays[_POSITION]
    schema = schema_of(again)
    panels = {repr(line): repr(sides[0]) for sides in reversed(compared) for line in sides}
    fields = [
        each._replace(group=panels.get(each.name, each.group)) for each in schema.fields or ()
    ]
    return found, replace(schema, fields=tuple(fields))


class _Again(WithIndicators):
    """The backtest has checked its symbols, of which a later operator may have dropped some."""

    def nodes_that_name_symbols(self) -> list[Node]:
        return []


def _comparisons(root: Node) -> list[list[Indicator]]:
    """Return the sides of each outermost comparison, except fields, which are drawn anyway."""
    found, waiting = [], [root]
    for node in waiting:
        if node.function in _COMPARISONS or node.name == "crosses":
            found.append(
                [Indicator(side, (), *side.shown) for side in node.inputs if side.function]
            )
        else:
            waiting += [each for each in node.inputs if each not in waiting]
    return found
