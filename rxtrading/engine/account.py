"""`account`, whose expressions give a strategy what it holds."""

from dataclasses import replace

from rxtrading.engine.expression import Indicator
from rxtrading.engine.graph import ACCOUNT_FIELDS, Node, rebuild

UNITS, ENTRY_PRICE, BARS_HELD, EQUITY = ACCOUNT_FIELDS


class Account:
    """What `backtest` or `portfolio` holds of a symbol as its close is read, ahead of its order.

    >>> from rxtrading.indicators import close, hold, sma
    >>> hold(close > sma(20), account.bars_held >= 5)  # a time stop
    hold(close > sma(20), account.bars_held >= 5)
    """

    @property
    def units(self) -> Indicator:
        """The units that are held. A short's are negative."""
        return _field(UNITS)

    @property
    def entry_price(self) -> Indicator:
        """The price of the open trade's first fill, or `None` when flat."""
        return _field(ENTRY_PRICE)

    @property
    def bars_held(self) -> Indicator:
        """The closes since the entry: 1 at the first, and 0 when flat."""
        return _field(BARS_HELD)

    @property
    def equity(self) -> Indicator:
        """The equity of the whole portfolio. `backtest` has none."""
        return _field(EQUITY)

    def __repr__(self) -> str:
        return "account"


account = Account()


def _field(name: str) -> Indicator:
    error = (
        f"{name} is known only while orders are simulated: use it in the position or another "
        "option of backtest or portfolio"
    )
    return Indicator(Node(name, unbound=error), (), name, [{name: 1.0}])


def is_account_field(node: Node) -> bool:
    return node.unbound is not None and node.name in ACCOUNT_FIELDS


def with_account_as_fields(root: Node) -> Node:
    """Return the graph for a caller that supplies the account's fields itself."""
    return rebuild(root, lambda it: replace(it, unbound=None) if is_account_field(it) else it)
