"""A guess about a table's columns is right, or is asked about."""

import pandas as pd
import polars as pl
import pytest

from rxtrading import InputError, ParameterError, Tick, from_frame, from_iterable, read_ticks
from tests.support import collect

MIDNIGHT = pd.Timestamp("2024-01-02").value
OPENING = pd.Timestamp("2024-01-02 09:30:00.123456789").value


@pytest.fixture(params=["csv", "parquet", "frame"])
def read(request, tmp_path):
    """The ticks of a table with these columns, which is read twice if it is a file."""

    def ticks(columns, **options):
        frame, path = pd.DataFrame([columns]), tmp_path / "table"
        if request.param == "frame":
            return collect(from_frame(frame, **options))
        getattr(frame, f"to_{request.param}")(path, index=False)
        first, second = collect(read_ticks(path, path, **options))
        assert first == second
        return [first]

    return ticks


def test_a_taq_table_needs_no_option(read, caplog):
    row = {"DATE": 20240102, "TIME_M": "9:30:00.123456789", "SYM_ROOT": "A", "SIZE": 5, "PRICE": 2}
    assert read(row) == [Tick("A", OPENING, 2, 5)]
    assert not caplog.messages
    assert read(row | {"SYM_SUFFIX": "B"}) == [Tick("A-B", OPENING, 2, 5)]
    assert read(row | {"SYM_SUFFIX": "B"}, ignore=["sym_suffix"]) == [Tick("A", OPENING, 2, 5)]


@pytest.mark.parametrize("name", ["EXEC_TIME", "sipTimestamp", "Time (ET)", "Heure", "Traded at"])
def test_the_date_does_not_stand_in_for_an_unknown_time_column(read, name):
    row = {"date": "2024-01-02", name: "09:30:00.123456789", "symbol": "A", "price": 2}
    assert read(row) == [Tick("A", OPENING, 2)]
    assert read(row, time_column=name) == [Tick("A", OPENING, 2)]
    assert read(row, time_column="date") == [Tick("A", MIDNIGHT, 2)]


@pytest.mark.parametrize("name", ["sentiment", "Time zone", "timeframe", "lots"])
def test_the_date_stands_in_beside_other_columns(read, name):
    row = {"date": "2024-01-02", name: "x", "symbol": "A", "price": 2}
    assert read(row) == [Tick("A", MIDNIGHT, 2)]


def test_the_date_does_not_hide_an_index_of_times():
    row = {"date": "2024-01-02", "symbol": "A", "price": 2}
    frame = pd.DataFrame([row], index=pd.to_datetime([OPENING]))
    assert collect(from_frame(frame)) == [Tick("A", OPENING, 2)]


def test_bars_read_as_ticks_get_one_warning(read, caplog):
    row = {"symbol": "A", "date": "2024-01-02", "Close": 2}
    read(row)
    row |= {"High": 3, "Low": 1}
    read(row, price_column="close")
    read(row | {"last": 2})
    assert not caplog.messages
    assert read(row) == [Tick("A", MIDNIGHT, 2)]
    assert ["look like bars" in message for message in caplog.messages] == [True]


def test_a_table_with_no_symbols_is_given_one(read, caplog):
    row = {"time": "2024-01-02", "price": 2}
    with pytest.raises(InputError, match=r"no column 'symbol'.*symbol_name="):
        read(row)
    assert read(row, symbol_name="Ö") == [Tick("Ö", MIDNIGHT, 2)]
    assert not caplog.messages
    assert read(row | {"ticker": "B"}, symbol_name="A") == [Tick("A", MIDNIGHT, 2)]
    assert ["whatever 'ticker' says" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("name", ["", " ", 7, "A" * 257, "\udc80"])
def test_a_wrong_symbol_name_is_refused(name):
    with pytest.raises(ParameterError, match="symbol_name"):
        read_ticks("a.csv", symbol_name=name)


def test_a_symbol_name_does_not_go_with_a_symbol_column():
    with pytest.raises(ParameterError, match="not both"):
        read_ticks("a.csv", symbol_name="A", symbol_column="B")


@pytest.mark.parametrize("source", [read_ticks, from_iterable])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_pointed_to_from_frame(source, frame):
    with pytest.raises(ParameterError, match="from_frame"):
        source(frame({"price": [1]}))
