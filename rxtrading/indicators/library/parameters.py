"""The check of a built-in indicator's period, made when the indicator is built."""

from rxtrading.model.limits import MAX_WINDOW_VALUES
from rxtrading.system.errors import check_count


def check_period(value: object, minimum: int = 1, name: str = "timeperiod") -> int:
    """`value` as a number of bars."""
    return check_count(name, value, minimum, MAX_WINDOW_VALUES)


def check_periods(minimum: int, /, **named: object) -> list[int]:
    """Several periods, each under the name that an error blames."""
    return [check_period(value, minimum, name) for name, value in named.items()]
