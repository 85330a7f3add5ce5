"""The compiled kernel of `tick_bars` and `volume_bars`."""

from typing import Any

import numpy as np

from rxtrading.core.system.compiled import kernel


@kernel
def fold(
    slots: Any, moments: Any, values: Any, by_volume: bool, size: float, forming: Any, finished: Any
) -> int:
    """Add bars to each symbol's `forming` bar, copy full ones to `finished`, and count those.

    `moments` are the columns of their starts, ends and times, and `values` those of their OHLCV. A
    tick is passed as a bar with a single price.
    """
    starts, ends, times = moments
    opens, highs, lows, closes, volumes = values
    made = 0
    for row in range(len(slots)):
        bar = forming[slots[row]]
        if bar.ticks == 0:
            bar.slot = slots[row]
            bar.start = bar.end = starts[row]
            bar.open, bar.high, bar.low = opens[row], highs[row], lows[row]
            bar.volume = np.nan
        bar.ticks += 1
        if starts[row] < bar.start:
            bar.start, bar.open = starts[row], opens[row]
        if ends[row] >= bar.end:
            bar.end, bar.close = ends[row], closes[row]
        bar.high, bar.low = np.maximum(bar.high, highs[row]), np.minimum(bar.low, lows[row])
        bar.time = times[row]
        if 0 <= volumes[row] < np.inf:
            bar.volume = volumes[row] + (bar.volume if bar.volume > 0 else 0.0)
        if (bar.volume if by_volume else bar.ticks) >= size:
            finished[made] = bar
            made += 1
            bar.ticks = 0
    return made
