"""What every drawing of candles needs: complete prices, a price axis, and its lines' warm-up."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_WARM = 0.01  # the weight that an EMA's starting zero may still have once it is warm


def fill_candles(candles: Floats) -> Floats:
    """Return rows of open, high, low and close, with each missing price taken from the others.

    A candle with no open gets no body, and one with no high or low gets no wick.

    >>> fill_candles(np.array([[np.nan, 11, np.nan, 10]])).tolist()
    [[10.0, 11.0, 10.0, 10.0]]
    """
    opens, closes = candles[:, 0], candles[:, 3]
    highs, lows = np.fmax.reduce(candles, axis=1), np.fmin.reduce(candles, axis=1)
    return np.column_stack([np.where(np.isnan(opens), closes, opens), highs, lows, closes])


def price_range(candles: Floats, lines: Floats, last: float = np.nan) -> tuple[float, float]:
    """Return the lowest and highest price to show: every close, and whatever is near them.

    Thus neither a stray print nor an EMA on its way up from zero can flatten the chart.

    >>> candles = np.array([[99, 101, 98, 100], [100, 103, 3, 102], [108, 111, 108, 110]], float)
    >>> price_range(candles, lines=np.array([5.0, 118.0]))
    (97.4, 118.6)
    """
    candles = candles[np.isfinite(candles).all(axis=1)]
    _, highs, lows, closes = candles.T
    if not len(closes):
        return -1.0, 1.0
    low, high = float(np.fmin(closes.min(), last)), float(np.fmax(closes.max(), last))
    reach = max(high - low, 2 * float(np.median(highs - lows)), abs(high) / 1000) or 1.0
    rest = np.append(candles, lines)
    near = rest[(rest >= low - reach) & (rest <= high + reach)]
    low, high = float(near.min(initial=low)), float(near.max(initial=high))
    margin = (high - low) * 0.03 or reach
    return low - margin, high + margin


def bars_to_warm(first_value: ArrayLike, first_close: ArrayLike) -> NDArray[np.float64]:
    """Return the bars that each EMA from zero takes to warm up, or 0 for any other line.

    The first value of an EMA of n bars from zero is 2 / (n + 1) of the close, whatever its name.

    >>> bars_to_warm([50 * 2 / 39, 50 * 2 / 101, 49.0], 50.0).tolist()
    [88.0, 231.0, 0.0]
    """
    with np.errstate(all="ignore"):
        weight = np.divide(first_value, first_close)
        period = 2 / weight - 1
        from_zero = (period > 1.5) & (abs(period - period.round()) < 1e-6)
        return np.where(from_zero, np.ceil(np.log(_WARM) / np.log1p(-weight)), 0.0)
