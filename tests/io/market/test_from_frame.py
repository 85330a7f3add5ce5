from datetime import date, time
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rxtrading import InputError, ParameterError, Tick, from_frame
from tests.support import collect

TIMES = pd.to_datetime(["2021-03-24 09:30:00.250", "2021-03-24 15:45:10.000"])
FRAME = pd.DataFrame({"symbol": ["NA", "B"], "time": TIMES, "price": [1.1, 2], "volume": [5, 6]})
TICKS = [Tick("NA", 1616578200250000000, 1.1, 5), Tick("B", 1616600710000000000, 2, 6)]
TABLE = pa.Table.from_pandas(FRAME)

SAME = {
    "pandas": FRAME,
    "polars": pl.from_pandas(FRAME),
    "polars categories": pl.from_pandas(FRAME).cast({"symbol": pl.Categorical}),
    "arrow": TABLE,
    "arrow in chunks": pa.concat_tables([TABLE[:1], TABLE[1:]]),
    "record batch": TABLE.to_batches()[0],
    "arrow-backed": pd.concat([FRAME[:1], FRAME[1:]]).convert_dtypes(dtype_backend="pyarrow"),
    "categories": FRAME.astype({"symbol": "category", "volume": "Int64"}),
    "unnamed index": FRAME.set_index("time").rename_axis(None),
    "two-level index": FRAME.set_index(["symbol", "time"]),
    "a column that Arrow cannot hold": FRAME.assign(note=[1, "x"]),
    "zoned": FRAME.assign(time=TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    "text": FRAME.astype(str),
    "nanoseconds": FRAME.assign(time=[tick.time for tick in TICKS]),
    "float seconds": FRAME.assign(time=[1616578200.25, 1616600710.0]),
    "decimals": FRAME.assign(price=[Decimal("1.1"), Decimal(2)]),
    "date and time": FRAME.assign(
        date=date(2021, 3, 24), time=[time(9, 30, 0, 250000), time(15, 45, 10)]
    ),
    "date and duration": FRAME.assign(date=TIMES.normalize(), time=TIMES - TIMES.normalize()),
}


@pytest.mark.parametrize("form", SAME)
def test_any_kind_of_frame_gives_the_same_ticks_each_time(form):
    source = from_frame(SAME[form])
    assert collect(source) == collect(source) == TICKS


def test_times_with_no_zone_are_read_in_the_given_one():
    ticks = collect(from_frame(FRAME, timezone="America/New_York"))
    assert [tick.time for tick in ticks] == [t.value for t in TIMES.tz_localize("America/New_York")]


def test_a_missing_column_is_refused_when_the_pipeline_is_built():
    renamed = FRAME.rename(columns={"price": "bid"})
    with pytest.raises(InputError, match="the frame: no column 'price'"):
        from_frame(renamed)
    assert collect(from_frame(renamed, price_column="bid")) == TICKS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": [TIMES[0], pd.NaT]}, "row 1: the row has no time"),
        ({"symbol": ["A", None]}, "row 1: the row has no symbol"),
        ({"time": [0, 300]}, "row 0: .*epoch_unit="),
        ({"price": [1, "x"]}, "'price' is not of one type"),
        ({"price": [[1], [2]]}, "the price column holds values of type list"),
        ({"price": [True, False]}, "the price 'true' is not a number"),
    ],
)
def test_an_unreadable_row_is_named_by_its_position(change, message):
    with pytest.raises(InputError, match=message):
        collect(from_frame(FRAME.assign(**change)))


def test_an_empty_frame_is_no_ticks():
    assert collect(from_frame(FRAME[:0])) == []


@pytest.mark.parametrize("frame", ["ticks.csv", FRAME["price"], pl.from_pandas(FRAME).lazy()])
def test_what_is_not_a_frame_is_refused(frame):
    with pytest.raises(ParameterError, match="expected a pandas or polars"):
        from_frame(frame)


@pytest.mark.parametrize(
    "frame",
    [
        lambda: pd.DataFrame({"symbol": "A", "time": [10**30], "price": 1.0}),
        lambda: pa.table({"symbol": [b"\xff"], "time": ["2026-03-02"], "price": [1.0]}),
        lambda: pl.DataFrame({"symbol": ["A"], "id": pl.Series([1], dtype=pl.Int128)}),
    ],
)
def test_what_arrow_cannot_hold_is_an_input_error(frame):
    with pytest.raises(InputError, match="the frame"):
        collect(from_frame(frame()))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"time": pd.to_timedelta(["1h", "1h"])}, "time of day but no date"),
        ({"time": pd.Series([1.7e9, 1.7e9 + 30], dtype="float32")}, "32-bit float"),
        ({"date": TIMES.tz_localize("Asia/Tokyo"), "time": time(9)}, "is in Asia/Tokyo"),
    ],
)
def test_times_that_would_come_out_wrong_are_refused(columns, cause):
    with pytest.raises(InputError, match=cause):
        collect(from_frame(FRAME.assign(**columns)))
