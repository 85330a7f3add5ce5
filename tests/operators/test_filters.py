import json

import pytest
import reactivex

from rxtrading import (
    Tick,
    only_where,
)
from rxtrading.core.streams.feed import Feed
from rxtrading.indicators import close, volume
from tests.plain_loop import cut
from tests.support import collect

TICKS = [
    Tick(symbol, 0, price, 1.0) for symbol, price in zip("ABABA", (1, 10, 3, 30, 7), strict=True)
]


@pytest.mark.parametrize("batched", [False, True])
def test_only_where_passes_the_events_themselves(batched):
    ticks = [Tick("A", at, 1.0, size) for at, size in enumerate([50.0, 100.0, None, 300.0])]
    source = reactivex.from_iterable(list(cut(ticks, 1, 4)) if batched else ticks)
    assert collect(source.pipe(only_where(volume >= 100))) == ticks[1::2]


def test_only_where_keeps_its_conditions_state_over_a_restart():
    passed, saved = [], None
    for some in (TICKS[:2], TICKS[2:]):
        with Feed(only_where(close > 2.5 * close.lag()), saved) as feed:
            passed += [tick.price for burst in feed.push(some) for tick in burst]
            saved = json.loads(json.dumps(feed.save()))
    assert passed == [3, 30]
