"""What must hold after a soak. Each check returns the problems that it finds."""

from datetime import datetime
from itertools import pairwise, zip_longest

import pandas as pd

from tests.soak.clock import SECOND
from tests.soak.market import GRACE, MINUTE


def first_arrivals(taken):
    """Return the arrivals less repeats by `id`."""
    first = {}
    for arrival in taken:
        first.setdefault(arrival.event["id"], arrival)
    return list(first.values())


def same_events(received, expected):
    for number, (got, wanted) in enumerate(zip_longest(received, expected), 1):
        if got != wanted:
            ours, theirs = ({event["id"] for event in events} for events in (received, expected))
            yield (
                f"{len(theirs - ours)} events are missing and {len(ours - theirs)} are not the "
                f"replay's. The first to differ is number {number}:\n"
                f"  received {got}\n  replay   {wanted}"
            )
            return


def repeats_are_copies(taken):
    first = {}
    for _, event in taken:
        if first.setdefault(event["id"], event) != event:
            yield f"two events share an id:\n  {first[event['id']]}\n  {event}"


def bars_are_those_of_pandas(events, ticks):
    """Otherwise the run and the replay might be wrong alike."""
    frame = pd.DataFrame(ticks)
    frame["end"] = (frame["time"] // MINUTE + 1) * MINUTE
    closed = frame[frame["end"] <= frame["time"].max() - GRACE].groupby(["end", "symbol"])
    bars = closed["price"].ohlc().join(closed["volume"].sum())
    made = [(_instant(each["end"]), each["symbol"], *map(each.get, bars)) for each in events]
    if made != list(bars.reset_index().itertuples(index=False, name=None)):
        yield "the replay's bars are not those that pandas makes"


def last_bars_beat_the_next_open(arrivals, sessions):
    next_opens = {today.close: tomorrow.open for today, tomorrow in pairwise(sessions)}
    last = [each for each in arrivals if _instant(each.event["end"]) in next_opens]
    for time, event in last:
        if time >= next_opens[_instant(event["end"])]:
            yield f"the bar of {event['symbol']} that ends at {event['end']} came the next day"


def _instant(text):
    return int(datetime.fromisoformat(text).timestamp()) * SECOND
