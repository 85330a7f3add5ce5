"""The checks of a built-in indicator's periods and inputs."""

from rxtrading.core.errors import check_count
from rxtrading.core.limits import MAX_WINDOW_VALUES
from rxtrading.engine.expression import Indicator
from rxtrading.engine.graph import Node


def two_series(call: str, inputs: str = "a, b") -> list[Indicator]:
    """Return two placeholders for `of` to fill, named `high` and `low` as in TA-Lib."""
    error = f"{call} takes two series: write {call}.of({inputs})"
    return [Indicator(Node(name, unbound=error)) for name in ("high", "low")]


def check_period(value: object, minimum: int = 1, name: str = "timeperiod") -> int:
    """Return `value` as a number of bars, or refuse it."""
    return check_count(name, value, minimum, MAX_WINDOW_VALUES)


def check_periods(minimum: int, /, **named: object) -> list[int]:
    """Check several periods, each under the name that an error gives it."""
    return [check_period(value, minimum, name) for name, value in named.items()]
