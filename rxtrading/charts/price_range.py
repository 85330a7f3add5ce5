"""The extent of a price axis, chosen so that the closes stay readable."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def price_range(candles: Floats, lines: Floats, last: float = np.nan) -> tuple[float, float]:
    """The lowest and highest price to show: every close, and whatever else is near them.

    So neither a stray print nor an EMA on its way up from zero can flatten the chart.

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
