"""The fill rules that turn positions into orders, and each symbol's account."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.position import Missing
from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError, check_choice, check_number, check_positive
from rxtrading.core.joining import floats_of, times_of
from rxtrading.core.schema import Field
from rxtrading.core.streams.stage import Stage
from rxtrading.core.time import format_time

Fill = Literal["next_open", "close"]
DELAYED_ORDERS = "orders put off by a bar with no open"

RESULTS = (
    Field("target"),
    Field("units"),
    Field("fill_price", role="price"),
    Field("cost"),
    Field("pnl"),
)


class FillRules(NamedTuple):
    """How much is traded, at which price, and at what cost."""

    size: float
    cost_bps: float
    fill: Fill

    @classmethod
    def checked(cls, size: float, cost_bps: float, fill: Fill) -> "FillRules":
        check_choice("fill", fill, ("next_open", "close"))
        return cls(check_positive("size", size), check_number("cost_bps", cost_bps, 0), fill)

    @property
    def price_field(self) -> str:
        return "close" if self.fill == "close" else "open"

    def check_opens(self, bars: Columns, lacking: dict[str, str]) -> None:
        """Refuse to fill at the opens of a file that has none."""
        reason = self.fill == "next_open" and lacking.get("open")
        if reason and np.isnan(floats_of(bars, "open")).all():  # a stock `map` may supply them
            raise InputError(f'orders fill at the open, unless given fill="close", but {reason}')


class Accounts:
    """Each symbol's target, units and latest close."""

    def __init__(self, rules: FillRules, missing: Missing, stage: Stage) -> None:
        from rxtrading.backtesting import _fills_kernel  # loads numba

        self._rules, self._missing, self._kernel = rules, missing, _fills_kernel
        self._timezone, self._scope = stage.given.timezone, stage.scope
        self._accounts = np.zeros(0, _fills_kernel.ACCOUNT)

    def trade(
        self, bars: Columns, positions: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], InputError | None]:
        """Return an array for each of `RESULTS`, and the error that cut them short, if any."""
        self._grow(len(bars.symbols))
        size, cost_bps, fill = self._rules
        results = np.empty((len(RESULTS), len(positions)))
        done, fault, delayed = self._kernel.fill_orders(
            bars.codes[: len(positions)],
            times_of(bars, "start"),
            times_of(bars, "end"),
            floats_of(bars, self._rules.price_field),
            floats_of(bars, "close"),
            positions,
            size,
            cost_bps,
            fill == "close",
            self._missing == "ffill",
            self._missing == "unclear",
            self._accounts,
            results,
        )
        if delayed:
            self._scope.health.counts[DELAYED_ORDERS] += delayed
        if not fault:
            return results, None
        (bar,) = bars.take(slice(done, done + 1))
        which = f"the bar of {bar.symbol!r} from {format_time(bar.start, self._timezone)}"
        problem = self._describe(fault, bar, positions[done], bars.codes[done])
        return results[:, :done], InputError(f"backtest cannot trade {which}: {problem}")

    def save(self, symbol_count: int) -> dict[str, NDArray[Any]]:
        self._grow(symbol_count)
        return {
            name: self._accounts[name][:symbol_count] for name in self._kernel.ACCOUNT.names or ()
        }

    def restore(self, saved: dict[str, NDArray[Any]]) -> None:
        self._grow(len(saved["end"]))
        for name, values in saved.items():
            self._accounts[name][: len(values)] = values

    def _grow(self, symbol_count: int) -> None:
        if symbol_count > len(self._accounts):
            added = np.zeros(max(symbol_count, len(self._accounts)), self._accounts.dtype)
            added["end"] = np.iinfo(np.int64).min
            self._accounts = np.concatenate([self._accounts, added])

    def _describe(self, fault: int, bar: Any, position: float, slot: int) -> str:
        if fault == self._kernel.OUT_OF_ORDER:
            end = format_time(self._accounts["end"][slot], self._timezone)
            return (
                f"it comes after one that ends at {end}, and each symbol's bars must come once, "
                "in time order"
            )
        if fault == self._kernel.UNCLEAR_POSITION:
            return (
                "the position has no value here, which may mean as before, or flat. Say which: "
                'add .ffill() or .fill(0) to it, as in field("position").ffill()'
            )
        if fault == self._kernel.INFINITE_POSITION:
            return f"the position is {position}, and must be a finite number or None"
        if fault == self._kernel.BAD_FILL_PRICE:
            name = self._rules.price_field
            if name == "open" and bar.open is None:
                return 'an order would fill at its open, and there is none: give fill="close"'
            return f"an order would fill at its {name}, {bar[name]}, which must be above zero"
        return f"its close, {bar.close}, and the position give no finite pnl"
