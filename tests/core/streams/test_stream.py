import itertools

import pytest
import reactivex as rx
from reactivex import operators as ops

from rxtrading import (
    Bar,
    InputError,
    StepError,
    Tick,
    TickBatch,
    bars,
    breakouts,
    emas,
    indicator,
    keyed_scan,
    with_indicators,
)
from rxtrading.core.columns import Columns
from rxtrading.core.streams.source import Reader, source
from tests.plain_loop import MINUTE, cut, untidy_ticks
from tests.support import collect

TICKS = [Tick("A", minute * MINUTE, 10.0 - minute) for minute in range(6)]


@indicator()
def inverse(state, price):
    return state, 1 / (price - 7)


class Endless(Reader):
    def __init__(self, log):
        self.log = log

    def read(self):
        for minute in itertools.count(step=5):
            self.log.append("read")
            yield TickBatch.of("AB", [minute * MINUTE] * 2, [1, 2])

    def close(self):
        self.log.append("closed")


def push_all(observer, _scheduler):
    for tick in itertools.cycle(TICKS):
        observer.on_next(tick)


def test_a_stock_operator_between_ours_sees_single_bars():
    seen = []
    batches = rx.from_iterable(list(cut(untidy_ticks(1), 1)))
    tapped = batches.pipe(bars(), ops.do_action(seen.append), with_indicators(x=inverse()))
    assert collect(tapped) == collect(batches.pipe(bars(), with_indicators(x=inverse())))
    assert set(map(type, seen)) == {Bar}


def test_adjacent_operators_make_no_object_for_a_bar(monkeypatch):
    batches = list(cut(untidy_ticks(1), 1))
    monkeypatch.delattr(Columns, "__iter__")
    assert len(collect(rx.from_iterable(batches).pipe(breakouts()))) >= 6


def test_one_pipeline_subscribed_twice_gives_the_same_twice():
    pipeline = rx.from_iterable(untidy_ticks(2)).pipe(emas())
    assert collect(pipeline) == collect(pipeline) != []


@pytest.mark.parametrize("after", [ops.map(str), lambda rows: rows])
@pytest.mark.parametrize(
    "ticks",
    [rx.from_iterable(TICKS), rx.create(push_all), rx.of(TickBatch.of(*zip(*TICKS, strict=True)))],
)
def test_a_steps_exception_reaches_a_subscriber_with_no_error_handler(ticks, after):
    seen = []
    with pytest.raises(StepError, match=r"inverse failed on 'A' at 1970-01-01T00:03:00") as caught:
        ticks.pipe(with_indicators(x=inverse()), after).subscribe(seen.append)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert len(seen) == 3


def test_a_steps_exception_goes_to_the_error_handler_alone():
    errors, ticks = [], rx.Subject()
    ticks.pipe(keyed_scan(lambda _, tick: (0, 1 / (tick.price - 7)))).subscribe(
        on_error=errors.append
    )
    for tick in TICKS:
        ticks.on_next(tick)
    assert [type(error) for error in errors] == [StepError]


def test_events_of_the_wrong_kind_are_named():
    with pytest.raises(InputError, match=r"expected ticks.* not 7"):
        collect(rx.of(7).pipe(bars()))


def test_a_source_is_pulled_no_further_than_needed_and_then_closed():
    log = []
    source(lambda: Endless(log)).pipe(bars(), ops.take(3)).subscribe(lambda _: log.append("bar"))
    assert log == ["read", "read", "bar", "bar", "read", "bar", "closed"]


@pytest.mark.parametrize("fault", [ValueError, KeyboardInterrupt])
def test_a_source_is_closed_when_the_subscriber_raises(fault):
    def subscriber(_):
        raise fault

    log = []
    with pytest.raises(fault):
        source(lambda: Endless(log)).pipe(bars()).subscribe(subscriber)
    assert log == ["read", "read", "closed"]


def test_a_long_list_streams_with_no_recursion():
    read, read_at_bar = [], []
    ticks = (Tick("A", second * 10**9, 1.0) for second in range(100_000))
    rx.from_iterable(ticks).pipe(ops.do_action(read.append), bars()).subscribe(
        lambda _: read_at_bar.append(len(read))
    )
    assert (read_at_bar[0], len(read_at_bar)) == (301, 334)
