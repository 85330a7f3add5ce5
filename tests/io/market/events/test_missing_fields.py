"""What a table of bars lacks stays missing, and a split is not taken for a loss."""

import pandas as pd
import pytest

from rxtrading import InputError, atr, bars, read_bars, to_frame, with_indicators
from rxtrading.io.market.read import read_market
from rxtrading.io.tables import input_file
from tests.io.resuming import run
from tests.support import collect

DAYS = pd.bdate_range("2026-03-02", periods=3, name="Date")
PLAIN = pd.DataFrame({"Open": 2, "High": [4, 9, 4], "Low": 1, "Close": 3, "Volume": 7}, DAYS)
CLOSES = [100, 102, 51]
SPLIT = pd.DataFrame(
    {**dict.fromkeys(PLAIN.columns[:4], CLOSES), "Adj Close": [50, 51, 51], "Volume": 10}, DAYS
)


@pytest.fixture(params=["file", "frame"])
def source(request, tmp_path):
    def given(frame):
        frame.to_csv(tmp_path / "A.csv")
        return frame if request.param == "frame" else tmp_path / "A.csv"

    return given


@pytest.mark.parametrize("name", ["Wolumen", "成交量"])
def test_a_volume_under_an_unknown_name_is_missing(name, source):
    table = source(PLAIN.rename(columns={"Volume": name}))
    assert [bar.volume for bar in collect(read_bars(table).pipe(bars("1w")))] == [None]
    assert [bar.volume for bar in collect(read_bars(table, volume_column=name))] == [7] * 3


def test_a_volume_that_is_empty_or_marked_is_missing_and_a_zero_stays(source):
    table = source(PLAIN.assign(Volume=[-1, None, 0]))
    assert [bar.volume for bar in collect(read_bars(table))] == [None, None, 0]


@pytest.mark.parametrize("none", [0, None])
def test_a_bar_with_no_open_counts_in_its_week(none, source):
    days = read_bars(source(PLAIN.assign(Open=[2, none, 2])))
    assert collect(days)[1][2:7] == (None, 9, 1, 3, 7)
    assert [week[2:7] for week in collect(days.pipe(bars("1w")))] == [(2, 9, 1, 3, 21)]


def test_a_spread_may_open_at_zero(source):
    assert collect(read_bars(source(PLAIN.assign(Open=0, Low=-1))))[0].open == 0


@pytest.mark.parametrize("name", ["Close", "Adj Close"])
def test_closes_alone_give_bars_and_what_needs_more_is_refused(name, source):
    table = source(pd.DataFrame({name: CLOSES, "Hoch": [101.5, 103.5, 52.5]}, DAYS))
    for days in read_bars(table), read_market(table):
        assert [bar[2:7] for bar in collect(days)] == [
            (None, None, None, it, None) for it in CLOSES
        ]
    with pytest.raises(InputError, match=r"reads high, .* unused 'Hoch', .* high_column="):
        collect(read_bars(table).pipe(with_indicators(atr=atr(2))))


@pytest.mark.parametrize("absent", [["High", "Low"], ["Low"]])
def test_our_own_rows_read_back_with_their_empty_columns(absent, source):
    days = read_bars(PLAIN.drop(columns=absent), symbol_name="A")
    again = collect(read_bars(source(to_frame(days))))
    assert again == collect(days) and again[0][2:7] == (
        2,
        None if "High" in absent else 4,
        None,
        3,
        7,
    )


@pytest.mark.parametrize("row", range(3))
def test_a_lone_bar_with_an_open_and_no_range_is_unreadable(row, source):
    table = PLAIN.astype(float)
    table.iloc[row, 1:3] = None
    with pytest.raises(InputError, match="the bar has no high"):
        collect(read_bars(source(table)))


def test_a_file_with_a_column_of_closes_for_each_symbol_is_told_how_to_be_read(tmp_path):
    pd.DataFrame({"AAPL": [10, 11, 12], "MSFT": 20.5}, DAYS).to_csv(path := tmp_path / "wide.csv")
    for read in read_bars, read_market:
        with pytest.raises(InputError, match=r"read_bars\(pandas.read_csv\(path\)\)"):
            collect(read(path))
    assert [bar.close for bar in collect(read_bars(pd.read_csv(path)))[:2]] == [10, 20.5]


@pytest.mark.parametrize("symbols", [["AAPL", "MSFT"], ["C", "V"], [10107, 14593], ["LOW", "T"]])
def test_a_frame_may_have_a_column_of_closes_for_each_symbol(symbols):
    wide = pd.DataFrame([[10, None], [11, 20.5], [12, 21.5]], DAYS, symbols)
    first, second = map(str, symbols)
    assert [(bar.symbol, *bar[2:7]) for bar in collect(read_bars(wide))] == [
        (symbol, None, None, None, close, None)
        for symbol, close in [(first, 10), (first, 11), (second, 20.5), (first, 12), (second, 21.5)]
    ]


@pytest.mark.parametrize(
    "columns",
    [
        {"开盘": [20, 21, 22], "最高": [22, 23, 22.5], "最低": 19, "收盘": [21, 22, 20]},
        {"Kurs": [20.5, 20.7, 20.6], "Umsatz": [1000, 4000, 1500]},
    ],
)
def test_the_fields_of_one_symbol_are_not_taken_for_symbols(columns):
    with pytest.raises(InputError, match="close_column="):
        read_bars(pd.DataFrame(columns, DAYS))


def test_a_symbol_called_c_is_no_close(source):
    wide = pd.concat({"A": PLAIN, "C": 2 * PLAIN}, axis=1)
    assert [(bar.symbol, bar.close) for bar in collect(read_bars(source(wide)))[:2]] == [
        ("A", 3),
        ("C", 6),
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_a_split_is_refused_until_adjusted_is_given(step, source):
    table = source(SPLIT[::step])
    with pytest.raises(InputError, match=r"split.*adjusted=True.*adjusted=False"):
        collect(read_bars(table, skip_bad_rows=True))
    assert [bar.close for bar in collect(read_bars(table, adjusted=False))] == CLOSES
    scaled = [(bar.open, bar.close, bar.volume) for bar in collect(read_bars(table, adjusted=True))]
    assert scaled == [(50, 50, 20), (51, 51, 20), (51, 51, 10)]


def test_dividends_and_other_symbols_factors_are_no_split(source):
    first = SPLIT.assign(symbol="A", **{"Adj Close": [90, 102, None]})
    second = SPLIT.assign(symbol="B", **{"Adj Close": [10, 10.2, 5.1]})
    table = source(pd.concat([first, second]).sort_index(kind="stable"))
    assert [bar.close for bar in collect(read_bars(table))[::2]] == CLOSES


def test_a_split_is_seen_between_blocks_and_a_stopped_run_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "PIECE_BYTES", 40)
    SPLIT.to_csv(path := tmp_path / "A.csv")
    before, states, (error,) = run(read_bars(path, width="1d"))
    assert "line 4: the close and the adjusted close show a split" in str(error)
    assert "show a split" in str(run(read_bars(path, width="1d"), states[-1][1])[2])
    after, _, errors = run(read_bars(path, width="1d", adjusted=False), states[-1][1])
    assert ([bar.close for bar in before + after], errors) == (CLOSES, [])


def test_a_saved_frame_of_two_levels_may_have_closes_alone(source):
    wide = pd.concat({"Close": pd.DataFrame({"A": 1, "B": 2}, DAYS)}, axis=1)
    assert [(bar.symbol, bar.close) for bar in collect(read_bars(source(wide)))] == [
        ("A", 1),
        ("B", 2),
    ] * 3
