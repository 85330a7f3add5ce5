"""A stream goes by its source's zone: a reader's, a layout's, a frame's, or the written offsets."""

import pandas as pd
import pytest

from rxtrading import (
    InputError,
    ParameterError,
    bars,
    from_frame,
    read_bars,
    read_ticks,
    with_indicators,
)
from rxtrading.core.streams.stream import schema_of
from rxtrading.indicators import vwap
from rxtrading.io.market import inference
from rxtrading.io.tables import delimited, input_file
from tests.support import collect


def hourly(zone, first="2024-01-08 10:00", hours=3):
    """Synthetic bars that close at 10, 20, 30 and so on."""
    times = pd.date_range(first, periods=hours, freq="h", tz=zone, name="time")
    prices = dict.fromkeys(["open", "high", "low", "close"], range(10, 10 * hours + 1, 10))
    return pd.DataFrame({**prices, "volume": 1}, times)


def ticks_of(frame):
    return frame[["volume"]].assign(symbol="A", price=1)


def hours_by_day(ticks):
    return [bar.volume for bar in collect(ticks.pipe(bars("1d")))]


@pytest.mark.parametrize("zone", ["Australia/Sydney", "+11:00"])
def test_a_frames_zone_or_a_readers_gives_the_days(zone, tmp_path):
    frame = hourly(zone)
    frame.to_csv(tmp_path / "offsets.csv")
    frame.to_parquet(tmp_path / "zoned.parquet")
    frame.tz_localize(None).to_csv(tmp_path / "local.csv")
    for source in (
        read_bars(frame),
        read_bars(tmp_path / "offsets.csv"),
        read_bars(tmp_path / "zoned.parquet"),
        read_bars(tmp_path / "local.csv", timezone=zone),
        read_bars(frame.tz_convert("UTC"), timezone=zone),
    ):
        assert [row.x for row in collect(source.pipe(with_indicators(x=vwap())))] == [10, 15, 20]
        assert hours_by_day(source) == [3]
    assert hours_by_day(from_frame(ticks_of(frame))) == [3]


def test_a_layouts_zone_gives_the_days_unless_the_reader_has_one(tmp_path):
    (path := tmp_path / "A.csv").write_text(
        "20240108 185900;1;1;1;1;1\n20240108 190000;1;1;1;1;1\n"
    )
    assert hours_by_day(read_bars(path, layout="histdata-m1")) == [2]
    assert hours_by_day(read_bars(path, layout="histdata-m1", timezone="UTC")) == [1, 1]


@pytest.mark.parametrize(
    ("zone", "first"),
    [
        ("America/New_York", "2024-11-02"),
        ("Europe/London", "2024-03-30"),
        ("Australia/Adelaide", "2024-04-06"),
        ("America/Bogota", "2024-03-09"),
        ("Asia/Kathmandu", "2024-03-09"),
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_times_with_offsets_have_the_days_that_are_written(
    zone, first, compiled, tmp_path, monkeypatch
):
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0 if compiled else 1 << 40)
    monkeypatch.setattr(input_file, "PIECE_BYTES", 1000)
    frame = ticks_of(hourly(zone, first, 120))
    frame.to_csv(tmp_path / "A.csv")
    written = frame.groupby(frame.index.date).size().tolist()
    assert hours_by_day(read_ticks(tmp_path / "A.csv")) == written


def test_offsets_that_leave_the_zone_of_the_first_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "PIECE_BYTES", 300)
    monkeypatch.setattr(inference, "_MAX_ROWS", 5)
    ticks_of(hourly("America/Bogota", "2024-03-09", 48)).to_csv(path := tmp_path / "A.csv")
    with pytest.raises(InputError, match=r"line 28: .* offset -05:00.*timezone="):
        collect(read_ticks(path, skip_bad_rows=True))
    assert hours_by_day(read_ticks(path, timezone="America/Bogota")) == [24, 24]


def test_files_on_two_clocks_are_asked_for_a_zone_only_where_a_day_is_needed(tmp_path):
    hourly("Asia/Tokyo").to_csv(tmp_path / "A.csv")
    hourly("America/New_York").to_csv(tmp_path / "B.csv")
    both = read_bars(tmp_path, symbol_from_file=True)
    assert len(collect(both)) == 6
    with pytest.raises(ParameterError, match="timezone="):
        hours_by_day(both)
    assert len(collect(both.pipe(bars("1d", timezone="UTC")))) == 2


@pytest.mark.parametrize(("suffix", "read_in"), [("+00:00", None), ("Z", None), ("", "")])
def test_times_in_utc_are_instants_and_those_with_no_zone_are_not(suffix, read_in, tmp_path):
    (path := tmp_path / "A.csv").write_text(f"time,price\n2024-01-08T10:00:00{suffix},1\n")
    schema = schema_of(read_ticks(path))
    assert (schema.timezone, schema.read_in) == (None, read_in)
