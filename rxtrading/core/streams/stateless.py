"""The user's word that a stock or foreign operator holds no state."""

from dataclasses import replace
from typing import Any, TypeVar

from reactivex import Observable

from rxtrading.core.errors import ParameterError
from rxtrading.core.streams import stock
from rxtrading.core.streams.described import DescribedOperator
from rxtrading.core.streams.plan import Call, Plan
from rxtrading.core.streams.stream import Operator, as_stream, of_events

_T = TypeVar("_T")


def stateless(operator: Operator[_T]) -> Operator[_T]:
    """Vouch for a stock or foreign `operator`, so that a checkpoint and Spark accept it.

    It must deal with each event at once, and keep nothing for a later one. A checkpoint compares
    its function as it does a step's.

    >>> import reactivex
    >>> from reactivex import operators as ops
    >>> stateless(ops.flat_map(lambda tick: reactivex.of(tick, tick)))
    stateless(ops.flat_map(<lambda>))
    """
    if not callable(operator) or isinstance(operator, Observable):
        raise ParameterError(
            f"stateless takes an operator, as in stateless(ops.flat_map(f)), not {operator!r:.60}"
        )
    call = stock.call_of(operator)

    def apply(source: Observable[Any]) -> Observable[_T]:
        given = as_stream(source)
        result = as_stream(given.pipe(operator))
        functions = (call.name, *stock.values_in(operator)) if call else stock.values_in(operator)
        plan = Plan("stateless", (given.plan,), is_predictable=False, functions=functions)
        if given.schema.width is None or result.schema.width is not None:
            return result.planned_as(plan)
        # Saved state is bound to its schema before any event could show that bars are still bars.
        return of_events(result, replace(result.schema, width=given.schema.width), plan)

    return DescribedOperator(apply, Call("stateless", [call or operator]))
