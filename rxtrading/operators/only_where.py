"""A filter by a condition that keeps columns as columns."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import ParameterError
from rxtrading.core.schema import Schema
from rxtrading.core.streams.stream import Operator, operator
from rxtrading.core.text import describe_call
from rxtrading.engine.core import Indicator, condition_of
from rxtrading.engine.signs import check_condition
from rxtrading.operators.bars.trades import accepting
from rxtrading.operators.with_indicators import IndicatorStage, as_floats, as_list, check_fields


def only_where(condition: Indicator, *, allow_nonpositive: bool = False) -> Operator[Any]:
    """Pass on the events for which a condition holds. One that is `None` does not hold.

        volumes  --50--100--300--20--|
        passed   ------100--300------|     only_where(volume >= 100)

    Unlike stock `filter` it makes no object for an event, and its condition may have state.
    Ticks that are not trades are dropped and counted, as in `bars`; `allow_nonpositive` accepts
    zero and negative prices.

    >>> from rxtrading import Tick, from_iterable
    >>> from rxtrading.indicators import volume
    >>> ticks = from_iterable([Tick("A", 0, 10.0, 50), Tick("A", 1, 11.0, 300)])
    >>> _ = ticks.pipe(only_where(volume >= 100)).subscribe(lambda tick: print(tick.price))
    11.0
    """
    if not isinstance(condition, Indicator):
        raise ParameterError(
            f"only_where takes a condition such as volume >= 100, not {condition!r:.60}: "
            "for a function of the event, use stock filter"
        )
    root = condition_of(condition)

    def gives(given: Schema) -> Schema:
        check_condition(root, given)
        return accepting(check_fields([condition], given), allow_nonpositive)

    return operator(lambda: _OnlyWhere(condition), gives)


class _OnlyWhere(IndicatorStage):
    def __init__(self, condition: Indicator) -> None:
        super().__init__([condition])
        self.signature = describe_call("only_where", condition)

    def process(self, burst: Burst) -> Iterator[Burst]:
        burst, (holds,), error = self.evaluate(self.trades(burst))
        if not isinstance(burst, Columns):
            yield list(compress(burst, as_list(holds)))
        elif (numbers := as_floats(holds)) is None:
            yield burst.take(np.fromiter(map(bool, as_list(holds)), bool))
        else:
            yield burst.take((np.abs(numbers) > 0).nonzero()[0])
        if error is not None:
            raise error
