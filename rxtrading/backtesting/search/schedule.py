"""When the train and test periods of a walk forward begin."""

from itertools import accumulate

import numpy as np

from rxtrading.backtesting.search.spool import BarSpool
from rxtrading.core.errors import InputError, ParameterError, require_extra
from rxtrading.core.limits import MAX_TIME
from rxtrading.core.time import DAY, format_time
from rxtrading.core.timetable import Times, Width, count_and_unit, format_width
from rxtrading.core.trading_days import Days

MAX_PERIODS = 10_000


class Schedule:
    """The first test begins a `train` after the first bar, and each next one a `test` later.

    Lengths of whole days go by the bars' trading days, so that no session is cut, and a time is
    then a date's midnight in UTC. Other lengths go by the bars' starts.
    """

    def __init__(self, train: Width, test: Width, spool: BarSpool) -> None:
        if not spool.count:
            raise InputError("there are no bars to walk through")
        days = spool.outline()
        self._by_dates = all(isinstance(each, str) or each % DAY == 0 for each in (train, test))
        first, last = spool.first_start, spool.last_start
        span = " to ".join(format_time(time, days.timezone) for time in (first, last))
        if self._by_dates:
            first, last = int(days.dates[0]) * DAY, int(days.dates[-1]) * DAY
        starts: list[int] = []
        while (start := _later(first, (train, 1), (test, len(starts)))) <= last:
            starts.append(start)
            if len(starts) > MAX_PERIODS:
                raise ParameterError(
                    f"the bars start from {span}, which is over {MAX_PERIODS:,} test periods of "
                    f"{format_width(test)}: give a longer test="
                )
        if not starts:
            raise ParameterError(
                f"the bars start from {span}, so a train period of {format_width(train)} leaves "
                "none to test: give more bars, or a shorter train="
            )
        earlier = (_later(each, (train, -1)) for each in starts[1:])
        self.train_starts = list(accumulate(earlier, max, initial=first))  # months' ends go back
        self.test_starts = [*starts, MAX_TIME]
        """It ends with a time after all bars."""
        self._cuts = np.unique([*self.train_starts, *starts])
        self._listings = np.sort(self._times(*np.array([*spool.firsts.values()]).T))

    def __len__(self) -> int:
        return len(self.train_starts)

    def period_of(self, days: Days) -> Times:
        """Return, for each bar, the latest time by then at which any period began."""
        times = self._times(days.dates, days.starts)
        return self._cuts[self._cuts.searchsorted(times, "right") - 1]

    def symbols_before(self, time: int) -> int:
        """Return how many symbols have had a bar by then."""
        return int(self._listings.searchsorted(time))

    def _times(self, dates: Times, starts: Times) -> Times:
        return dates * DAY if self._by_dates else starts


def _later(time: int, *steps: tuple[Width, int]) -> int:
    """Add so many of each width to a time. Months are added first, and all at once."""
    lengths = {"mo": 0, "w": 0, "ns": 0}
    for width, times in steps:
        count, unit = count_and_unit(width)
        lengths[unit] += count * times
    if lengths["mo"]:
        pandas = require_extra("pandas")
        day = pandas.Timestamp(time // DAY, unit="D")
        time += (day + pandas.DateOffset(months=lengths["mo"]) - day).days * DAY
    return time + lengths["w"] * 7 * DAY + lengths["ns"]
