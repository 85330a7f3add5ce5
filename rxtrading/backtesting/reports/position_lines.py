"""The lines that a position compares, which the report draws to show why it traded."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import reactivex
from numpy.typing import NDArray

from rxtrading.backtesting.backtest import BacktestSchema
from rxtrading.backtesting.simulation.feedback import EXPOSED
from rxtrading.backtesting.simulation.strategy import Strategy
from rxtrading.backtesting.simulation.strategy_stage import StrategyStage
from rxtrading.core.columns import Burst, Columns, Watermark
from rxtrading.core.errors import RxTradingError
from rxtrading.core.joining import floats_of, joined
from rxtrading.core.limits import MAX_TIME
from rxtrading.core.records import Row
from rxtrading.core.schema import Field, Schema
from rxtrading.core.streams.stage import operator as operator_of
from rxtrading.core.streams.stream import Stream, schema_of
from rxtrading.engine.account import ENTRY_PRICE, with_account_as_fields
from rxtrading.engine.conditions import ending_on
from rxtrading.engine.expression import Indicator, graph_of
from rxtrading.engine.graph import Node, rebuild
from rxtrading.io.sinks.frames import run_to_end
from rxtrading.operators.with_indicators import WithIndicators, with_added

_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge)
_MAX_LINES = 8
_ACCOUNT = [Field(name, role="price") if name == ENTRY_PRICE else Field(name) for name in EXPOSED]
_ENDED = Node(EXPOSED[-1])


def with_lines(rows: Columns, schema: Schema, bars: NDArray[np.intp]) -> tuple[Columns, Schema]:
    """Add a field for each line, named by its formula. Lines that are compared share a panel.

    `bars` has the numbers of the rows that the strategy was given. It added the others.
    """
    if not (isinstance(schema, BacktestSchema) and len(rows)):
        return rows, schema
    strategy = schema.strategy
    if not isinstance(position := strategy.position.value, Indicator):
        return rows, schema
    compared = _comparisons(graph_of(position))
    lines = {repr(line): line for sides in compared for line in sides}
    names = [name for name in lines if name not in rows.arrays][:_MAX_LINES]
    if not names:
        return rows, schema
    named = {_label(name): _as_simulated(lines[name], strategy) for name in names}
    given = rows.take(bars) if len(bars) < len(rows) else rows
    if (result := _run_again(given, schema, named)) is None:
        return rows, schema
    found, known = result
    values = np.full((len(names), len(rows)), np.nan)
    values[:, bars] = [floats_of(found, name) for name in named]
    panels = {repr(line): repr(sides[0]) for sides in reversed(compared) for line in sides}
    fields = [
        known.get(label, Field(label))._replace(name=name, group=panels[name])
        for name, label in zip(names, named, strict=True)
    ]
    arrays = rows.arrays | dict(zip(names, values, strict=True))
    return Columns(Row, rows.symbols, rows.codes, arrays), schema.adding(*fields)


def _run_again(
    bars: Columns, schema: BacktestSchema, lines: dict[str, Indicator]
) -> tuple[Columns, dict[str, Field]] | None:
    """Return the lines' values and fields, unless they are not those by which the strategy traded.

    They are not if a later operator has dropped rows or fields that it read.
    """
    bursts: Any = reactivex.of(bars, Watermark(MAX_TIME))
    try:
        again = Stream[Row](bursts, replace(schema, watermarked=True)).pipe(
            operator_of(lambda: _TradingAgain(schema.strategy), lambda it: it.adding(*_ACCOUNT)),
            operator_of(lambda: _Lines(lines, "report"), partial(with_added, lines)),
        )
        found = joined(run_to_end(again)[0], bars.symbols, ("target", *lines))
    except RxTradingError:
        return None
    if not np.array_equal(floats_of(found, "target"), floats_of(bars, "target")):
        return None
    return found, {field.name: field for field in schema_of(again).fields or ()}


def _label(name: str) -> str:
    """Return a name that no field of the account has, though a line may be just such a field."""
    return f"the line of {name}"


class _TradingAgain(StrategyStage):
    """It gives each bar the target that the strategy has now, and the account that this read."""

    def __init__(self, strategy: Strategy) -> None:
        super().__init__([strategy])

    def take(self, burst: Burst) -> Iterator[Burst]:
        bars = joined([burst], self.symbols)
        traded, error = self.trade(bars)
        if error is not None:
            raise error
        targets, feedback = traded.arrays["target"], self.simulators[0].feedback
        if traded.origins is not None:
            targets = targets[np.diff(traded.origins, prepend=-1) > 0]
        account: Any = {name: feedback.fields[name] for name in EXPOSED} if feedback else {}
        yield Columns(Row, bars.symbols, bars.codes, bars.arrays | account | {"target": targets})

    def nodes_that_name_symbols(self) -> list[Node]:
        return []  # the first run checked them, and a later operator may have dropped some


class _Lines(WithIndicators):
    def nodes_that_name_symbols(self) -> list[Node]:
        return []


def _as_simulated(line: Indicator, strategy: Strategy) -> Indicator:
    """Return a line that reads the account from fields, and whose holds end with a trade."""
    root = graph_of(line)
    shown, root = tuple(root.shown), with_account_as_fields(root)
    if "position" in strategy.graph.inner and (strategy.has_levels or strategy.flat_at_close):
        root = rebuild(root, lambda node: ending_on(node, _ENDED))
    return Indicator(root, (), *shown)


def _comparisons(root: Node) -> list[list[Indicator]]:
    """Return the sides of each outermost comparison, but for the bars' fields, drawn anyway."""
    found, waiting = [], [root]
    for node in waiting:
        if node.function in _COMPARISONS or node.name == "crosses":
            sides = [side for side in node.inputs if side.function or side.unbound]
            found.append([Indicator(side, (), *side.shown) for side in sides])
        else:
            waiting += [each for each in node.inputs if each not in waiting]
    return found
