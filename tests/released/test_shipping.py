"""A window that release daeaf1d left open on a Spark executor, from synthetic ticks, goes on."""

from rxtrading import Tick, tumbling, windows
from rxtrading.core.streams.feed import Feed
from rxtrading.indicators import moving
from rxtrading.spark.shipping import received, shipped
from tests.released import stored


def test_a_shipped_query_goes_on_with_its_open_window(with_spark):
    query = windows(tumbling("10s"), n=moving("count"), top=moving("max"), mean=moving("mean"))
    saved = stored("daeaf1d", "shipped_windows")  # after the prices 5 and 3
    with received(shipped(query)) as copy, Feed(copy, saved) as feed:
        bursts = feed.push([Tick("A", 3 * 10**9, 1.0, 1.0), Tick("A", 12 * 10**9, 3.0, 1.0)])
        assert [(row.n, row.top, row.mean) for burst in bursts for row in burst] == [(3, 5.0, 3.0)]
