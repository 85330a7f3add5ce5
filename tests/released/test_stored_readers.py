"""A reader goes on from a stored state as it was reading, whatever it would do from the start."""

import json

import pandas as pd
import pytest

from tests.io.resuming import run
from tests.released import stored_readers

STORED = json.loads(stored_readers.FIXTURE.read_text())
TIMES = {
    "folder": ["03-11 09:00", "03-11 09:01", "03-11 09:02"],
    "newest first": ["03-02 12:20", "03-02 10:40", "03-02 09:00"],
    "frame": ["03-02 12:20", "03-02 10:40", "03-02 09:00"],
    "fridays": ["02-06", "02-13", "02-20"],
}


@pytest.mark.parametrize("name", TIMES)
def test_a_reader_goes_on_as_it_was_saved(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = stored_readers.sources(grown=True)[name]
    events, states, errors = run(source, STORED[name])
    assert errors == []
    assert [it.time for it in events] == [pd.Timestamp(f"2026-{it}").value for it in TIMES[name]]
    assert run(source, states[-1][1])[::2] == ([], [])
