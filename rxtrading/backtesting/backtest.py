"""`backtest` and `portfolio`, the operators that trade a position on paper."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from reactivex import Observable

from rxtrading.backtesting.simulation.position import Value
from rxtrading.backtesting.simulation.strategy import RESULTS, Fill, Funding, Strategy
from rxtrading.backtesting.simulation.strategy_stage import StrategyStage
from rxtrading.core.columns import Burst
from rxtrading.core.joining import joined
from rxtrading.core.records import Row
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import DescribedOperator, described
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.time import Duration
from rxtrading.engine.fields import check_free

RESULT_NAMES = [field.name for field in RESULTS]


@dataclass(frozen=True, eq=False, kw_only=True)
class BacktestSchema(Schema):
    """The schema of a strategy's rows. It gives `performance` the strategy."""

    strategy: Strategy


@described
def backtest(
    position: Value,
    *,
    size: Value = 10_000,
    stop: Value | None = None,
    take: Value | None = None,
    trail: Value | None = None,
    limit: Value | None = None,
    trigger: Value | None = None,
    cost_bps: Value = 0,
    fill: Fill = "next_open",
    flat_at_close: bool = False,
) -> Operator[Row]:
    """Trade each symbol on paper. Each bar gains `target`, `units`, `fill_price`, `cost`, `pnl`.

        position   --0---1---1---0---0--|
        units      --0---0---10--10--0--|      backtest(position, size=1000), at a price of 100

    All but `fill` and `flat_at_close` may vary from close to close: give an expression or the name
    of a field in place of a number.

    Args:
        position: How many times `size` to hold: negative for a short, and `True` counts as 1. With
            no value, nothing is held. A gap in a field, in your own step or in a `where` could mean
            "no change", so those need `.ffill()` or `.fill(0)`.
        size: The money that a position of 1 buys.
        stop: The loss in price from the entry at which a trade ends, as in `2 * atr(14)`.
        take: The gain in price at which it ends.
        trail: The distance from its best price at which it ends.
        limit: The worst price at which to enter.
        trigger: A price that must be reached before entering, as for a breakout.
        cost_bps: The cost of a fill, in hundredths of a percent of its value.
        fill: An order fills at the symbol's `"next_open"`, or at this bar's `"close"`.
        flat_at_close: Hold nothing from one session to the next. The bars need `hours`.

    >>> from reactivex import of
    >>> from rxtrading import Bar
    >>> first = Bar("A", 0, 100.0, 100.0, 100.0, 100.0, 1.0, 60, 60)
    >>> second = Bar("A", 60, 100.0, 110.0, 100.0, 110.0, 1.0, 120, 120)
    >>> row = of(first, second).pipe(backtest(1, size=1000, cost_bps=10)).run()
    >>> row.units, row.cost, row.pnl
    (10.0, 1.0, 99.0)
    >>> row = of(first, second).pipe(backtest(1, size=1000, take=4)).run()
    >>> row.units, row.fill_price, row.pnl
    (0.0, 104.0, 40.0)

    `target` is the position read at this close, `units` what is held after the bar, `fill_price`
    that of its last fill, `cost` what its fills paid, and `pnl` its gain after all charges.

    An order is for position times size over the fill price, in fractional units, and a change of
    `size` alone makes none. Going from long to short is two fills. While an option that was given
    has no value, the entry is put off. An exit never is, and pays the last known `cost_bps`.

    Distances are measured from a trade's first fill, and a resize does not move them. Only entries
    wait for a `limit` or `trigger`, and get the open if the bar opens at or past that price. Part
    of the bar's range may be older than such an entry, so its close stands in for the high after a
    `limit`, and for the low after a `trigger`. With `fill="close"`, a new trade's levels first
    count in the next bar.

    A stop, trail or take resets each `hold` in the position, but not one that is only in another
    option, inside `previous`, or a field from `with_indicators`. `flat_at_close` resets them too,
    and keeps no order for the morning. A symbol that lacks the session's last bar leaves at its
    next open. What reads `account` or such a `hold`, and then goes through `across` or a step that
    does not compile, runs in Python for each window, which is slow.

    Two cases differ from backtesting.py. A bar that opens past the take and then falls to the stop
    leaves at the take, and a limit entry whose bar reaches the stop leaves in that same bar.
    """
    orders = {"stop": stop, "take": take, "trail": trail, "limit": limit, "trigger": trigger}
    rules: dict[str, Any] = {"fill": fill, "flat_at_close": flat_at_close, **orders}
    return _Trading(Strategy.checked(position, size=size, cost_bps=cost_bps, **rules))


@described
def portfolio(
    position: Value,
    *,
    size: Value = 1,
    stop: Value | None = None,
    take: Value | None = None,
    trail: Value | None = None,
    limit: Value | None = None,
    trigger: Value | None = None,
    cost_bps: Value = 0,
    fill: Fill = "next_open",
    flat_at_close: bool = False,
    cash: float = 100_000,
    max_gross: float = 1,
    rebalance: Duration | None = None,
    lot: float | None = None,
    borrow_bps: float = 0,
) -> Operator[Row]:
    """Trade all symbols from one account. Each bar gains the fields of `backtest`, and `equity`.

    It takes complete windows, as `across` does. Its other options are those of `backtest`.

    Args:
        size: The share of the equity that a position of 1 buys.
        cash: The equity at the start.
        max_gross: A cap on the gross exposure, where 1 is the whole equity. Orders that would pass
            it are all scaled down alike.
        rebalance: How often to trade back to the weights, as in `"1mo"`. In between, the position
            makes no orders.
        lot: The step in which units come, such as 1 for whole shares. A part of one is left out.
        borrow_bps: The yearly interest, in basis points, on what is sold short or bought on credit.

    >>> from pandas import DataFrame
    >>> from rxtrading import read_bars, to_frame
    >>> days = DataFrame({"date": ["2026-03-02", "2026-03-03"], "open": 20, "close": [20, 22]})
    >>> rows = read_bars(days, symbol_name="A").pipe(portfolio(1, cash=1000))
    >>> to_frame(rows)[["units", "pnl", "equity"]].values.tolist()
    [[0.0, 0.0, 1000.0], [50.0, 100.0, 1100.0]]

    A window's orders are all sized from one equity: that at the opens, after the exits at a gap, or
    at the closes with `fill="close"`. A symbol with no bar is valued at its last close. Interest
    accrues by the calendar, at 365 days a year.

    `max_gross` counts costs, so weights that add up to it are often scaled. Orders shrink before
    they are rounded to lots, and are not topped up later. A `limit` or `trigger` keeps its part
    even if the bar misses it. An entry of less than one lot waits. Nothing is sold because prices
    have moved.

    A rebalance uses the weights read at the close before, or its own with `fill="close"`, and a
    symbol with no bar there catches up at its next. If a delisted symbol trades again, its first
    row books the move that its units missed, which can leave even a long portfolio with negative
    cash.
    """
    orders = {"stop": stop, "take": take, "trail": trail, "limit": limit, "trigger": trigger}
    rules: dict[str, Any] = {"fill": fill, "flat_at_close": flat_at_close, **orders}
    rules["funding"] = Funding.checked(cash, max_gross, rebalance, lot, borrow_bps)
    return _Trading(Strategy.checked(position, size=size, cost_bps=cost_bps, **rules))


def strategy_of(candidate: object) -> Strategy | None:
    """Return the strategy of an operator that `backtest` or `portfolio` made, or else `None`."""
    made = candidate.operator if isinstance(candidate, DescribedOperator) else None
    return made.strategy if isinstance(made, _Trading) else None


@dataclass(frozen=True)
class _Trading:
    """The operator of a strategy."""

    strategy: Strategy

    def __call__(self, source: Observable[Any]) -> Observable[Row]:
        return operator(lambda: _TradingStage(self.strategy), self._gives)(source)

    def _gives(self, given: Schema) -> Schema:
        self.strategy.check_input(given)
        check_free([field.name for field in self.strategy.results], given.names or ())
        schema = given.adding(*self.strategy.results)
        kept = {field.name: getattr(schema, field.name) for field in fields(Schema)}
        return BacktestSchema(**kept, strategy=self.strategy)


class _TradingStage(StrategyStage):
    def __init__(self, strategy: Strategy) -> None:
        super().__init__([strategy])
        self.signature, self.title = strategy.signature, strategy.name
        self.adds = self._result_names = [field.name for field in strategy.results]

    def take(self, burst: Burst) -> Iterator[Burst]:
        bars = joined([burst], self.symbols)
        check_free(self._result_names, bars.arrays)
        traded, error = self.trade(bars)
        yield traded
        if error is not None:
            raise error

    def finish(self) -> Iterator[Burst]:
        yield from super().finish()
        if self.strategies[0].funding and not self.scope.goes_on:
            self.simulators[0].warn_if_nothing_fits()

    def save(self) -> Any:
        return {"position": super().save()} | self.simulators[0].save(len(self.symbols))

    def restore(self, state: Any) -> None:
        self.simulators[0].restore(state)
        super().restore(state["position"])
