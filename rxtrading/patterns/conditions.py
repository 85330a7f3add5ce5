"""A pattern's conditions as they run: as columns, as residuals, or as functions in Python."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, part_of
from rxtrading.core.errors import RxTradingError
from rxtrading.core.records import step_error
from rxtrading.core.schema import Schema
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.engine.columnar import Column, as_truths
from rxtrading.engine.expression import Indicator, node_of
from rxtrading.engine.interpreter import Fault
from rxtrading.engine.merging import Graph
from rxtrading.patterns._taken_kernel import EACH, UNKNOWN
from rxtrading.patterns.matches import TakenSoFar, Taking
from rxtrading.patterns.pattern import Pattern, conditions_of
from rxtrading.patterns.residuals import Residuals

if TYPE_CHECKING:
    from rxtrading.engine.runner import GraphRunner

_NONE_HINT = (
    "a function must test for None, as in an indicator's warm-up; an expression such as "
    "rsi(14) > 70 need not"
)


class Conditions:
    """In `all`, those with `taken` come first, then the other expressions, then the functions."""

    def __init__(self, pattern: Pattern, given: Schema) -> None:
        distinct = dict.fromkeys(conditions_of(pattern))
        self.all = sorted(distinct, key=lambda each: (not each.steps, not each.is_expression))
        roots = [node_of(each.test) for each in self.all if each.is_expression]
        count = sum(bool(each.steps) for each in self.all)
        self.residuals = Residuals(roots[:count])
        self._columns = range(count, len(roots))
        self.indicators = [
            Indicator(root) for root in [*roots[count:], *(it.node for it in self.residuals.values)]
        ]
        """What is computed for each event: the answers that are columns, then the values."""
        self.has_functions = len(roots) < len(self.all)
        self.looks_back = any(each.looks_back for each in self.all)
        self._given = given
        self._unanswered = np.int8([[EACH if each.steps else UNKNOWN for each in self.all]])  # type: ignore[arg-type]

    @cached_property
    def runner(self) -> "GraphRunner":
        from rxtrading.engine.runner import GraphRunner  # it loads the compiler

        graph = Graph([[node_of(each)] for each in self.indicators], self._given)
        return GraphRunner(graph, self._given)

    @cached_property
    def has_state(self) -> bool:
        """Whether an expression keeps something for each key, or tells the keys apart."""
        graph = self.runner.graph if self.indicators else None
        return bool(graph and (graph.stateful or graph.across_symbols))

    def evaluate(
        self, burst: Burst, fields: Mapping[str, Column], slots: Codes, keys: Symbols
    ) -> tuple[NDArray[np.int8], list[Column], RxTradingError | None]:
        """Return a row of answers for each event and the residuals' values, up to any error."""
        answers = self._unanswered.repeat(len(slots), axis=0)
        if not self.indicators:
            return answers, [], None
        names = keys.names if self.has_state else [None]
        slots = slots if self.has_state else np.zeros(len(slots), np.int32)
        columns, fault = self.runner.run_columns(fields, slots, len(names), names)
        answers = answers[: len(columns[0])]
        for place, column in zip(self._columns, columns, strict=False):
            answers[:, place] = as_truths(column)
        error = fault.on(*part_of(burst, slice(fault.row, fault.row + 1))) if fault else None
        return answers, columns[len(self._columns) :], error

    def test_residual(
        self, place: int, event: Callable[[], Any], values: Sequence[Any], latest: Taking | None
    ) -> bool:
        try:
            return bool(self._functions[place](values, latest))
        except Fault as fault:
            raise fault.on(event()) from fault.error

    def test_function(self, place: int, event: Any, so_far: TakenSoFar | None) -> bool:
        condition = self.all[place]
        try:
            return bool(condition.test(event) if so_far is None else condition.test(event, so_far))
        except RxTradingError:
            raise
        except Exception as error:
            met_none = isinstance(error, TypeError) and "NoneType" in str(error)
            raise step_error(condition.title, event, error, _NONE_HINT * met_none) from error

    @cached_property
    def _functions(self) -> list[Callable[..., Any]]:
        return [self.residuals.function(at, self._given) for at in range(self._columns.start)]
