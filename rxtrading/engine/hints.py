"""What to write in place of something that was taken for an indicator, or for its method."""

import builtins
import inspect
import re
from typing import Any

SPEC = re.compile(r"(\w+):([\d.,]+)")
_SHADOWED = ("open", "sum", "min", "max")

# For those who think in pandas.
METHODS = {
    "shift": "use .lag(n)",
    "fillna": "use .fill(value), or .ffill()",
    "diff": "write x - x.lag()",
    "pct_change": "write x / x.lag() - 1",
    "rolling": "use sma(n).of(x), or moving",
    "ewm": "use ema(n).of(x)",
    "apply": "use combine(function, x)",
}


def for_text(text: str) -> str:
    """For a field's name, or an indicator as the command line has it.

    >>> for_text("macd:12,26,9"), for_text("vwap")
    ('in Python, write macd(12, 26, 9)', "write field('vwap')")
    """
    if spec := SPEC.fullmatch(text):
        return f"in Python, write {spec[1]}({spec[2].replace(',', ', ')})"
    return f"write field({text!r})"


def for_function(function: Any, makes_one: bool) -> str:
    """For anything callable. `makes_one` if it is known to return an indicator."""
    name = getattr(function, "__name__", "")
    if name in _SHADOWED and function is getattr(builtins, name):
        return f"that is Python's own, so write from rxtrading.indicators import {name}"
    if makes_one or (name.isidentifier() and _needs_no_arguments(function)):
        return f"call it, as in {name}()"
    return (
        "make a function of values into one with combine(function, close), "
        "or a step with state with @indicator"
    )


def _needs_no_arguments(function: Any) -> bool:
    if not inspect.isfunction(function):
        return False
    parameters = inspect.signature(function).parameters.values()
    return all(each.default is not each.empty for each in parameters)
