"""Windows that were saved on another clock go on as they were saved, or the message says how."""

import json
from pathlib import Path

import pytest

import rxtrading as rt
from tests.released.stored_clocks import queries, ticks
from tests.support import collect

SAVED = json.loads(Path(__file__).with_name("clocks-daeaf1d.json").read_text())


@pytest.fixture
def resumed(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("checkpoint.jsonl").write_text(SAVED[name], newline="\n")
    return lambda days, **zone: collect(ticks(days).pipe(queries(**zone)[name], rt.checkpoint(".")))


@pytest.mark.parametrize("name", ["days", "windows of days"])
def test_days_of_utc_after_a_reader_with_a_zone_go_on_by_the_option_that_is_named(resumed):
    with pytest.raises(rt.StateError, match='timezone="UTC"'):
        resumed(4)
    starts = [rt.format_time(day.start) for day in resumed(4, timezone="UTC")]
    assert starts == ["2025-01-07T00:00:00.000", "2025-01-08T00:00:00.000"]


@pytest.mark.parametrize("name", ["weeks", "windows of weeks"])
def test_weeks_from_monday_of_an_exchange_that_trades_on_sunday_go_on(resumed):
    weeks = resumed(9) + resumed(16)
    assert [(rt.format_time(week.start)[:10], week.volume) for week in weeks] == [
        ("2025-01-06", 5),
        ("2025-01-13", 5),
    ]
