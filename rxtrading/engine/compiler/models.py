"""Python's built-in functions that loop, written in Python so that they can be inlined."""

import math
import sys
from typing import Any

_COMPENSATES_INTEGERS = sys.version_info >= (3, 14)


def shorten(values: list[Any], most: int) -> None:
    """Keep at most `most` items. The compiler emits this one directly."""
    del values[most:]


def plain_sum(values: Any, start: Any = 0) -> Any:
    for value in values:
        start = start + value
    return start


def compensated_sum(values: Any, start: Any = 0) -> Any:
    """Add floats as `sum` does from Python 3.12 on."""
    total, lost = start, 0.0
    for value in values:
        after = total + value
        if isinstance(total, float) and (isinstance(value, float) or _COMPENSATES_INTEGERS):
            lost += (total - after) + value if abs(total) >= abs(value) else (value - after) + total
        total = after
    return total + lost if lost and math.isfinite(lost) else total


def highest(values: Any) -> Any:
    best, first = None, True
    for value in values:
        if first or value > best:
            best, first = value, False
    return best


def lowest(values: Any) -> Any:
    best, first = None, True
    for value in values:
        if first or value < best:
            best, first = value, False
    return best


def any_of(values: Any) -> bool:
    for value in values:  # noqa: SIM110
        if value:
            return True
    return False


def all_of(values: Any) -> bool:
    for value in values:  # noqa: SIM110
        if not value:
            return False
    return True


def extend(target: Any, values: Any) -> None:
    for value in values:
        target.append(value)


def pop(values: Any, at: int = -1) -> Any:
    taken = values[at]
    for place in range(at + len(values) if at < 0 else at, len(values) - 1):
        values[place] = values[place + 1]
    shorten(values, len(values) - 1)
    return taken


def popleft(values: Any) -> Any:
    taken = values[0]
    shorten(values, len(values) - 1)
    return taken


def bisect_left(values: Any, value: Any) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < value else (low, middle)
    return low


def bisect_right(values: Any, value: Any) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if value < values[middle] else (middle + 1, high)
    return low


def insort(values: Any, value: Any) -> None:
    at = bisect_right(values, value)
    values.append(value)
    for place in range(len(values) - 1, at, -1):
        values[place] = values[place - 1]
    values[at] = value
