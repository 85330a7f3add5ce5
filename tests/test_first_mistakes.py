"""What a newcomer is likely to write is told what to write instead."""

import math
import operator
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pytest
import reactivex
from reactivex import operators as ops

from rxtrading import (
    InputError,
    ParameterError,
    StepError,
    Tick,
    TickBatch,
    bars,
    close,
    crossovers,
    from_iterable,
    indicator,
    keyed_scan,
    live_console,
    match,
    pattern_query,
    reorder,
    rsi,
    sma,
    to_frame,
    vwap,
    with_indicators,
    write_rows,
)
from rxtrading.indicators import combine
from rxtrading.patterns import step
from tests.support import collect

TICKS = [Tick("A", minute * 60 * 10**9, 10.0 + minute, 5.0) for minute in range(5)]
ticks = from_iterable(TICKS)


@indicator(start=0.0)
def forgetful(total, price):
    return total + price


def spread():
    return close - sma(2)


@pytest.mark.parametrize(
    ("mistake", "pointer"),
    [
        (lambda: ticks.pipe(bars(), live_console), r"pipe\(live_console\(...\)\)"),
        (lambda: ticks.pipe(ops.take(1), bars), r"call it, as in pipe\(bars\("),
        (lambda: ticks.pipe(write_rows), "write_rows makes an operator"),
        (lambda: reactivex.of(1).pipe(live_console), r"pipe\(live_console\(\)\)"),
        (lambda: ticks.pipe(rsi(14)), "use with_indicators"),
        (lambda: ticks.pipe(rsi), "use with_indicators"),
        (lambda: ticks.pipe(step("a")), r"use match\("),
        (lambda: with_indicators(x=rsi), r"call it, as in rsi\(\)"),
        (lambda: with_indicators(x=forgetful), r"call it, as in forgetful\(\)"),
        (lambda: with_indicators(x=spread), r"call it, as in spread\(\)"),
        (lambda: with_indicators(x=lambda bar: bar.close), r"combine\(function, close\)"),
        (lambda: with_indicators(x=math.log), r"combine\(function, close\)"),
        (lambda: close - open, "from rxtrading.indicators import open"),
        (lambda: combine(close, math.log), r"combine\(math.log, close\)"),
        (lambda: np.log(close), r"combine\(math.log, close\)"),
        (lambda: with_indicators(x="rsi:14"), r"write rsi\(14\)"),
        (lambda: close > "sma:20", r"write sma\(20\)"),
        (lambda: with_indicators(x="volume"), r"write field\('volume'\)"),
        (lambda: step("a").then(rsi(3) > 70), r"not a pattern: write step\('a', rsi"),
        (lambda: step("a").times(3, "strict"), "contiguity='strict'"),
        (lambda: pattern_query("p.toml"), "the text of a pattern file"),
        (lambda: pattern_query(Path("p")), "the text of a pattern file"),
        (lambda: sma(2).over(reactivex.of(1)), "use with_indicators"),
    ],
)
def test_a_wrong_call_is_pointed_to_the_right_one(mistake, pointer):
    with pytest.raises(ParameterError, match=pointer):
        mistake()


def test_other_habits_are_pointed_to_ours():
    with pytest.raises(AttributeError, match=r"no 'shift': use \.lag"):
        close.shift(1)
    with pytest.raises(InputError, match=r"write rsi\(14\)"):
        collect(ticks.pipe(crossovers("rsi:14", 70)))
    with pytest.raises(TypeError, match="positional"):
        step("a").then(step("b"), "5min")


@pytest.mark.parametrize("number", [np.float64(6), np.int64(6), np.float32(6)])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "lt", "ge", "eq", "ne"])
def test_a_numpy_number_may_stand_left_of_an_indicator(number, name):
    function = getattr(operator, name)
    assert function(number, close).over([2.0]) == [function(6, 2.0)]


def test_a_stream_is_not_iterable_and_still_pipes():
    assert not isinstance(ticks, Iterable)
    with pytest.raises(TypeError, match="not iterable"):
        iter(ticks)
    assert collect(reactivex.of(1).pipe(ops.flat_map(lambda _: ticks))) == TICKS
    assert len(ticks.pipe(bars("1min"), to_frame)) == 5


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (lambda state, volume: 0, "'volume'"),
        (lambda state, high, low, period=3: 0, "'high', 'low'"),
        (lambda state, price, volume: 0, "'close', 'volume'"),
        (lambda state, open_, close: 0, "'open', 'close'"),
    ],
)
def test_an_arguments_name_is_not_taken_for_an_input(function, inputs):
    with pytest.raises(ParameterError, match=rf"inputs=\[{inputs}\]"):
        indicator()(function)


def test_such_names_serve_for_state_parameters_and_stated_inputs():
    floor = indicator()(lambda high, price, low=11.0: (high, max(price, low)))
    assert floor().over([10, 12]) == [11, 12]
    echo = indicator(inputs=close)(lambda state, volume: (state, volume))
    assert echo().over(TICKS[:1]) == [10]


@pytest.mark.parametrize("form", [lambda tick: tick, Tick._asdict])
def test_over_refuses_several_symbols(form):
    assert vwap().over(map(form, TICKS[:2])) == [10, 10.5]
    with pytest.raises(InputError, match="have 'A' and 'B'"):
        vwap().over(map(form, [*TICKS, TICKS[-1]._replace(symbol="B")]))


@pytest.mark.parametrize(
    "run",
    [
        lambda: forgetful().over([1.0]),
        lambda: collect(ticks.pipe(with_indicators(x=forgetful()))),
        lambda: collect(ticks.pipe(keyed_scan(lambda state, tick: tick))),
        lambda: collect(ticks.pipe(keyed_scan(lambda state, tick: None))),
    ],
)
def test_a_step_that_returns_no_pair_is_told_to(run):
    with pytest.raises(StepError, match=r"must return \(state, output\)"):
        run()


def test_a_step_that_fails_to_unpack_its_own_state_is_not():
    def pair(state, tick):
        first, second = state
        return first, second

    with pytest.raises(StepError, match=r"NoneType object$"):
        collect(ticks.pipe(keyed_scan(pair)))


def test_a_condition_that_meets_none_is_named_and_told_of_warm_up():
    pattern = step("hot", lambda row: row.rsi > 70)
    with pytest.raises(StepError, match=r"step 'hot' failed on 'A'.*warm-up") as caught:
        collect(ticks.pipe(with_indicators(rsi=rsi(3)), match(pattern)))
    assert isinstance(caught.value.__cause__, TypeError)


@pytest.mark.parametrize("source", [from_iterable, reactivex.from_iterable])
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    ("time", "step", "unit"),
    [
        (1616578200, 1, "seconds"),
        (1616578200_000, 1000, "milliseconds"),
        (1700000000_000, 1000, "milliseconds"),
        (1616578200_000_000, 1, "microseconds"),
        (1616578200_000_000_000, 1, None),
        (700 * 10**6, 10**6, None),
        (20 * 60 * 10**9, 10**9, None),
        (10 * 86400 * 10**9, 10**9, None),
    ],
)
def test_times_in_another_unit_are_an_error(source, batched, time, step, unit):
    events = [Tick("A", time + later * step, 1.0) for later in range(3)]
    if batched:
        events = [TickBatch.of(*zip(*events, strict=True))]
    made = source(events).pipe(reorder("1s"), bars())
    if unit is None:
        assert len(collect(made)) == 1
    else:
        with pytest.raises(InputError, match=f"looks like {unit} since 1970"):
            collect(made)
