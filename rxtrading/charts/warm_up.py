"""How long an EMA that starts from zero takes to mean anything."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_WARM = 0.01  # the weight that the starting zero may still have


def bars_to_warm(first_value: ArrayLike, first_close: ArrayLike) -> NDArray[np.float64]:
    """The bars that each line needs, judged by its value on the first. 0 if it is no such EMA.

    The first value of an EMA of n bars from zero is 2 / (n + 1) of the close, whatever its name.

    >>> bars_to_warm([50 * 2 / 39, 50 * 2 / 101, 49.0], 50.0).tolist()
    [88.0, 231.0, 0.0]
    """
    with np.errstate(all="ignore"):
        weight = np.divide(first_value, first_close)
        period = 2 / weight - 1
        from_zero = (period > 1.5) & (abs(period - period.round()) < 1e-6)
        return np.where(from_zero, np.ceil(np.log(_WARM) / np.log1p(-weight)), 0.0)
