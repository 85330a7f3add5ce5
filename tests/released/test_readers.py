"""A reader goes on as the release was reading, or its refusal names the option that lets it."""

from pathlib import Path

import pandas as pd
import pytest

import rxtrading as rt
from tests.io.resuming import run
from tests.released import stored


def ticks(day, minutes=(0, 1, 2)):
    times = [f"2026-03-{day:02} {9 + it // 60:02}:{it % 60:02}" for it in minutes]
    return pd.DataFrame({"symbol": "A", "time": times, "price": float(day)})


def write_bars(name, stamps):
    rows = "".join(f"{stamp},2,4,1,3\n" for stamp in stamps)
    Path(name).write_text(f"time,open,high,low,close\n{rows}")
    return name


def sources(grown):
    """Return readers of input whose order or stamps were read otherwise.

    Each has three more rows once it has `grown`.
    """
    Path("days").mkdir(exist_ok=True)
    for day in (9, 10, 11)[: 2 + grown]:
        ticks(day).to_csv(f"days/day{day}.csv", index=False, lineterminator="\n")
    falling = ticks(2, range(600, -1, -100)[: 4 + 3 * grown])
    falling.to_csv("falling.csv", index=False, lineterminator="\n")
    fridays = pd.date_range("2026-01-02", periods=4 + 3 * grown, freq="7D").astype(str)
    return {
        "folder": rt.read_ticks("days"),
        "newest first": rt.read_ticks("falling.csv"),
        "frame": rt.from_frame(falling),
        "fridays": rt.read_bars(write_bars("fridays.csv", fridays)),
    }


TIMES = {
    "folder": ["03-11 09:00", "03-11 09:01", "03-11 09:02"],
    "newest first": ["03-02 12:20", "03-02 10:40", "03-02 09:00"],
    "frame": ["03-02 12:20", "03-02 10:40", "03-02 09:00"],
    "fridays": ["02-06", "02-13", "02-20"],
}


@pytest.mark.parametrize("name", TIMES)
def test_a_reader_goes_on_as_it_was_saved(name):
    saved = stored("daeaf1d", "readers")[name]
    source = sources(grown=True)[name]
    events, states, errors = run(source, saved)
    assert errors == []
    assert [it.time for it in events] == [pd.Timestamp(f"2026-{it}").value for it in TIMES[name]]
    assert run(source, states[-1][1])[::2] == ([], [])


LAYOUT = 'columns = ["time", "price"]\nprice_divisor = 100\n'
TABLES = {
    "codes": [
        "time,WKN,price",
        *(f"2026-03-02 09:00:{at:02},{7203 + at % 2},{(25, 130)[at % 2]}" for at in range(10)),
    ],
    "clock": ["date,Heure,price", *(f"2026-03-02,09:0{at},{at + 1}" for at in range(3))],
    "split": [
        "date,open,high,low,close,adj close",
        *(f"2026-03-0{day},{it},{it},{it},{it},50" for day, it in [(2, 100), (3, 100), (4, 50)]),
    ],
    "layout": ["2026-03-02,100", "2026-03-03,200"],
    "frame": [
        "date,open,high,low,close,volume",
        *(f"2026-03-0{day},0,4,1,{day},-1" for day in (2, 3, 4)),
    ],
}


def table_reader(name, *, grown, **options):
    """Return a reader of the table, whose last row comes only once it has `grown`."""
    path = Path(f"{name}.csv")
    path.write_text("".join(f"{line}\n" for line in TABLES[name][: None if grown else -1]))
    if name == "layout":
        Path("own.toml").write_text(LAYOUT)
        options["layout"] = "own.toml"
    read = rt.read_bars if name in ("split", "frame") else rt.read_ticks
    return read(pd.read_csv(path) if name == "frame" else path, **options)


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
def test_a_reader_goes_on_with_the_columns_that_it_had(name, options, symbol, time, price):
    saved = stored("daeaf1d", "columns")[name]
    for option, value in options.items():
        events, _, (error,) = run(table_reader(name, grown=True), saved)
        assert not events and f"{option}={value!r}" in str(error)
    (event,), states, errors = run(table_reader(name, grown=True, **options), saved)
    assert (event.symbol, event.time, errors) == (symbol, pd.Timestamp(time).value, [])
    assert getattr(event, "close", event[2]) == price
    assert run(table_reader(name, grown=True, **options), states[-1][1])[::2] == ([], [])
