"""Indicators: steps that compose, with no Rx and no I/O.

The everyday ones are loaded at once, and the other built-ins when one is first asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rxtrading.engine import *  # noqa: F403
from rxtrading.engine.core import Indicator as Indicator
from rxtrading.engine.core import close as close
from rxtrading.engine.core import combine as combine
from rxtrading.engine.core import field as field
from rxtrading.engine.core import high as high
from rxtrading.engine.core import low as low
from rxtrading.engine.core import open as open
from rxtrading.engine.core import volume as volume
from rxtrading.engine.define import indicator as indicator
from rxtrading.engine.define import outputs as outputs
from rxtrading.indicators.library.averages import ema as ema
from rxtrading.indicators.library.averages import sma as sma
from rxtrading.indicators.library.descriptive import stddev as stddev
from rxtrading.indicators.library.flow import vwap as vwap
from rxtrading.indicators.library.momentum import macd as macd
from rxtrading.indicators.library.momentum import rsi as rsi
from rxtrading.indicators.library.moving_statistics import moving as moving
from rxtrading.indicators.library.regression import regression as regression
from rxtrading.indicators.library.volatility import atr as atr
from rxtrading.indicators.library.volatility import bbands as bbands

_NOT_PUBLIC = ("TYPE_CHECKING", "Any", "engine", "import_module", "library")

if TYPE_CHECKING:
    from rxtrading.indicators.library.built_in import *  # noqa: F403
else:
    _LOADED = [name for name in dir() if not name.startswith("_") and name not in _NOT_PUBLIC]

    def __getattr__(name: str) -> Any:
        built_in = import_module("rxtrading.indicators.library.built_in")
        if name == "__all__":
            return sorted({*_LOADED, *built_in.__all__})
        if name not in built_in.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(built_in, name)

    def __dir__() -> list[str]:
        return __getattr__("__all__")
