"""Expressions go on from what release daeaf1d saved, to the values that it would have given."""

import math
import sys

import pytest

import rxtrading as rt
from rxtrading import StateError
from rxtrading import indicators as ta
from rxtrading.indicators import close, high, low, sma, volume
from tests.released import put_checkpoint, stored

HOUR = 3600 * 10**9
MONDAY = rt.parse_time("2024-01-08")
CUTS = (2, 30)  # bars before saving: in the warm-up, and after it
SAVED_TICKS = 30
SYDNEY = "Australia/Sydney"


def bars():
    for at in range(60):
        start, price = MONDAY + at * HOUR, round(100 + 5 * math.sin(at * 0.7), 2)
        prices = price - 1, price + 1 + at % 3, price - 2 - at % 2, price
        yield rt.Bar("A", start, *prices, 10.0 + at % 7, start + HOUR, start + HOUR)


def unchanged():
    """Return those that, on bars with no gaps, have the values that they had."""
    return {
        "alone": sma(3),
        "copied": sma(3) * volume + ta.where(high > 101, sma(3), sma(3).of(low)),
        "branches": ta.where(close > 100, sma(3) * volume, sma(3) * high),
        "once_merged": ta.kc(3, 2).upper - ta.ema(3).of(ta.typprice()) + close.lag(),
        "built_ins": ta.adx(3) + ta.mfi(3) + ta.cdlengulfing() + ta.wad() + ta.chop(3),
        "chained": ta.beta(3).of(sma(2).of(volume), ta.rsi(2)) + ta.rsi(2),
        "held": ta.hold(sma(4) > 101, volume > 14),
        "restarted": (ta.cumsum() * ta.vwap()).restart("1d").restart(volume > 15),
        "timed": ta.moving("mean", "3h") + ta.moving("mean", "3h", time="end"),
    }


def rewritten():
    """Return each as it must now be written. The release ran the form in its comment."""
    return {
        "beta": ta.beta(3).of(high, low),  # beta(3)
        "advised": ta.correl(3).of(high, low),  # the same
        "either_way": ta.where(ta.crosses(close, 100) != 0, 1, 0),  # with no `!= 0`
        "upward": ta.hold(ta.crosses_above(close, 100), close < 100),  # with `crosses`
    }


def weekly():
    return ta.vwap().restart("1w")


def doubled(price):
    return price * 2


def pipelines(function=doubled, **zone):
    """Give `zone` to those that read Sydney's times, and went by the days of UTC."""
    hourly = rt.bars("1h")
    return {
        "unchanged": [hourly, rt.with_indicators(**unchanged())],
        "rewritten": [hourly, rt.with_indicators(**rewritten())],
        "timeframe": [hourly, rt.with_timeframe("2h", **unchanged())],
        "windows": [rt.windows(rt.tumbling("1d"), x=unchanged()["copied"], y=unchanged()["held"])],
        "zoned_vwap": [rt.with_indicators(x=ta.vwap(**zone))],
        "zoned_twice": [rt.with_indicators(x=ta.vwap(**zone) - ta.vwap(timezone=SYDNEY))],
        "own_code": [
            hourly,
            rt.with_indicators(x=rewritten()["either_way"], y=ta.combine(function, close)),
        ],
        "vwap_of_a_window": [rt.windows(rt.tumbling("12h"), x=ta.vwap())],
        "zoned_restart": [rt.with_indicators(x=ta.cumsum().restart("1d", **zone))],
    }


def run(name, operators, folder):
    """Return the events of two files, going on from the checkpoint of the first."""
    rows = [f"A,{rt.format_time(bar.start)},{bar.close},{bar.volume}\n" for bar in bars()]
    files = [folder / "first.csv", folder / "second.csv"]
    for file, part in zip(files, (rows[:SAVED_TICKS], rows[SAVED_TICKS:]), strict=True):
        file.write_text("".join(["symbol,time,price,volume\n", *part]), newline="\n")
    zone = SYDNEY if name.startswith("zoned") else None
    ticks, seen = rt.read_ticks(*files, timezone=zone), []
    ticks.pipe(*operators, rt.checkpoint(folder / name)).subscribe(seen.append)
    return [list(row._asdict().values()) for row in seen]


RELEASED = stored("daeaf1d", "expressions")
BARS = list(bars())
MADE = unchanged() | rewritten()


@pytest.mark.parametrize("name", MADE)
def test_a_saved_expression_goes_on(name):
    then = RELEASED["indicators"][name]
    for cut, state in zip(CUTS, then["states"], strict=True):
        running = MADE[name].start(MADE[name].start(state).save())
        assert list(map(running.update, BARS[cut:])) == pytest.approx(then["values"][cut:])


def test_a_weekly_vwap_goes_on_from_the_day_that_was_saved():
    running = weekly().start(RELEASED["indicators"]["weekly"]["states"][1])
    *_, last = map(running.update, BARS[CUTS[1] :])
    since_tuesday = BARS[24:]
    turnover = sum((bar.high + bar.low + bar.close) / 3 * bar.volume for bar in since_tuesday)
    assert last == pytest.approx(turnover / sum(bar.volume for bar in since_tuesday))


def test_the_state_of_another_expression_is_still_refused():
    with pytest.raises(StateError, match="saved state is of"):
        MADE["advised"].start(RELEASED["indicators"]["beta"]["states"][0])


def resumed(name, folder, **options):
    put_checkpoint(folder / name, RELEASED["checkpoints"][name]["text"])
    return run(name, pipelines(**options)[name], folder)


@pytest.mark.parametrize("name", RELEASED["checkpoints"])
def test_a_checkpoint_goes_on(name, tmp_path):
    expected = RELEASED["checkpoints"][name]["after"]
    assert resumed(name, tmp_path, timezone="UTC") == [pytest.approx(row) for row in expected] != []


@pytest.mark.parametrize("name", ["zoned_vwap", "zoned_restart", "zoned_twice"])
def test_a_checkpoint_with_the_days_of_utc_names_the_option_that_continues_it(name, tmp_path):
    with pytest.raises(StateError, match='timezone="UTC"'):
        resumed(name, tmp_path)


@pytest.mark.skipif(
    sys.implementation.cache_tag not in RELEASED["checkpoints"]["own_code"]["text"],
    reason="only one Python's bytecode can be compared",
)
def test_a_changed_function_is_refused_though_the_call_had_to_be_reworded(tmp_path):
    def doubled(price):
        return price * 3

    with pytest.raises(StateError, match="doubled has changed"):
        resumed("own_code", tmp_path, function=doubled)
