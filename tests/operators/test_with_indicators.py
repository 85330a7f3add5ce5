import tracemalloc

import pytest
import reactivex

from rxtrading import (
    InputError,
    Quote,
    Tick,
    from_iterable,
    only_where,
    read_quotes,
    synthetic_market,
    with_indicators,
)
from rxtrading.core.streams.stream import bursts_of, schema_of
from rxtrading.indicators import close, ema, field, macd, moving, sma
from tests.engine import tiers
from tests.plain_loop import cut
from tests.support import collect

TICKS = [
    Tick(symbol, 0, price, 1.0) for symbol, price in zip("ABABA", (1, 10, 3, 30, 7), strict=True)
]


@pytest.mark.parametrize("source", [from_iterable, reactivex.from_iterable])
@pytest.mark.parametrize("events", [TICKS, list(cut(TICKS, 1, 4))], ids=["ticks", "batches"])
def test_each_symbol_and_each_subscription_has_its_own_state(source, events):
    rows = source(events).pipe(with_indicators(mean=sma(2)), with_indicators(up=field("mean") > 4))
    for _ in range(2):
        values = [(row.mean, row.up) for row in collect(rows)]
        assert repr(values) == repr([(None, None)] * 2 + [(2.0, False), (20.0, True), (5.0, True)])


def test_the_schema_has_each_outputs_type_and_role():
    named = {"mean": sma(2), "m": macd(), "up": close > 1}
    fields = schema_of(synthetic_market(0).pipe(with_indicators(**named))).fields[4:]
    assert [field[:3] for field in fields] == [
        ("mean", "float", "price"),
        *((f"m_{name}", "float", "oscillator") for name in ("macd", "signal", "hist")),
        ("up", "bool", "oscillator"),
    ]


@pytest.mark.parametrize("operator", [lambda x: with_indicators(x=x), only_where])
def test_a_field_that_the_events_lack_is_refused_when_the_pipeline_is_built(operator):
    with pytest.raises(InputError, match="no field 'side'"):
        synthetic_market(9).pipe(operator(field("side") > 0))


def test_quotes_have_a_mid_and_a_spread_but_no_close(tmp_path):
    (path := tmp_path / "quotes.csv").write_text(
        "symbol,time,bid,ask\nA,2026-03-02T10:00,9,\nA,2026-03-02T10:01,9,11\nA,2026-03-02T10:02,10,14\n"
    )
    with pytest.raises(InputError, match=r'of\("mid"\)'):
        read_quotes(path).pipe(with_indicators(x=ema(3)))
    singly = [Quote("A", 0, *sides) for sides in ((9, None), (9, 11), (10, 14))]
    for quotes in (read_quotes(path), reactivex.from_iterable(singly)):
        rows = collect(quotes.pipe(with_indicators(x=sma(2).of("mid"), y=field("spread") / 2)))
        assert [(row.x, row.y) for row in rows] == [(None, None), (None, 1), (11, 2)]


def test_memory_stays_flat_over_ten_times_the_input():
    def peak(events):
        rows = synthetic_market(events, symbols=9).pipe(with_indicators(m=macd(), mean=sma(50)))
        tracemalloc.start()
        bursts_of(rows).subscribe(lambda _: None)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    with tiers.forced("compiled"):
        peak(30_000)
        assert peak(1_000_000) < 1.2 * peak(100_000)


def test_whole_numbers_and_conditions_with_gaps_are_read_by_a_later_operator():
    ticks = from_iterable(list(cut([Tick("A", 0, n + 2.0) for n in range(40)], 1, 9)))
    count, is_even = moving("count").skip(12), (close % 2 == 0).skip(3)
    with tiers.forced("compiled"):
        rows = collect(
            ticks.pipe(
                with_indicators(n=count, even=is_even),
                with_indicators(x=field("n") * 2, y=field("even").lag()),
            )
        )
    assert repr([row.x for row in rows]) == repr([None] * 12 + list(range(26, 81, 2)))
    assert repr([row.y for row in rows]) == repr([None] * 4 + [False, True] * 18)
