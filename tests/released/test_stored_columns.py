"""A stored run goes on as it read its columns, or is told the option that lets it."""

import json

import pandas as pd
import pytest

from tests.io.resuming import run
from tests.released.stored_columns import FIXTURE, source

STORED = json.loads(FIXTURE.read_text())


@pytest.mark.parametrize(
    ("name", "options", "symbol", "time", "price"),
    [
        ("codes", {"ignore": "WKN"}, "codes", "2026-03-02 09:00:09", 130),
        ("clock", {"ignore": "Heure"}, "clock", "2026-03-02", 3),
        ("split", {"adjusted": False}, "split", "2026-03-05", 50),
        ("layout", {}, "layout", "2026-03-03", 2),
        ("frame", {}, "frame", "2026-03-05", 4),
    ],
)
def test_a_stored_run_goes_on(name, options, symbol, time, price, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for option, value in options.items():
        events, _, (error,) = run(source(name, grown=True), STORED[name])
        assert not events and f"{option}={value!r}" in str(error)
    (event,), states, errors = run(source(name, grown=True, **options), STORED[name])
    assert (event.symbol, event.time, errors) == (symbol, pd.Timestamp(time).value, [])
    assert getattr(event, "close", event[2]) == price
    assert run(source(name, grown=True, **options), states[-1][1])[::2] == ([], [])
