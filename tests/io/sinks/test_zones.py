"""Times leave in the stream's zone, as they came if they had none, and else in UTC."""

import json
from datetime import timedelta, timezone

import pandas as pd
import pyarrow as pa
import pytest

from rxtrading import (
    Tick,
    bars,
    from_frame,
    live,
    parse_time,
    read_bars,
    read_ticks,
    to_frame,
    write_rows,
)
from tests.support import collect

NEW_YORK = "America/New_York"
OPEN = parse_time("2026-03-02T14:30Z")
TICKS = [Tick("A", OPEN + hour * 3600 * 10**9, hour + 1.0, 1.0) for hour in range(-1, 8)]


@pytest.mark.parametrize(
    ("stamp", "zone", "written"),
    [
        ("2026-03-02 09:30:00", None, "2026-03-02T09:30:00.000"),
        ("2026-03-02 09:30:00", NEW_YORK, "2026-03-02T09:30:00.000-05:00"),
        ("1772461800", None, "2026-03-02T14:30:00.000+00:00"),
        ("1772461800", NEW_YORK, "2026-03-02T09:30:00.000-05:00"),
    ],
)
def test_files_and_frames_have_the_times_of_their_source(stamp, zone, written, tmp_path):
    (tmp_path / "in.csv").write_text(f"symbol,time,price\nA,{stamp},1.5\n")
    sinks = write_rows(tmp_path / "o.jsonl"), write_rows(tmp_path / "o.parquet")
    frame = to_frame(read_ticks(tmp_path / "in.csv", timezone=zone).pipe(*sinks))
    row = json.loads((tmp_path / "o.jsonl").read_text())
    assert (row["time"], row["volume"]) == (written, None)
    parquet, in_frame = pd.read_parquet(tmp_path / "o.parquet"), written.removesuffix("+00:00")
    for each, shown in (parquet, written), (frame, in_frame):
        assert each.time[0].isoformat(timespec="milliseconds") == shown
        assert each.volume.isna().all()


def test_dates_alone_get_no_offset(tmp_path):
    rows = "".join(f"2026-03-0{day},1,2,1,2,5\n" for day in (2, 3, 4))
    (tmp_path / "A.csv").write_text(f"date,open,high,low,close,volume\n{rows}")
    assert to_frame(read_bars(tmp_path / "A.csv")).start[0].isoformat() == "2026-03-02T00:00:00"


@pytest.mark.parametrize("name", ["feed.csv", "feed.jsonl", "feed.parquet"])
def test_a_recording_reads_back_right_under_an_exchanges_hours(name, tmp_path, caplog):
    collect(live(TICKS.copy).pipe(write_rows(tmp_path / name)))
    (day,) = collect(read_ticks(tmp_path / name).pipe(bars("1d", hours="XNYS")))
    assert (day.start, day.open, day.close) == (OPEN, 1, 7)
    assert "timezone" not in caplog.text


@pytest.mark.parametrize("zone", [None, NEW_YORK])
@pytest.mark.parametrize(
    ("name", "begun"),
    [
        ("feed.csv", "symbol,time,price,volume\nA,2026-03-02T13:30:00.000,0.5,1.0\n"),
        (
            "feed.jsonl",
            '{"symbol": "A", "time": "2026-03-02T13:30:00.000", "price": 0.5, "volume": 1.0}\n',
        ),
    ],
)
def test_a_recording_that_began_with_no_zone_can_be_added_to(name, begun, zone, tmp_path):
    (path := tmp_path / name).write_text(begun)
    feed = live(TICKS[1:].copy, history=read_ticks(path))
    collect(feed.pipe(write_rows(path, timezone=zone, append=True)))
    assert collect(read_ticks(path)) == [TICKS[0]._replace(price=0.5), *TICKS[1:]]


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
@pytest.mark.parametrize("minutes", [-180, 330])
def test_a_fixed_offset_leaves_the_instants_as_they_are(kind, minutes):
    times = pd.to_datetime([OPEN], utc=True).tz_convert(timezone(timedelta(minutes=minutes)))
    frame = to_frame(from_frame(pd.DataFrame({"symbol": "A", "time": times, "price": 1.0})), kind)
    assert pa.table(frame)["time"].cast(pa.int64()).to_pylist() == [OPEN]
