"""Ticks and quotes that run newest first, go back for good, or are only late."""

import os
import random
import threading
from pathlib import Path

import pandas as pd
import pytest

from rxtrading import Health, InputError, bars, from_frame, monitor, read_quotes, read_ticks
from rxtrading.io.tables import frame_table, input_file
from tests.io.resuming import run
from tests.support import collect

EPOCH = 1_700_000_100


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame_of(minutes, symbols=None):
    """Synthetic ticks, whose prices count the rows."""
    times, prices = [EPOCH + 60 * it for it in minutes], range(1, len(minutes) + 1)
    return pd.DataFrame({"symbol": symbols or "A", "time": times, "price": prices})


def write(minutes, name="ticks.csv"):
    frame_of(minutes).to_csv(name, index=False)
    return name


def prices(ticks):
    return [tick.price for tick in collect(ticks)]


def test_ticks_that_run_newest_first_are_read_oldest_first_with_ties_turned_too():
    minutes = [20, 10, 10, 5, 0]
    os.mkfifo("pipe")
    text = Path(write(minutes)).read_text()
    writer = threading.Thread(target=Path("pipe").write_text, args=[text])
    writer.start()
    for ticks in read_ticks("pipe"), read_ticks("ticks.csv"), from_frame(frame_of(minutes)):
        assert prices(ticks) == [5, 4, 3, 2, 1]
    writer.join()


def test_quotes_that_run_newest_first_keep_the_side_that_came_before():
    book = frame_of([2, 1, 0]).drop(columns="price").assign(bid=[3, 2, 1], ask=[None, None, 9])
    assert [(it.bid, it.ask) for it in collect(read_quotes(book))] == [(1, 9), (2, 9), (3, 9)]


def test_a_folders_files_go_in_natural_order():
    for day in 9, 10:
        write(range(day * 1440, day * 1440 + 20, 5), f"day{day}.csv")
    for path in ".", "day*.csv":
        assert len(collect(read_ticks(path).pipe(bars("5min")))) == 8


@pytest.mark.parametrize(
    "minutes",
    [
        [200, 201, 202, 0, 203],
        [200, 201, 202, 0],
        [200, 201, 0, 1, 202],
        [200, 201, 141, 142, 143, 144],
        [0, 1, 500_000, 2, 3, 4, 600_000, 5, 6, 7],
        [500_000, 0, 1, 2, 3],
    ],
)
def test_lone_ticks_out_of_place_and_short_steps_back_are_passed_on(minutes):
    assert prices(read_ticks(write(minutes))) == list(range(1, len(minutes) + 1))


def test_each_symbol_has_its_own_order():
    frame = frame_of([0, 200, 400, 600] * 2, list("AAAABBBB"))
    assert len(collect(from_frame(frame))) == 8


@pytest.mark.parametrize(
    ("minutes", "where"), [([200, 201, 202, 0, 1, 2, 203], ", line 7"), ([200, 201, 0, 1], "")]
)
def test_ticks_that_go_back_and_stay_there_are_refused_and_a_merge_reads_them(minutes, where):
    with pytest.raises(InputError, match=rf"ticks\.csv{where}: the ticks of 'A' .*merge=True"):
        collect(read_ticks(write(minutes), skip_bad_rows=True))
    with pytest.raises(InputError, match=r"the quotes of 'A' .*merge=True"):
        collect(read_quotes("ticks.csv", bid_column="price", ask_column="price"))
    times = [tick.time for tick in collect(read_ticks("ticks.csv", merge=True))]
    assert times == [(EPOCH + 60 * it) * 10**9 for it in sorted(minutes)]


def test_files_in_the_wrong_order_are_refused_across_a_checkpoint_too():
    late, early = write([200, 201, 202], "a.csv"), write([0, 1, 2], "b.csv")
    state = run(read_ticks(late))[1][-1][1]
    for saved in None, state:
        (error,) = run(read_ticks(late, early), saved)[2]
        assert "b.csv, line 4" in str(error)


def test_under_the_challenges_rules_late_ticks_are_only_dropped():
    for minutes in [200, 201, 0, 1, 2], [200, 200, 100, 50, 0]:
        ticks = read_ticks(write(minutes), challenge=True)
        collect(ticks.pipe(bars(challenge=True), monitor(health := Health())))
        assert health.drops == {"late": 3}


def first_that_stays_behind(minutes, symbols):
    seen = {}
    for row, (minute, symbol) in enumerate(zip(minutes, symbols, strict=True)):
        last, reached, behind = seen.get(symbol, (-1e9, -1e9, 0))
        reached = max(reached, min(last, minute))
        seen[symbol] = minute, reached, behind + 1 if minute < reached - 60 else 0
        if seen[symbol][2] == 3:
            return row
    return len(minutes)


@pytest.mark.parametrize("seed", range(12))
def test_how_the_rows_are_cut_into_batches_never_changes_the_verdict(seed, monkeypatch):
    rng = random.Random(seed)
    minutes = [
        9 * row + rng.choice([0, 0, 0, 0, -300, -90, 200] * (row > 5) or [0]) for row in range(90)
    ]
    symbols = ["A", "A", *rng.choices("ABC", k=88)]
    expected = first_that_stays_behind(minutes, symbols)
    for rows in 2, 5, 100:
        monkeypatch.setattr(frame_table, "BATCH_ROWS", rows)
        assert len(run(from_frame(frame_of(minutes, symbols)))[0]) == expected


def test_a_file_that_runs_newest_first_resumes_anywhere(monkeypatch):
    monkeypatch.setattr(input_file, "PIECE_BYTES", 200)
    source = read_ticks(write(range(400, 0, -10)), write(range(800, 400, -10), "more.csv"))
    ticks, states, _ = run(source)
    assert [tick.price for tick in ticks] == list(range(40, 0, -1)) * 2
    for done, state in states:
        assert run(source, state)[::2] == (ticks[done:], [])
