"""The operator that trades a position on paper."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from numbers import Real
from types import FunctionType
from typing import Any

from rxtrading.backtesting.fills import RESULTS, Accounts, Fill, Terms
from rxtrading.model.columns import Burst, Columns
from rxtrading.model.joining import joined
from rxtrading.model.records import Row
from rxtrading.model.schema import Schema
from rxtrading.operators.added_fields import check_free
from rxtrading.operators.bar_values import Value, ValueStage, check_bars, checked_value
from rxtrading.streams.stream import Operator, operator
from rxtrading.system.errors import ParameterError, check_number
from rxtrading.system.text import describe_call

RESULT_NAMES = [field.name for field in RESULTS]


@dataclass(frozen=True, eq=False)
class Traded(Schema):
    """The schema of a backtest's rows, which tells `performance` how they came about."""

    terms: Terms | None = None
    position: Value | None = None


def backtest(
    position: Value, *, size: float = 10_000, cost_bps: float = 0, fill: Fill = "next_open"
) -> Operator[Row]:
    """Trade each symbol on paper. Each bar gains `target`, `units`, `fill_price`, `cost`, `pnl`.

        position   --0---1---1---0---0--|
        units      --0---0---10--10--0--|      backtest(position, size=1000), at a price of 100

    Args:
        position: An indicator, a field's name or a number, read at each close: 1 or `True` is
            long, -1 short and 0 flat. `None` keeps the previous target.
        size: The money that a position of 1 buys.
        cost_bps: The cost of a fill, in hundredths of a percent of its value.
        fill: An order fills at the symbol's `"next_open"`, or at this bar's `"close"`.

    >>> from reactivex import of
    >>> from rxtrading import Bar
    >>> first = Bar("A", 0, 100.0, 100.0, 100.0, 100.0, 1.0, 60, 60)
    >>> second = Bar("A", 60, 100.0, 110.0, 100.0, 110.0, 1.0, 120, 120)
    >>> row = of(first, second).pipe(backtest(1, size=1000, cost_bps=10)).run()
    >>> row.units, row.cost, row.pnl
    (10.0, 1.0, 99.0)
    """
    position, terms = checked_position(position), Terms.checked(size, cost_bps, fill)

    def gives(given: Schema) -> Schema:
        check_bars("backtest", given, position, "start", "end", "close", terms.price_field)
        check_free(RESULT_NAMES, given.names or ())
        schema = given.adding(*RESULTS)
        kept = {field.name: getattr(schema, field.name) for field in fields(Schema)}
        return Traded(**kept, terms=terms, position=position)

    return operator(lambda: _Backtest(position, terms), gives)


def checked_position(position: Any) -> Value:
    if isinstance(position, Real):
        return check_number("position", float(position))
    if isinstance(position, FunctionType) and position.__module__ == operator.__module__:
        raise ParameterError("a position is an indicator, as ema(5) > ema(20), and not an operator")
    if hasattr(position, "shape"):
        raise ParameterError(
            f"a position is not a {type(position).__name__}: make it a column of the bars, as in "
            'read_bars(frame.assign(signal=...), keep=["signal"]).pipe(backtest("signal"))'
        )
    return checked_value(position)


class _Backtest(ValueStage):
    def __init__(self, position: Value, terms: Terms) -> None:
        super().__init__([position], "the position")
        self.signature = describe_call("backtest", position, **terms._asdict())
        self.reads = {*self.reads, terms.price_field, "close"}
        self._accounts = Accounts(terms)

    def process(self, burst: Burst) -> Iterator[Burst]:
        bars = joined([burst], self.symbols)
        check_free(RESULT_NAMES, bars.arrays)
        ((positions, error),) = self.values(bars)
        results, refusal = self._accounts.trade(bars, positions)
        if error := refusal or error:
            bars = bars.take(slice(results.shape[1]))
        added = dict(zip(RESULT_NAMES, results, strict=True))
        yield Columns(Row, bars.symbols, bars.codes, bars.arrays | added)
        if error is not None:
            raise error

    def save(self) -> Any:
        return {"position": super().save(), "accounts": self._accounts.save(len(self.symbols))}

    def restore(self, state: Any) -> None:
        super().restore(state["position"])
        self._accounts.restore(state["accounts"])
