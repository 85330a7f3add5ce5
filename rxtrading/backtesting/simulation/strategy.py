"""A strategy: the position and the options of one `backtest` or `portfolio`, checked."""

import operator
from dataclasses import dataclass
from functools import cache, cached_property
from numbers import Real
from typing import Any, Literal

from rxtrading.backtesting.simulation.feedback import SplitGraph
from rxtrading.backtesting.simulation.position import TargetPosition, Value, checked_series
from rxtrading.core.errors import ParameterError, check_choice, check_number, check_positive
from rxtrading.core.schema import Field, Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.text import describe_call
from rxtrading.core.time import DAY
from rxtrading.core.timetable import Width, check_hours, format_width, needs_zone, parse_width
from rxtrading.core.trading_days import are_daily
from rxtrading.engine import arithmetic
from rxtrading.engine.account import ENTRY_PRICE, EQUITY, is_account_field
from rxtrading.engine.expression import Indicator, field, graph_of, looks_across, scale_of
from rxtrading.engine.graph import Node, in_order, rebuild
from rxtrading.engine.signs import LOGIC
from rxtrading.operators.base.complete_windows import check_complete
from rxtrading.operators.base.indicator_stage import check_bars, check_fields

Fill = Literal["next_open", "close"]

RESULTS = (
    Field("target"),
    Field("units"),
    Field("fill_price", role="price"),
    Field("cost"),
    Field("pnl"),
)
DISTANCES = ("stop", "take", "trail")
ENTRY_PRICES = ("limit", "trigger")
NEEDS_HOURS = (
    'flat_at_close needs trading hours: put bars("5min", hours="XNYS") before it, with the width '
    'of your bars, and an exchange\'s code or times such as "09:30-16:00"'
)
ZONES_AT_CLOSE = (
    'fill="close" would let one market\'s close know another\'s future: use fill="next_open"'
)

_FILL_IT = "write account.entry_price.fill(close), or read it in the exit of a hold"
_CONDITIONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


@dataclass(frozen=True)
class Funding:
    """The options of a portfolio's one account."""

    cash: float
    max_gross: float
    rebalance: Width | None
    lot: float | None
    borrow_bps: float

    @classmethod
    def checked(
        cls, cash: float, max_gross: float, rebalance: Any, lot: float | None, borrow_bps: float
    ) -> "Funding":
        return cls(
            check_positive("cash", cash),
            check_positive("max_gross", max_gross),
            None if rebalance is None else _checked_period(rebalance),
            None if lot is None else check_positive("lot", lot),
            check_number("borrow_bps", borrow_bps, 0),
        )


@dataclass(frozen=True, eq=False)
class Strategy:
    """What to trade, and by which rules."""

    position: TargetPosition
    terms: dict[str, Value]
    """The options that are read at each close: `size`, `cost_bps`, and those others given."""
    fill: Fill
    flat_at_close: bool
    funding: Funding | None
    """`None` for `backtest`, which trades each symbol by itself."""

    @classmethod
    def checked(
        cls,
        position: Any,
        *,
        size: Value,
        cost_bps: Value,
        fill: Fill,
        flat_at_close: bool = False,
        funding: Funding | None = None,
        **orders: Value | None,
    ) -> "Strategy":
        check_choice("fill", fill, ("next_open", "close"))
        if flat_at_close not in (True, False):
            raise ParameterError(f"flat_at_close must be True or False, not {flat_at_close!r:.60}")
        given = {name: value for name, value in orders.items() if value is not None}
        entries = [name for name in ENTRY_PRICES if name in given]
        if len(entries) > 1:
            raise ParameterError("an entry has a limit or a trigger, not both")
        if entries and fill == "close":
            raise ParameterError(f'a {entries[0]} waits for the next bar, so drop fill="close"')
        terms = {"size": size, "cost_bps": cost_bps} | given
        terms = {name: _checked_term(name, value) for name, value in terms.items()}
        strategy = cls(TargetPosition.checked(position), terms, fill, bool(flat_at_close), funding)
        strategy._check_account()
        return strategy

    @property
    def name(self) -> str:
        return "portfolio" if self.funding else "backtest"

    @cached_property
    def values(self) -> dict[str, Value]:
        """All that is read at each close, by the option's name."""
        return {"position": self.position.value} | self.terms

    @property
    def indicators(self) -> dict[str, Indicator]:
        return {name: it for name, it in self.values.items() if isinstance(it, Indicator)}

    @property
    def has_levels(self) -> bool:
        """Whether trades have a stop, a take or a trail."""
        return any(name in self.terms for name in DISTANCES)

    @property
    def takes_windows(self) -> bool:
        """Whether all symbols' bars of a window are traded together, and not one by one."""
        return bool(self.funding) or self.graph.looks_across

    @cached_property
    def links_symbols(self) -> bool:
        """Whether a symbol's orders depend on other symbols, so that windows must be complete."""
        return bool(self.funding) or any(map(looks_across, self.indicators.values()))

    @property
    def needs_one_zone(self) -> bool:
        """Whether an order at one symbol's close depends on the closes of the others."""
        return self.fill == "close" and self.links_symbols

    @property
    def entry_kind(self) -> str | None:
        """`"limit"`, `"trigger"`, or `None` where entries fill at once."""
        return next((name for name in ENTRY_PRICES if name in self.terms), None)

    @property
    def results(self) -> tuple[Field, ...]:
        """The fields that each bar gains."""
        return (*RESULTS, Field("equity")) if self.funding else RESULTS

    @cached_property
    def prices(self) -> list[str]:
        """The fields of a bar that its orders go by."""
        if self.has_levels or self.entry_kind:
            return ["open", "high", "low", "close"]
        return ["close"] if self.fill == "close" else ["open", "close"]

    @cached_property
    def graph(self) -> SplitGraph:
        roots = {name: graph_of(each) for name, each in self.indicators.items()}
        return SplitGraph(roots, ends_holds=self.has_levels or self.flat_at_close)

    @property
    def options(self) -> dict[str, Any]:
        """The options as they would be written, but for those that are off."""
        options = self.terms | {"fill": self.fill, "flat_at_close": self.flat_at_close or None}
        if funding := self.funding:
            period = funding.rebalance and format_width(funding.rebalance)
            options |= vars(funding) | {"rebalance": period}
        return {name: value for name, value in options.items() if value is not None}

    @property
    def signature(self) -> str:
        return describe_call(self.name, self.position.value, **self.options)

    def check_input(self, given: Schema, caller: str | None = None) -> None:
        """Refuse a stream that this strategy is known not to fit."""
        caller = caller or self.name
        names = [each for each in self.values.values() if isinstance(each, str)]
        check_bars(caller, given, *names, "start", "end", *self.prices)
        inner = {name: _without_account(self.indicators[name]) for name in self.graph.inner}
        check_fields((self.indicators | inner).values(), given)
        is_daily = given.width is not None and are_daily(0, 0, given.width)
        if self.flat_at_close:
            self._check_sessions(given, is_daily)
        if given.zones and is_daily and self.needs_one_zone:
            zones = " and ".join(given.zones)
            raise ParameterError(f"these daily bars come from {zones}, so {ZONES_AT_CLOSE}")
        if self.funding:
            check_complete(self.name, given)
            self._check_period(given, is_daily, self.funding.rebalance)

    def _check_account(self) -> None:
        if not self.funding and EQUITY in self.graph.account_fields:
            raise ParameterError(
                "account.equity is a portfolio's, and backtest trades a fixed stake: use portfolio"
            )
        for name in self.graph.inner:
            if _has_no_value_when_flat(graph_of(self.indicators[name])):
                advice = "go by the close, as in 0.05 * close"
                raise ParameterError(
                    f"account.entry_price is None when flat, so the {name} has no value then, and "
                    f"nothing is ever entered: {advice if name in DISTANCES else _FILL_IT}"
                )
        period = self.funding and self.funding.rebalance
        is_overnight = period and (isinstance(period, str) or period >= DAY)
        if self.flat_at_close and is_overnight and self.fill == "next_open":
            raise ParameterError(
                "flat_at_close leaves no order waiting overnight, and this rebalance makes no "
                'other: give fill="close", or a period within the day'
            )

    def _check_sessions(self, given: Schema, is_daily: bool) -> None:
        if is_daily:
            raise ParameterError("flat_at_close needs bars that are shorter than a day")
        if not given.hours and (given.events or given.timezone):  # else it may yet announce them
            raise ParameterError(NEEDS_HOURS)

    def _check_period(self, given: Schema, is_daily: bool, period: Width | None) -> None:
        if period is not None:
            check_hours(given.hours, period)
            if given.zones and given.width and not is_daily and needs_zone(period):
                raise ParameterError(
                    f"rebalance goes by days, and these bars come from {' and '.join(given.zones)}"
                    ": give bars a timezone= to say whose days"
                )


def _checked_period(rebalance: Any) -> Width:
    try:
        return parse_width(rebalance, "rebalance")
    except ParameterError:
        raise ParameterError(
            'rebalance must be a period such as "1h", "1d", "1w", "1mo", "3mo" or "12mo", not '
            f"{rebalance!r:.60}"
        ) from None


def _without_account(value: Indicator) -> Indicator:
    """Return it with the close in place of the account, so that only a bar's fields are read."""
    stand_in = Node("close")
    return Indicator(rebuild(graph_of(value), lambda it: stand_in if is_account_field(it) else it))


def _has_no_value_when_flat(root: Node) -> bool:
    """Return whether the `None` of `account.entry_price` is sure to come out of `root`."""
    found: set[Node] = set()
    for node in in_order(root):
        needed = node.arguments[:1] if node.function is arithmetic.choose else node.arguments
        passes_on = node.when is None and (not node.lenient or node.function is arithmetic.choose)
        lacks = any(isinstance(each, Node) and each in found for each in needed)
        if (node.unbound and node.name == ENTRY_PRICE) or (passes_on and lacks):
            found.add(node)
    return root in found


def _checked_term(name: str, value: Any) -> Value:
    if isinstance(value, Real):
        number: Any = value
        return check_number(name, number, 0) if name == "cost_bps" else check_positive(name, number)
    series = checked_series(name, value)
    meant = field(series) if isinstance(series, str) and series in ("high", "low") else series
    if isinstance(meant, Indicator) and name in (*DISTANCES, *ENTRY_PRICES):
        _check_meaning(name, meant)
    return series


def _check_meaning(name: str, value: Indicator) -> None:
    """Refuse a condition or a price level, which as a distance would give a result in silence."""
    root = graph_of(value)
    if any(root.function is each for each in (*_CONDITIONS, *LOGIC)):
        kind = "a distance from the entry" if name in DISTANCES else "a price"
        raise ParameterError(
            f"{name} is {kind}, and {value!r} is a condition: put that in the position, as in "
            "hold(enter, leave)"
        )
    scale = scale_of(value)
    if name not in DISTANCES or not scale.keys() <= {"open", "high", "low", "close"}:
        return
    share = sum(scale.values())
    if share == 1 and root.function is not arithmetic.multiply:
        raise ParameterError(
            f"{name} says how far from the entry to leave, such as 2 * atr(14), and {value!r} is a "
            f"price: for the distance to it, write abs(close - ({value!r}))"
        )
    if 0.75 <= share <= 1.25 and share != 1:
        _warn_of_a_level(name, repr(value), share)


@cache  # a sweep builds the same option many times
def _warn_of_a_level(name: str, text: str, share: float) -> None:
    log.warning(
        "%s=%s is a distance of %g%% of the price. If it was meant as a level, write %g * close",
        *(name, text, 100 * share, abs(1 - share)),
    )
