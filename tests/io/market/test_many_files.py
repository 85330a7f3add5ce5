"""Patterns, folders and archives; a symbol from the file's name; merging."""

import gzip
import random
import resource
import shutil
from pathlib import Path

import pytest

from rxtrading import InputError, OutputError, Tick, read_bars, read_ticks, write_rows
from rxtrading.core.columns import Watermark
from rxtrading.io.market.order import external_sort
from tests.io.resuming import last_state, refusal, run
from tests.support import collect

SECOND, EPOCH = 10**9, 1_700_000_000


@pytest.fixture(autouse=True)
def small_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in {"RUN_ROWS": 20, "_PAGE_ROWS": 4, "STEP_ROWS": 12}.items():
        monkeypatch.setattr(external_sort, name, rows)


def write(name, seconds, mode="w"):
    """Adds ticks whose prices all differ to a symbol's file, and returns them."""
    symbol = Path(name).name.split(".csv")[0]
    ticks = [Tick(symbol, (EPOCH + at) * SECOND, random.random()) for at in seconds]
    Path(name).parent.mkdir(exist_ok=True)
    with (gzip.open if name.endswith(".gz") else open)(name, f"{mode}t") as file:
        file.write("time,price\n" * (mode == "w"))
        file.writelines(f"{tick.time},{tick.price}\n" for tick in ticks)
    return ticks


def in_time_order(ticks):
    return sorted(ticks, key=lambda tick: tick.time)


def merged(*paths):
    return read_ticks(*paths, merge=True, symbol_from_file=True)


def test_a_folder_a_pattern_and_an_archive_stand_for_their_files_by_name(caplog):
    ticks = write("in/A.csv", [2]) + write("in/BRK.B.csv.gz", [1]) + write("in/C.csv", [0])
    for name in ".hidden.csv", "notes.txt", "D.csv":
        Path("in", name).write_text("" if name == "D.csv" else "x")
    shutil.make_archive("all", "zip", ".", "in")
    for path in "in", "in/*.csv*", "**/*.csv*", "all.zip":
        assert collect(read_ticks(path, symbol_from_file=True)) == ticks
    assert "not named as a table: in/notes.txt" in caplog.text
    assert "empty: all.zip/in/D.csv" in caplog.text
    assert collect(read_ticks("all.zip/in/C.csv")) == ticks[2:]
    archive = Path("all.zip").rename("all.csv").read_bytes()
    with pytest.raises((OutputError, ValueError), match=r"all\.csv"):
        collect(merged("all.csv").pipe(write_rows("all.csv")))
    assert Path("all.csv").read_bytes() == archive


@pytest.mark.parametrize(("path", "message"), [("*.tsv", "no file matches"), (".", "holds no")])
def test_no_files_are_an_error(path, message):
    with pytest.raises(InputError, match=message):
        read_ticks(path)


def test_several_files_with_no_symbol_column_need_an_option():
    write("BTCUSDT-2024-01.csv", [0]), write("ETHUSDT-2024-01.csv", [1])
    with pytest.raises(InputError, match=r"symbol_from_file=True .*symbol_name="):
        collect(read_ticks("*.csv"))
    for pattern in "^[A-Z]+", r"(\w+)-20":
        found = collect(read_ticks("*.csv", symbol_pattern=pattern))
        assert [tick.symbol for tick in found] == ["BTCUSDT", "ETHUSDT"]
    with pytest.raises(InputError, match="finds no symbol in the name 'ETHUSDT-2024-01'"):
        collect(read_ticks("*.csv", symbol_pattern="BTC"))


@pytest.mark.parametrize("seed", range(4))
def test_a_merge_is_a_stable_sort_with_true_watermarks_and_resumes_anywhere(seed):
    rng, ticks = random.Random(seed), []
    for name in "A.csv", "B.csv.gz", "C.csv", "D.csv", "E.csv":
        seconds = rng.choices(range(40), k=rng.randrange(30))
        ticks += write(name, sorted(seconds) + seconds[:1])
    ticks = in_time_order(ticks)
    found, states, _ = run(merged("."))
    assert found == ticks
    for done, state in dict(states).items():
        assert run(merged("."), state)[::2] == (ticks[done:], [])

    marks = [0]
    for burst in collect(merged(".").bursts):
        marks += [burst.time] if type(burst) is Watermark else []
        assert all(tick.time >= marks[-1] for tick in burst)
    assert marks == sorted(marks) and marks[-1] == ticks[-1].time and len(marks) > 3


def test_a_merge_goes_on_in_files_that_have_grown_moved_or_been_added():
    ticks = in_time_order(write("A.csv", range(0, 60, 2)) + write("B.csv.gz", range(1, 60, 2)))
    states = dict(run(merged("."))[1])
    more = write("A.csv", [70], "a") + write("B.csv.gz", [65], "a") + write("C.csv", range(30))
    Path("in").mkdir()
    for name in "A.csv", "B.csv.gz", "C.csv":
        Path(name).rename(Path("in", name))
    for done, state in states.items():
        rest, later, errors = run(merged("in"), state)
        assert (rest, errors) == (in_time_order(ticks[done:] + more), [])
        again, halfway = next(each for each in later if each[0])
        assert run(merged("in"), halfway)[0] == rest[again:]


def test_a_merge_refuses_a_file_that_has_changed_or_is_left_out_unfinished():
    write("A.csv", range(30)), write("B.csv", range(30))
    halfway = next(state for done, state in run(merged("."))[1] if done)
    assert "B.csv was read only in part" in refusal(merged("A.csv"), halfway)
    state = last_state(merged("."))
    write("B.csv", range(31))
    assert "B.csv has changed" in refusal(merged("."), state)


def test_bars_that_run_newest_first_resume_anywhere_and_a_repeat_names_its_line():
    rows = [f"{EPOCH + 60 * row},2,4,1,3,{row}\n" for row in reversed(range(50))]
    for name, some in ("1.csv", rows[25:]), ("2.csv", rows[:25]):
        Path(name).write_text("time,open,high,low,close,volume\n" + "".join(some))
    bars, states, _ = run(read_bars(".", symbol_name="A"))
    assert [bar.volume for bar in bars] == list(range(50))
    for done, state in states:
        assert run(read_bars(".", symbol_name="A"), state)[::2] == (bars[done:], [])

    shutil.copy("1.csv", "3.csv")
    with pytest.raises(InputError, match=r"3\.csv, line 26: .* is there twice"):
        collect(read_bars(".", symbol_name="A", merge=True))
    assert collect(read_bars(".", symbol_name="A", merge=True, skip_bad_rows=True)) == bars


@pytest.mark.parametrize("count", [300, pytest.param(2000, marks=pytest.mark.slow)])
def test_more_files_are_merged_than_can_be_open_at_once(count):
    ticks = [tick for name in range(count) for tick in write(f"{name:04}.csv", [0, name])]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        found = collect(merged("."))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert found == in_time_order(ticks)
