import json
import math
import random

import pytest

from rxtrading import Tick
from rxtrading.core.symbols import Symbols
from rxtrading.io.kafka.messages import decode_ticks

OPEN = 1_381_138_200 * 10**9  # 2013-10-07T09:30:00 in UTC


def message(**changes):
    tick = {"symbol": "IBM", "time": "2013-10-07T09:30:00", "price": 182.5, "volume": 100}
    return json.dumps(tick | changes).encode()


def decoded(values, timezone=None):
    ticks, faults = decode_ticks(values, Symbols(), timezone, {})
    return list(ticks), sorted(faults)


GOOD = {
    message(): OPEN,
    message(time="2013-10-07T05:30:00.000000001-04:00"): OPEN + 1,
    message(time=OPEN + 1): OPEN + 1,
    message(time=OPEN // 10**6 + 5): OPEN + 5 * 10**6,
    message(time=OPEN / 10**9): OPEN,
    message(time=OPEN / 10**9 + 0.25): OPEN + 250 * 10**6,
    message(venue={"name": "N"}): OPEN,
    json.dumps(json.loads(message()), indent=2).encode(): OPEN,
}
BAD = [
    *(None, b"", b" ", b"null", b"[]", b"7", b"{}", b"IBM,1,2", b"\xff\xfe", b"[" * 100_000),
    message()[:-1],
    message() + message(),
    message() + b'}\n{"_":' + message(),
    message().replace(b"IBM", b"I\xffM"),
    *(message(symbol=symbol) for symbol in (None, "", 7, "X" * 257, "\ud800")),
    *(message(time=time) for time in (None, "soon", 1.5, 7, 10**30, True, "2400-01-01T00:00")),
    *(message(price=price) for price in ("182.5", [1], True)),
    message(volume=math.inf),
]


@pytest.mark.parametrize("value", GOOD)
def test_a_message_gives_its_tick(value):
    assert decoded([value]) == ([Tick("IBM", GOOD[value], 182.5, 100)], [])


@pytest.mark.parametrize("value", BAD, ids=range(len(BAD)))
def test_a_malformed_message_costs_only_itself(value):
    assert decoded([value]) == ([], [0])
    assert decoded([message(), value, message()]) == ([Tick("IBM", OPEN, 182.5, 100)] * 2, [1])


def test_a_message_is_read_the_same_whatever_its_neighbours():
    draw = random.Random(1)
    for _ in range(100):
        values = draw.choices([*GOOD] * 10 + BAD, k=draw.randint(1, 6))
        ticks = [Tick("IBM", GOOD[value], 182.5, 100) for value in values if value in GOOD]
        assert decoded(values) == (ticks, [at for at, v in enumerate(values) if v not in GOOD])


def test_prices_keep_every_bit():
    draw = random.Random(2)
    prices = [draw.uniform(0, 10) ** draw.randint(-9, 9) for _ in range(2000)]
    ticks, _ = decoded([message(price=price) for price in prices])
    assert [tick.price for tick in ticks] == prices


def test_a_missing_price_is_left_for_bars_to_count_and_a_missing_volume_is_none():
    assert decoded([message(price=None, volume=None)]) == ([Tick("IBM", OPEN, None, None)], [])


def test_a_time_with_no_zone_is_read_in_the_given_one():
    ticks, _ = decoded([message(), message(time="2013-10-07T09:30:00Z")], "America/New_York")
    assert [tick.time for tick in ticks] == [OPEN + 4 * 3600 * 10**9, OPEN]


@pytest.mark.parametrize("value", GOOD)
def test_only_a_time_that_is_written_with_no_zone_is_noted_as_such(value):
    lacking = {}
    decode_ticks([value], Symbols(), None, lacking)
    assert ("zone" in lacking) == (b'"2013-10-07T09:30:00"' in value)
