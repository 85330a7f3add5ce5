import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import reactivex as rx
from reactivex import operators as ops

from rxtrading import (
    OutputError,
    ParameterError,
    Row,
    RxTradingError,
    Tick,
    TickBatch,
    bars,
    by_count,
    from_frame,
    from_iterable,
    match,
    read_ticks,
    reservoir,
    to_frame,
    windows,
)
from rxtrading.patterns import step
from tests.support import SAMPLE, collect


def test_bars_as_a_frame_equal_a_pandas_resample():
    ticks = pd.read_csv(SAMPLE, parse_dates=["time"])
    expected = ticks.set_index("time").groupby("symbol")["price"].resample("1h").ohlc().dropna()
    frame = to_frame(from_frame(ticks).pipe(bars("1h", flush=True)))
    frame = frame.set_index(["symbol", "start"]).sort_index()[list(expected)]
    assert frame.to_dict() == expected.to_dict()


@pytest.mark.parametrize(
    ("kind", "cls"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame), ("arrow", pa.Table)]
)
@pytest.mark.parametrize("timezone", [None, "Asia/Tokyo"])
def test_ticks_come_back_from_each_kind_of_frame(kind, cls, timezone):
    frame = to_frame(read_ticks(SAMPLE), kind, timezone=timezone)
    assert isinstance(frame, cls)
    assert pa.table(frame).schema.field("time").type == pa.timestamp("ns", timezone)
    assert collect(from_frame(frame)) == collect(read_ticks(SAMPLE))


def test_single_events_from_a_stock_operator_give_the_same_table_as_columns():
    source = read_ticks(SAMPLE).pipe(bars())
    assert to_frame(source.pipe(ops.filter(bool)), "arrow") == to_frame(source, "arrow")


def test_a_missing_value_is_null_and_fields_may_differ():
    events = [TickBatch.of("A", [1], [None]), Row(symbol="B", price=2, rsi=None), {"rsi": 0.5}]
    table = to_frame(from_iterable(events), "arrow")
    assert table["price"].to_pylist() == [None, 2, None]
    assert table["rsi"].to_pylist() == [None, None, 0.5]


def test_it_waits_for_a_source_on_another_thread_and_names_bare_values():
    assert to_frame(rx.interval(0.001).pipe(ops.take(3)))["value"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_no_results_are_an_empty_frame(kind):
    assert len(to_frame(rx.empty(), kind)) == 0


def test_errors_are_raised():
    with pytest.raises(KeyError):
        to_frame(rx.throw(KeyError()))
    with pytest.raises(OutputError, match="'value' does not fit"):
        to_frame(rx.of(1, "x"))
    with pytest.raises(ParameterError, match="kind"):
        to_frame(rx.empty(), "numpy")


def test_a_missing_frame_library_is_named_as_pip_knows_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(RxTradingError, match=r"run pip install polars$"):
        to_frame(rx.empty(), "polars")


TICKS = [Tick("A", at * 10**9, at + 1.0) for at in range(3)]
SECONDS = [pd.Timestamp(at, unit="s") for at in range(3)]


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_a_match_is_a_flat_row(kind):
    found = from_iterable(TICKS).pipe(match(step("up").times(2).then(step("top"))))
    times = {"time": SECONDS[2], "start": SECONDS[0], "end": SECONDS[2]}
    assert pa.table(to_frame(found, kind)).to_pylist() == [
        {"symbol": "A", **times, "steps": "up*2 top", "price": 3, "volume": None}
    ]


@pytest.mark.parametrize("kind", ["polars", "arrow"])
@pytest.mark.parametrize("gather", [windows(by_count(3)), reservoir(3)])
def test_the_events_in_a_row_are_a_list_of_records(kind, gather):
    rows = from_iterable(TICKS).pipe(gather)
    assert pa.table(to_frame(rows, kind))["events"].to_pylist() == [
        [{"symbol": "A", "time": SECONDS[at], "price": at + 1, "volume": None} for at in range(3)]
    ]
    assert [event["price"] for event in to_frame(rows).events[0]] == [1, 2, 3]


def test_a_key_that_is_not_text_is_named():
    with pytest.raises(OutputError, match="must be text, unlike the key 38"):
        to_frame(rx.of({"symbol": "A", 38: 1.5}))
