"""Resuming: what the readers of files and frames save, and what they refuse."""

import gzip
import shutil
from queue import Queue

import pandas as pd
import pytest
from reactivex.scheduler import NewThreadScheduler

from rxtrading import (
    InputError,
    StateError,
    Tick,
    checkpoint,
    from_frame,
    from_iterable,
    read_ticks,
)
from rxtrading.core.streams.saving import resume_from
from rxtrading.core.streams.scope import Scope
from rxtrading.io.tables import file_table, frame_table, input_file
from rxtrading.io.tables.delimited import CsvParser
from tests.io.resuming import last_state, refusal, run
from tests.support import collect


def day(number):
    rows = (f"S{row % 3};2021-03-{number}T10:{row:02};{row},5\n" for row in range(1, 40))
    return "Title\nsymbol;time;price\n" + "".join(rows)


@pytest.fixture(autouse=True)
def week(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(input_file, "PIECE_BYTES", 50)
    monkeypatch.setattr(file_table, "BATCH_ROWS", 10)
    monkeypatch.setattr(frame_table, "BATCH_ROWS", 10)
    (tmp_path / "mon.csv").write_text(day(22))
    (tmp_path / "tue.gz").write_bytes(gzip.compress(day(23).encode()))
    (tmp_path / "wed.csv").write_text(day(24))
    pd.read_csv("wed.csv", sep=";", decimal=",", skiprows=1).to_parquet("wed.parquet")


def test_a_run_resumes_exactly_from_wherever_it_was_saved():
    source = read_ticks("mon.csv", "tue.gz", "wed.parquet", "mon.csv", challenge=True)
    ticks, states, _ = run(source)
    assert len(ticks) == 4 * 39 and len(states) > 20
    for done, state in states:
        rest, later, errors = run(source, state)
        assert (errors, rest) == ([], ticks[done:])
        assert later[-1][1] == states[-1][1]


def test_rows_that_were_passed_on_are_not_parsed_again(monkeypatch):
    state = next(state for done, state in run(read_ticks("mon.csv"))[1] if done > 30)
    parsed, parse = [], CsvParser.parse
    monkeypatch.setattr(
        CsvParser, "parse", lambda *args: parsed.append(args[1].text) or parse(*args)
    )
    run(read_ticks("mon.csv"), state)
    assert b"10:39" in b"".join(parsed) and b"10:20" not in b"".join(parsed)


@pytest.mark.parametrize("paths", [["mon.csv", "tue.gz"], ["tue.gz"], ["moved.csv", "tue.gz"]])
def test_after_monday_only_tuesday_is_read(paths):
    shutil.copy("mon.csv", "moved.csv")
    ticks, states, _ = run(read_ticks(paths), last_state(read_ticks("mon.csv")))
    assert ticks == collect(read_ticks("tue.gz"))
    week = read_ticks("mon.csv", "tue.gz", "wed.csv")
    assert run(week, states[-1][1])[0] == collect(read_ticks("wed.csv"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (day(22).replace("20,5", "21,5"), "its content is different"),
        ("\n" + day(22), f"it had {len(day(22)):,} bytes and now has {len(day(22)) + 1:,}"),
    ],
)
def test_a_file_that_has_changed_is_refused_with_the_cause(content, cause, tmp_path):
    state = last_state(read_ticks("mon.csv"))
    (tmp_path / "mon.csv").write_text(content)
    message = refusal(read_ticks("./mon.csv", "tue.gz"), state)
    assert message == f"./mon.csv has changed since it was read: {cause}"


def test_a_changed_copy_under_another_name_is_not_taken_for_a_new_day(tmp_path):
    (tmp_path / "copy.csv").write_text(day(22).replace("20,5", "21,5"))
    assert "changed copy" in refusal(read_ticks("copy.csv"), last_state(read_ticks("mon.csv")))


def test_an_unfinished_file_cannot_be_left_out():
    state = next(state for done, state in run(read_ticks("mon.csv"))[1] if done)
    assert "mon.csv was read only as far as line" in refusal(read_ticks("tue.gz"), state)


@pytest.mark.parametrize("paths", [["tue.gz", "mon.csv"], ["wed.csv", "mon.csv", "tue.gz"]])
def test_files_in_another_order_are_refused(paths):
    assert "same order" in refusal(read_ticks(paths), last_state(read_ticks("mon.csv", "tue.gz")))


def test_a_run_that_stopped_at_a_row_goes_on_with_the_option_that_it_needed(tmp_path):
    text = day(22).replace("20,5", "x") + "S0;01/04/2021 10:00;1,5\n"
    (tmp_path / "mon.csv").write_text(text)
    options = {"skip_bad_rows": True, "date_order": "dmy"}
    before, states, (error,) = run(read_ticks("mon.csv"))
    after, later, _ = run(read_ticks("mon.csv", **options), states[-1][1])
    assert isinstance(error, InputError) and len(before) == 19
    assert before + after == collect(read_ticks("mon.csv", **options))
    assert "date_order='dmy'" in refusal(read_ticks("mon.csv", date_order="mdy"), later[-1][1])


def test_other_columns_or_another_zone_are_another_pipeline():
    other = read_ticks("mon.csv", timezone="Europe/Paris")
    assert "another pipeline" in refusal(other, last_state(read_ticks("mon.csv")))


@pytest.mark.parametrize("source", [read_ticks("-"), from_iterable([])])
def test_what_cannot_be_read_again_cannot_be_saved(source):
    with pytest.raises(StateError, match="cannot be saved"):
        collect(source.pipe(checkpoint("saved")))


def test_a_frame_resumes_when_it_has_grown_and_is_refused_when_it_has_changed():
    frame = pd.read_parquet("wed.parquet")
    state = last_state(from_frame(frame[:25]))
    assert run(from_frame(frame), state)[0] == collect(from_frame(frame[25:]))
    assert "has changed" in refusal(from_frame(frame.replace("S1", "S9")), state)
    assert "has changed" in refusal(from_frame(frame.replace(7.5, 8.5)), state)


@pytest.mark.parametrize("name", ["mon.csv", "tue.gz"])
def test_a_file_that_only_grew_goes_on_from_wherever_it_was_saved(name, tmp_path):
    ticks, states, _ = run(read_ticks(name))
    more = b"S1;2021-03-25T10:00;7,5\n"
    with open(name, "ab") as file:
        file.write(more if name == "mon.csv" else gzip.compress(more))
    ticks.append(Tick("S1", pd.Timestamp("2021-03-25T10:00").value, 7.5))
    for done, state in states[::3] + states[-2:]:
        assert run(read_ticks(name), state)[::2] == (ticks[done:], [])


def test_a_last_line_with_no_end_may_get_one_but_not_more_figures(tmp_path):
    path = tmp_path / "mon.csv"
    path.write_text("symbol,time,price\nA,2021-03-22,1")
    state = last_state(read_ticks(path))
    path.write_text("symbol,time,price\nA,2021-03-22,1\nA,2021-03-23,2\n")
    assert [tick.price for tick in run(read_ticks(path), state)[0]] == [2]
    path.write_text("symbol,time,price\nA,2021-03-22,15\n")
    assert "line 2 was read before its end" in refusal(read_ticks(path), state)


def test_a_file_that_grew_after_a_later_one_was_read_is_refused(tmp_path):
    state = last_state(read_ticks("mon.csv", "wed.csv"))
    (tmp_path / "mon.csv").write_text(day(22) + "S1;2021-03-22T11:00;7,5\n")
    assert "mon.csv has changed" in refusal(read_ticks("mon.csv", "wed.csv"), state)


def test_the_date_order_that_the_first_rows_showed_holds_after_resuming(tmp_path):
    days = ["31/03/2021", *(f"{day:02}/04/2021" for day in range(1, 12))]
    (tmp_path / "A.csv").write_text("time,price\n" + "".join(f"{day},1\n" for day in days))
    ticks, states, _ = run(read_ticks("A.csv"))
    assert [tick.time for tick in ticks] == [t.value for t in pd.to_datetime(days, dayfirst=True)]
    for done, state in states:
        assert run(read_ticks("A.csv"), state)[::2] == (ticks[done:], [])


@pytest.mark.parametrize("resumed", [False, True])
def test_a_followed_file_gives_each_whole_line_as_it_is_written(resumed, tmp_path):
    seen, scope = Queue(), Scope()
    if resumed:
        resume_from(scope, last_state(read_ticks("mon.csv")))
    with scope.subscribing():
        running = read_ticks("mon.csv", follow=True).subscribe(
            seen.put, seen.put, scheduler=NewThreadScheduler()
        )
    with running, open("mon.csv", "a") as file:
        print("S1;2021-03-25T10:00;7", end="", file=file, flush=True)
        for tick in [] if resumed else range(1, 40):
            assert seen.get(timeout=30).price == tick + 0.5
        print("7,5", file=file, flush=True)
        assert seen.get(timeout=30).price == 77.5
        file.truncate(10)
        assert "cut short" in str(seen.get(timeout=30))


def test_what_cannot_grow_line_by_line_is_not_followed():
    for name in "tue.gz", "wed.parquet":
        with pytest.raises(InputError, match="cannot be followed"):
            collect(read_ticks(name, follow=True))
