import json
from itertools import count

import numpy as np
import pandas as pd
import pytest
import reactivex as rx

from rxtrading import (
    Health,
    InputError,
    ParameterError,
    Quote,
    StateError,
    Tick,
    bars,
    checkpoint,
    format_time,
    from_frame,
    from_iterable,
    monitor,
    read_quotes,
    read_ticks,
    to_frame,
    with_indicators,
    with_quotes,
)
from rxtrading.core.streams.feed import Feed
from rxtrading.indicators import field
from tests.plain_loop import MINUTE, SECOND
from tests.support import collect, real_data

OPENING = pd.Timestamp("2026-03-02 09:30").as_unit("ns")
SIDES = ["bid", "ask"]


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    """So that quotes are forgotten many times in each test."""
    monkeypatch.setattr("rxtrading.operators.joins.recent_quotes._MIN_CAPACITY", 64)


def market(seed, trades=600, quotes=3000, seconds=7200):
    """Whole seconds, so that many times are equal. D is seldom quoted, and seldom trades."""
    rng = np.random.default_rng(seed)

    def table(rows):
        times = OPENING + pd.to_timedelta(np.sort(rng.integers(0, seconds, rows)), "s")
        symbols = rng.choice(list("ABCD"), rows, p=[0.5, 0.3, 0.19, 0.01])
        return pd.DataFrame({"symbol": symbols, "time": times})

    bids = rng.integers(9000, 11000, quotes) / 100
    return table(trades).assign(price=100.0), table(quotes).assign(bid=bids, ask=bids + 0.25)


def records(kind, frame):
    rows = frame.assign(time=frame.time.astype("int64")).itertuples(index=False)
    return [kind(*row) for row in rows]


def in_bursts(quotes, ours=True):
    events = records(Quote, quotes)
    return from_iterable(iter(events)) if ours else rx.from_iterable(events)


def assert_sides(ours, expected):
    assert expected.bid.count() > 10
    np.testing.assert_array_equal(ours[SIDES].astype(float), expected[SIDES])


@pytest.mark.parametrize("max_age", [None, "0s", "7s"])
@pytest.mark.parametrize(
    "source", [read_quotes, in_bursts, lambda quotes: in_bursts(quotes, False)]
)
def test_ticks_get_what_merge_asof_gives(source, max_age):
    trades, quotes = market(0)
    ours = to_frame(from_frame(trades).pipe(with_quotes(source(quotes), max_age)), "pandas")
    tolerance = max_age and pd.Timedelta(max_age)
    assert list(ours) == ["symbol", "time", "price", "volume", "bid", "ask"]
    assert_sides(ours, pd.merge_asof(trades, quotes, on="time", by="symbol", tolerance=tolerance))


@pytest.mark.parametrize("max_age", [None, "3s"])
@pytest.mark.parametrize("window", ["10s", "5min"])
def test_a_bar_gets_the_last_quote_before_its_end_however_late_it_closes(window, max_age, caplog):
    trades, quotes = market(1)
    query = bars(window, flush=True), with_quotes(in_bursts(quotes), max_age)
    ours = to_frame(rx.from_iterable(records(Tick, trades)).pipe(*query), "pandas")
    assert (ours.time - ours.end).max() > pd.Timedelta("10min")
    ours = ours.assign(end=ours.end.to_numpy("datetime64[ns]")).sort_values("end")
    expected = pd.merge_asof(
        ours[["symbol", "end"]].astype({"symbol": str}),
        quotes,
        left_on="end",
        right_on="time",
        by="symbol",
        allow_exact_matches=False,
        tolerance=max_age and pd.Timedelta(max_age),
    )
    assert_sides(ours, expected)
    assert not caplog.messages


def test_symbols_may_lag_each_other_in_both_inputs(caplog):
    trades, quotes = market(2)

    def lagging(frame, symbol):
        arrival = frame.time + (frame.symbol == symbol).astype(int) * pd.Timedelta("1min")
        return frame.iloc[arrival.argsort(kind="stable")]

    late_trades = lagging(trades, "A")
    ticks = rx.from_iterable(records(Tick, late_trades))
    ours = to_frame(ticks.pipe(with_quotes(in_bursts(lagging(quotes, "B")))), "pandas")
    expected = pd.merge_asof(trades, quotes, on="time", by="symbol")
    assert_sides(ours, expected.loc[late_trades.index])
    assert not caplog.messages


def test_a_quote_that_gives_one_side_keeps_the_other_also_out_of_order():
    quotes = [Quote("A", 1, 9, None), Quote("A", 5, None, 12), Quote("A", 3, 10, 11)]
    ticks = from_iterable([Tick("A", time, 1.0) for time in (1, 3, 5)])
    rows = collect(ticks.pipe(with_quotes(rx.from_iterable(quotes))))
    assert [(row.bid, row.ask) for row in rows] == [(9, None), (10, 11), (10, 12)]


def test_quotes_that_are_pushed_are_joined_as_they_stand():
    ticks, quotes, rows = rx.Subject(), rx.Subject(), []
    ticks.pipe(with_quotes(quotes)).subscribe(rows.append)
    ticks.on_next(Tick("A", 0, 1.0))
    quotes.on_next(Quote("A", 1, 9.0, 10.0))
    quotes.on_next(Quote("A", 3, 8.0, 10.0))
    ticks.on_next(Tick("A", 2, 1.0))
    assert [row.bid for row in rows] == [None, 9.0]
    ticks.on_completed()
    assert not quotes.observers


def test_endless_quotes_are_read_only_as_far_as_needed_and_then_closed():
    read = []

    def endless():
        try:
            for second in count():
                yield Quote("A", second * SECOND, float(second), second + 1.0)
        finally:
            read.append(second)

    ticks = from_iterable([Tick("A", 5000 * SECOND, 1.0)])
    assert [row.bid for row in collect(ticks.pipe(with_quotes(from_iterable(endless()))))] == [5000]
    assert 5000 < read[0] < 30_000


@pytest.mark.parametrize("before", [rx.compose(), bars("1min")], ids=["ticks", "bars"])
def test_state_does_not_grow_with_the_input(before):
    def size(scale):
        trades, quotes = market(3, 600 * scale, 3000 * scale, 3600 * scale)
        with Feed(rx.compose(before, with_quotes(read_quotes(quotes)))) as feed:
            feed.push(records(Tick, trades))
            return len(json.dumps(feed.save()))

    assert size(10) < 1.5 * size(1)


def test_at_the_limit_a_forgotten_quote_is_never_guessed(monkeypatch):
    monkeypatch.setattr("rxtrading.operators.joins.recent_quotes.MAX_WINDOW_VALUES", 100)
    quotes = rx.from_iterable(Quote("A", n, float(n), 1e6) for n in range(20_000))
    with pytest.raises(InputError, match="its quote was forgotten"):
        collect(rx.of(Tick("A", 10, 1.0)).pipe(with_quotes(quotes)))


@pytest.mark.parametrize("unmerged", ["trades", "quotes"])
def test_one_symbol_after_another_is_refused_and_either_advice_works(unmerged):
    trades, quotes = market(4, 3000, 60_000)
    expected = pd.merge_asof(trades, quotes, on="time", by="symbol")
    tables = {"trades": trades, "quotes": quotes}
    tables[unmerged] = tables[unmerged].sort_values("symbol", kind="stable")
    trades, quotes = tables.values()
    with pytest.raises(InputError, match=r"merge=True.*max_lag="):
        collect(from_frame(trades).pipe(with_quotes(in_bursts(quotes))))
    patient = to_frame(from_frame(trades).pipe(with_quotes(in_bursts(quotes), max_lag="3h")))
    assert_sides(patient, expected.loc[trades.index])
    merged = from_frame(trades, merge=True).pipe(with_quotes(read_quotes(quotes, merge=True)))
    assert_sides(
        to_frame(merged).sort_values(["time", "symbol"]), expected.sort_values(["time", "symbol"])
    )


def quote_files(folder, *files):
    for number, rows in enumerate(files):
        lines = [f"{symbol},{format_time(at * MINUTE)},{bid},99\n" for symbol, at, bid in rows]
        (folder / f"{number}.csv").write_text("".join(["symbol,time,bid,ask\n", *lines]))
    return read_quotes(folder)


def test_a_symbols_quotes_that_lie_after_all_others_are_not_taken_for_none(tmp_path):
    quotes = quote_files(tmp_path, [("A", 1, 9), ("A", 50, 9)], [("B", 1, 8)])
    with pytest.raises(InputError, match="merge=True"):
        collect(rx.of(Tick("B", 2 * MINUTE, 1.0)).pipe(with_quotes(quotes)))


def test_a_files_quote_that_is_a_little_out_of_order_is_waited_for(tmp_path):
    quotes = quote_files(tmp_path, [("A", 1, 7), ("A", 3, 9)], [("A", 2, 8)])
    assert [
        row.bid for row in collect(rx.of(Tick("A", 2 * MINUTE, 1.0)).pipe(with_quotes(quotes)))
    ] == [8]


def test_a_side_that_the_layout_marks_as_empty_is_not_filled_in(tmp_path):
    (tmp_path / "a.csv").write_text(  # synthetic, in Databento's layout
        "ts_recv,ts_event,rtype,publisher_id,instrument_id,action,side,depth,price,size,flags,"
        "ts_in_delta,sequence,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00,bid_ct_00,ask_ct_00,symbol\n"
        + "".join(
            f"{time},{time},1,1,1,A,A,0,{ask},1,0,0,1,{bid},{ask},1,1,1,1,A\n"
            for time, bid, ask in [
                (OPENING.value, 500_000_000, 550_000_000),
                (OPENING.value + SECOND, 2**63 - 1, 50_000_000),
            ]
        )
    )
    ticks = rx.of(*(Tick("A", OPENING.value + n * SECOND, 1.0) for n in range(2)))
    rows = collect(ticks.pipe(with_quotes(read_quotes(tmp_path / "a.csv"))))
    assert [(row.bid, row.ask) for row in rows] == [(0.5, 0.55), (None, 0.05)]


def test_a_pushed_quote_that_comes_late_is_counted():
    ticks, quotes, health = rx.Subject(), rx.Subject(), Health()
    ticks.pipe(with_quotes(quotes), monitor(health)).subscribe()
    ticks.on_next(Tick("A", 2, 1.0))
    quotes.on_next(Quote("A", 1, 9.0, 10.0))
    ticks.on_next(Tick("A", 3, 1.0))
    assert health.counts["late quotes"] == 1


def test_a_checkpoint_goes_on_with_both_inputs(tmp_path):
    trades, quotes = market(5)
    for name, table in {"trades": trades, "quotes": quotes}.items():
        first = table.time < OPENING + pd.Timedelta("1h" if name == "trades" else "70min")
        table[first].to_csv(tmp_path / f"{name}1.csv", index=False)
        table[~first].to_csv(tmp_path / f"{name}2.csv", index=False)

    def run(*numbers):
        quoted = with_quotes(read_quotes([tmp_path / f"quotes{n}.csv" for n in numbers]))
        ticks = read_ticks([tmp_path / f"trades{n}.csv" for n in numbers])
        return to_frame(ticks.pipe(quoted, checkpoint(tmp_path / "saved")), "pandas")

    ours = pd.concat([run(1), run(1, 2)])
    assert_sides(ours, pd.merge_asof(trades, quotes, on="time", by="symbol"))


def test_a_checkpoint_refuses_quotes_that_cannot_tell_their_position(tmp_path):
    ticks = from_frame(market(0)[0])
    with pytest.raises(StateError, match="with_quotes cannot go on with its quotes"):
        collect(ticks.pipe(with_quotes(rx.Subject()), checkpoint(tmp_path)))


def test_the_trades_of_a_debs_file_get_its_quotes():
    path = real_data("debs", "monday-one-equity.csv")
    trades, quotes = (to_frame(read(path), "pandas") for read in (read_ticks, read_quotes))
    ours = to_frame(read_ticks(path).pipe(with_quotes(read_quotes(path))), "pandas")
    expected = pd.merge_asof(trades, quotes, on="time", by="symbol")
    np.testing.assert_array_equal(ours[SIDES].astype(float), expected[SIDES])


def test_indicators_and_bars_read_the_joined_sides():
    quotes = from_iterable([Quote("A", 0, 9.0, 11.0), Quote("A", MINUTE, 10.0, 14.0)])
    joined = rx.of(Tick("A", 1, 50.0), Tick("A", MINUTE, 60.0)).pipe(with_quotes(quotes))
    spreads = collect(joined.pipe(with_indicators(spread=field("ask") - field("bid"))))
    assert [row.spread for row in spreads] == [2, 4]
    assert [bar[2:6] for bar in collect(joined.pipe(bars(flush=True)))] == [(50, 60, 50, 60)]
    mids = collect(joined.pipe(bars(price="mid", flush=True)))
    assert [bar[2:6] for bar in mids] == [(10, 12, 10, 12)]


def test_a_fault_in_the_quotes_reaches_the_subscriber():
    ticks = rx.of(Tick("A", 5, 1.0))
    with pytest.raises(ZeroDivisionError):
        collect(ticks.pipe(with_quotes(rx.throw(ZeroDivisionError()))))
    with pytest.raises(InputError, match="expected quotes"):
        collect(ticks.pipe(with_quotes(ticks)))


def test_what_is_no_source_of_quotes_is_refused_when_the_pipeline_is_built():
    trades, quotes = market(0)
    for wrong in (quotes, from_frame(trades)):
        with pytest.raises(ParameterError, match="read_quotes"):
            with_quotes(wrong)
    with pytest.raises(ParameterError, match="'bid' is already taken"):
        read_quotes(quotes).pipe(with_quotes(read_quotes(quotes)))
