"""Bars from files and frames: their width, their order, and the rows that are no bars."""

import os
import threading

import pandas as pd
import polars as pl
import pytest

from rxtrading import (
    Bar,
    Health,
    InputError,
    ParameterError,
    across_symbols,
    monitor,
    read_bars,
    to_frame,
    with_indicators,
)
from rxtrading.core.streams.stream import schema_of
from rxtrading.indicators import obv
from rxtrading.io.market.read import read_market
from rxtrading.io.tables import frame_table, input_file
from tests.io.resuming import refusal, run
from tests.support import collect

HEADER = "time,open,high,low,close,volume\n"
NEW_YORK = "America/New_York"


def at(text, zone=None):
    return pd.Timestamp(text, tz=zone).value


@pytest.fixture
def stamped(tmp_path):
    """A file of bars with these stamps, or of these whole rows. A bar's volume is its place."""

    def write(*stamps, header=HEADER, name="A.csv"):
        rows = (it if "," in it else f"{it},2,4,1,3,{place}" for place, it in enumerate(stamps))
        (tmp_path / name).write_text(header + "\n".join(rows) + "\n")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("stamps", "options", "start", "end"),
    [
        ("2024-03-07T10:00 2024-03-07T10:15 2024-03-07T10:20", {}, "03-07 10:00", "03-07 10:05"),
        ("2024-03-07T10:00 2024-03-07T10:05", {"label": "end"}, "03-07 09:55", "03-07 10:00"),
        ("2024-03-07T10:00 2024-03-07T10:05", {"width": "1min"}, "03-07 10:00", "03-07 10:01"),
        ("2024-03-08 2024-03-11", {}, "03-08", "03-09"),
        ("2024-03-04 2024-03-11 2024-03-18 2024-03-25 2024-03-27", {}, "03-04", "03-11"),
        ("2024-03-04 2024-03-05 2024-03-11 2024-03-18", {}, "03-04", "03-05"),
        ("2024-03-08 2024-03-15", {"label": "end"}, "03-04", "03-09"),
        ("2024-03-08 2024-03-15 2024-03-22 2024-03-28", {}, "03-04", "03-09"),
        ("2024-03-08 2024-03-15 2024-03-22", {"label": "start"}, "03-08", "03-15"),
        ("2024-01-31 2024-02-29 2024-03-28", {}, "01-01", "02-01"),
        ("2024-01-02 2024-02-01 2024-03-01", {}, "01-02", "02-01"),
        ("2024-01-02 2024-01-08 2024-01-15 2024-01-22", {}, "01-02", "01-08"),
        (
            "2024-03-10 2024-03-17",
            {"label": "end", "timezone": NEW_YORK},
            "03-04 05:00",
            "03-11 04:00",
        ),
        ("2024-03-11 2024-03-18", {"label": "end"}, "03-04", "03-11"),
        ("2024-03-28 2024-04-30", {"label": "end"}, "03-01", "03-29"),
        ("2024-02-01 2024-03-01 2024-04-01", {}, "02-01", "03-01"),
        ("2024-03-01 2024-04-01", {"label": "end"}, "02-01", "03-01"),
        ("2024-03-10 2024-03-11", {"timezone": NEW_YORK}, "03-10 05:00", "03-11 04:00"),
        ("2024-03-04 2024-03-11", {"timezone": NEW_YORK}, "03-04 05:00", "03-11 04:00"),
        ("1710028800 1710115200", {"timezone": NEW_YORK}, "03-10", "03-11"),
        ("2024-03-10T00:00-05:00 2024-03-11T00:00-04:00", {}, "03-10 05:00", "03-11 04:00"),
    ],
)
def test_the_stamps_give_a_bar_its_start_and_end(stamps, options, start, end, stamped):
    first, *_ = collect(read_bars(stamped(*stamps.split()), **options))
    start, end = at(f"2024-{start}"), at(f"2024-{end}")
    assert first == Bar("A", start, 2, 4, 1, 3, 0, end, end)


@pytest.mark.parametrize(
    "stamps",
    [
        ["2024-03-07T10:00"],
        ["2024-01-01", "2024-04-01", "2024-07-01"],
        ["2024-03-07T10:00", "2024-03-07T11:00", "2024-03-07T12:00", "2024-03-07T12:17:12"],
    ],
)
def test_a_width_that_cannot_be_told_is_asked_for(stamps, stamped):
    with pytest.raises(InputError, match=r"line 2: .*width="):
        collect(read_bars(stamped(*stamps), skip_bad_rows=True))
    assert len(collect(read_bars(stamped(*stamps), width="1min"))) == len(stamps)


def test_a_width_that_proves_wrong_further_on_stops_the_run(stamped, monkeypatch):
    monkeypatch.setattr(input_file, "PIECE_BYTES", 4000)
    stamps = [str(1_700_000_000 + 120 * row) for row in range(2300)]
    with pytest.raises(InputError, match=r"line 2302: .* starts 1min after .*width="):
        collect(read_bars(stamped(*stamps, str(int(stamps[-1]) + 60)), skip_bad_rows=True))


def test_months_stamped_at_their_start_in_one_file_and_their_end_in_another_are_refused(stamped):
    paths = [
        stamped(*pd.date_range("2020-01-01", periods=12, freq=freq).astype(str), name=f"{at}.csv")
        for at, freq in enumerate(["ME", "ME", "MS"])
    ]
    with pytest.raises(InputError, match="label='start' or label='end'"):
        collect(read_bars(paths, symbol_from_file=True))
    assert len(collect(read_bars(paths, symbol_from_file=True, label="start"))) == 36


def clock(time):
    return f"{pd.Timestamp(time):%H:%M}"


SESSION = ["08:00", "09:00", "09:30", "10:30", "11:30", "12:30"]


@pytest.mark.parametrize("piece", [40, 1 << 20])
@pytest.mark.parametrize("order", ["by time", "by symbol", "newest first", "merged"])
@pytest.mark.parametrize(
    ("label", "spans"),
    [
        ("start", "08:00-09:00 09:00-09:30 09:30-10:30 10:30-11:30 11:30-12:30 12:30-13:30"),
        ("end", "07:00-08:00 08:00-09:00 09:00-09:30 09:30-10:30 10:30-11:30 11:30-12:30"),
    ],
)
def test_a_short_bar_at_a_sessions_edge_meets_its_neighbours(
    label, spans, order, piece, stamped, monkeypatch
):
    rows = [f"2024-03-0{d} {at},2,4,1,3,{it}" for d in (4, 5, 6) for at in SESSION for it in "AB"]
    rows = {"by symbol": rows[::2] + rows[1::2], "newest first": rows[::-1]}.get(order, rows)
    path = stamped(*rows, header="time,open,high,low,close,symbol\n")
    source = read_bars(path, label=label, merge=order == "merged")
    monkeypatch.setattr(input_file, "PIECE_BYTES", piece if order != "newest first" else 200)
    bars, states, errors = run(source)
    assert not errors and all(bar.time == bar.end for bar in bars)
    for symbol in "AB":
        found = [f"{clock(it.start)}-{clock(it.end)}" for it in bars if it.symbol == symbol]
        assert found == spans.split() * 3
    for done, state in states[::3]:
        assert run(source, state)[::2] == (bars[done:], [])


def test_a_bar_is_cut_short_under_a_given_width_too(stamped):
    bars = collect(read_bars(stamped(*(f"2024-03-04 {at}" for at in SESSION)), width="1h"))
    assert [clock(bar.end) for bar in bars] == [*SESSION[1:], "13:30"]


def test_short_bars_are_told_though_summer_time_moves_them(stamped):
    days = pd.bdate_range("2024-03-04", "2024-03-15").astype(str)
    stamps = [at(f"{day} {time}", NEW_YORK) for day in days for time in SESSION]
    bars = collect(read_bars(stamped(*map(str, stamps))))
    assert [(bar.end - bar.start) / 60e9 for bar in bars] == [60, 30, 60, 60, 60, 60] * 10


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("first", "freq", "later", "options"),
    [
        ("2024-01-01", "W-MON", 3, {}),
        ("2024-01-07", "W-SUN", 4, {}),
        ("2024-01-01", "MS", 17, {}),
        ("2024-01-04", "W-THU", 1, {"label": "end"}),
    ],
)
def test_a_last_row_in_the_same_week_or_month_is_dropped_and_counted(
    first, freq, later, options, step, stamped
):
    days = list(pd.date_range(first, periods=8, freq=freq))
    days.append(days[-1] + pd.Timedelta(days=later))
    rows = [f"{day.date()},2,4,1,3,{place}" for place, day in enumerate(days)]
    bars = collect(read_bars(stamped(*rows[::step]), **options).pipe(monitor(health := Health())))
    assert [bar.volume for bar in bars] == list(range(8))
    assert bars[-1].end > days[-2].value
    assert health.drops == {"last row in the same period": 1}


def test_days_are_not_dropped_as_the_last_rows_of_weeks(stamped):
    path = stamped(*pd.bdate_range("2024-03-04", periods=9).astype(str))
    with pytest.raises(InputError, match=r"line 4: .* two rows of one period.*width="):
        collect(read_bars(path, width="1w"))


def test_every_symbols_last_week_may_still_be_open(stamped):
    rows = [f"2024-03-{day},2,4,1,3,{it}" for day in ("04", 11, 18, 19) for it in "AB"]
    path = stamped(*rows, header="date,open,high,low,close,symbol\n")
    assert schema_of(read_bars(path)).width == "1w"


def test_daily_bars_among_files_of_minutes_are_refused(stamped):
    minutes = stamped("2024-03-07T10:00", "2024-03-07T10:01")
    days = stamped(*(f"2024-03-0{day}" for day in range(4, 9)), name="B.csv")
    with pytest.raises(InputError, match=r"B\.csv seems to hold bars of a day"):
        collect(read_bars(minutes, days, symbol_from_file=True))


def test_files_of_one_day_each_show_the_width_together(stamped):
    paths = [stamped(f"2024-03-0{day}", name=f"{day}.csv") for day in (7, 8)]
    assert schema_of(read_bars(paths, symbol_name="A")).width == 86_400 * 10**9


def test_hourly_bars_tell_the_hour_that_comes_twice(stamped):
    path = stamped(*(f"2024-11-03T0{hour}:00" for hour in (0, 1, 1, 2)))
    starts = [bar.start for bar in collect(read_bars(path, timezone=NEW_YORK))]
    assert starts == [at(f"2024-11-03T0{hour}:00") for hour in (4, 5, 6, 7)]


BAD_ROWS = {
    "2024-03-05,2,4,1,3,9": "the bar of 'A' at 2024-03-05T00:00:00.000 is there twice",
    "2024-03-01,2,4,1,3,9": "the bar .* comes after that at 2024-03-05.*merge=True",
    "2024-03-06,2,1,4,3,9": "the high is below the low",
    "2024-03-06,2,,1,3,9": "the bar has no high",
    "2024-03-06,2,inf,1,3,9": "the high is infinite",
}


@pytest.mark.parametrize("row", BAD_ROWS)
def test_an_unreadable_bar_stops_the_run_at_its_line_or_is_skipped_and_counted(row, stamped):
    path = stamped("2024-03-04", "2024-03-05", row, "2024-03-06,,,,,", "2024-03-07", "2024-03-08")
    before, states, (error,) = run(read_bars(path))
    assert error.args and [bar.volume for bar in before] == [0, 1]
    with pytest.raises(InputError, match=f"line 4: {BAD_ROWS[row]}"):
        raise error
    assert [bar.volume for bar in run(read_bars(path, skip_bad_rows=True), states[-1][1])[0]] == [
        4,
        5,
    ]
    collect(read_bars(path, skip_bad_rows=True).pipe(monitor(health := Health())))
    assert health.drops == {"unreadable row": 1, "no prices": 1}


def test_an_adjusted_close_is_used_only_when_asked_for_and_scales_all_four_prices(stamped):
    path = stamped("2024-03-04,2,4,1,3,7,1.5", header=HEADER.replace("\n", ",Adj Close\n"))
    assert collect(read_bars(path, width="1d"))[0][2:7] == (2, 4, 1, 3, 7)
    assert collect(read_bars(path, width="1d", adjusted=True))[0][2:7] == (1, 2, 0.5, 1.5, 14)
    with pytest.raises(InputError, match="no column 'adj close'"):
        collect(read_bars(stamped("2024-03-04"), adjusted=True))


@pytest.mark.parametrize(
    ("header", "options", "kind"),
    [
        ("time,OPEN_PRICE,HIGH_PRICE,LOW_PRICE,CLOSE_PRICE,vol", {}, "bars"),
        ("time,open,high,low,close,last", {}, "ticks"),
        ("time,open,high,low,close,last", {"close_column": "close"}, "bars"),
        ("time,open,high,low,close,volume", {"price_column": "low"}, "ticks"),
        ("time,a,b,c,close,volume", {}, "ticks"),
        ("time,bid,ask,c,d,volume", {}, "quotes"),
        ("time,bid,ask,price,d,volume", {}, "ticks"),
    ],
)
def test_the_header_and_the_options_tell_the_kind(header, options, kind, stamped):
    path = stamped("2024-03-04", "2024-03-05", header=f"{header}\n")
    assert schema_of(read_market(path, **options)).events == kind


@pytest.mark.parametrize(
    "options",
    [
        {"price_column": "close"},
        {"label": "middle"},
        {"width": "soon"},
        {"keep": ["close"]},
        {"columns": ["time", "volum"]},
        {"layout": "binance"},
        {"symbol_pattern": "("},
        {"merge": True, "follow": True},
        {"symbol_name": "A", "symbol_from_file": True},
    ],
    ids=str,
)
def test_a_wrong_option_is_refused_when_the_pipeline_is_built(options):
    with pytest.raises(ParameterError):
        read_bars("a.csv", **options)


def test_a_pipe_is_looked_at_and_then_read_from_its_start(stamped, tmp_path):
    path = stamped("2024-03-07T10:02", "2024-03-07T10:01", "2024-03-07T10:00")
    os.mkfifo(pipe := tmp_path / "A")
    for read in read_market, read_bars:
        writer = threading.Thread(target=pipe.write_text, args=[path.read_text()])
        writer.start()
        assert [bar.volume for bar in collect(read(pipe))] == [2, 1, 0]
        writer.join()


DAYS = pd.DataFrame(
    {"Open": 2.0, "High": 4.0, "Low": 1.0, "Close": [3.0, 2.5, 3.5], "Volume": 7},
    index=pd.date_range("2024-03-08", periods=3, name="Date"),
)


@pytest.mark.parametrize(
    "frame",
    [DAYS, DAYS[::-1], DAYS.rename_axis(None), pl.from_pandas(DAYS.reset_index())],
    ids=range(4),
)
def test_a_frame_gives_the_bars_that_its_file_does(frame, tmp_path):
    DAYS.rename_axis(None).to_csv(tmp_path / "A.csv")
    bars = collect(read_bars(frame, symbol_name="A"))
    assert bars == collect(read_bars(tmp_path / "A.csv"))
    assert [(bar.start, bar.close) for bar in bars] == [(t.value, c) for t, c in DAYS.Close.items()]


def test_a_frames_own_zone_is_that_of_its_days():
    bars = read_bars(DAYS.tz_localize(NEW_YORK))
    assert schema_of(bars).read_in == NEW_YORK
    assert collect(bars)[-1].end == at("2024-03-11", NEW_YORK)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_frame_with_columns_for_each_symbol_gives_a_bar_for_each(swapped, tmp_path):
    wide = pd.concat({"A": DAYS, "B": 2 * DAYS[1:]}, axis=1, names=["Ticker", "Price"])
    wide = wide.swaplevel(axis=1) if swapped else wide
    wide.to_csv(tmp_path / "wide.csv")
    for source in wide, tmp_path / "wide.csv":
        found = [(bar.symbol, bar.close) for bar in collect(read_bars(source))]
        assert found == [("A", 3), ("A", 2.5), ("B", 5), ("A", 3.5), ("B", 7)]


def test_a_frame_of_bars_resumes_when_it_has_grown(monkeypatch):
    monkeypatch.setattr(frame_table, "BATCH_ROWS", 2)
    state = run(read_bars(DAYS[:2]))[1][-1][1]
    assert [bar.close for bar in run(read_bars(DAYS), state)[0]] == [3.5]
    assert "has changed" in refusal(read_bars(DAYS.replace(2.5, 2.6)), state)


def test_an_indicator_of_volume_is_refused_where_there_is_none(tmp_path):
    DAYS.to_csv(tmp_path / "A.csv")
    (no_volume := DAYS.rename(columns={"Volume": "Lots"})).to_csv(tmp_path / "B.csv")
    both = read_bars(tmp_path, merge=True, symbol_from_file=True)
    for bars in read_bars(no_volume), read_bars(tmp_path / "B.csv"), both:
        assert collect(bars)[-1].volume is None
        with pytest.raises(InputError, match=r"reads volume, but .* unused 'Lots'"):
            collect(bars.pipe(with_indicators(obv=obv())))


def ranks(bars):
    return list(to_frame(bars.pipe(across_symbols("close", place="rank"))).place)


def test_symbols_are_compared_only_where_the_bars_are_known_to_be_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "PIECE_BYTES", 50)
    by_symbol = pd.concat([DAYS.assign(symbol="A"), DAYS.assign(symbol="B", Close=2.75)])
    by_symbol.to_csv(tmp_path / "grouped.csv")
    by_symbol.sort_index().to_csv(tmp_path / "ordered.csv")
    expected = [1, 2, 2, 1, 1, 2]
    assert ranks(read_bars(tmp_path / "ordered.csv")) == expected
    assert ranks(read_bars(by_symbol.sort_index())) == expected
    for source in tmp_path / "grouped.csv", by_symbol:
        assert ranks(read_bars(source, merge=True)) == expected
        seen = []
        with pytest.raises(InputError, match=r"not in time order.*merge=True"):
            read_bars(source).pipe(across_symbols("close", place="rank")).subscribe(seen.append)
        assert seen == []
    with pytest.raises(ParameterError, match="merge"):
        ranks(read_bars(tmp_path, symbol_from_file=True))
