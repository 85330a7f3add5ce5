"""`rolling`, which adds to each trade the mean of its symbol's latest prices."""

from reactivex import compose

from rxtrading.core.errors import check_count
from rxtrading.core.limits import MAX_WINDOW_VALUES
from rxtrading.core.records import Row
from rxtrading.core.streams.described import described
from rxtrading.core.streams.stream import Operator
from rxtrading.engine.expression import close, field
from rxtrading.indicators.library.moving_statistics import moving
from rxtrading.operators.filters import only_trades
from rxtrading.operators.with_indicators import with_indicators


@described
def rolling(size: int, *, allow_nonpositive: bool = False) -> Operator[Row]:
    """Add to each trade, at once, the `average` of its symbol's last `size` and the `difference`.

        prices    --10--12--17--|
        averages  --10--11--14.5|     rolling(2)

    Until there are `size` prices the average is of fewer. Bad prices are dropped and counted.

    >>> from rxtrading import Tick, from_iterable
    >>> ticks = from_iterable([Tick("A", 0, 10.0), Tick("A", 1, 12.0)])
    >>> _ = ticks.pipe(rolling(2)).subscribe(lambda row: print(row.average, row.difference))
    10.0 0.0
    11.0 1.0
    """
    average = moving("mean", check_count("size", size, 1, MAX_WINDOW_VALUES), partial=True)
    return compose(
        only_trades(allow_nonpositive=allow_nonpositive),
        with_indicators(average=average),
        with_indicators(difference=close - field("average")),
    )
