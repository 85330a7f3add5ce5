"""Rows that are in a file stay: with `append=True`, after `live`, and under `retry`."""

import gzip
import threading
from contextlib import nullcontext

import pytest
import reactivex as rx
from reactivex import Subject
from reactivex import operators as ops
from reactivex.scheduler import NewThreadScheduler

from rxtrading import (
    OutputError,
    Row,
    Tick,
    checkpoint,
    from_iterable,
    live,
    only_live,
    parse_time,
    read_ticks,
    write_rows,
)
from tests.support import collect

NOON = parse_time("2026-03-02T17:00Z")
TICKS = [Tick("A", NOON + second * 10**9, second + 1.25, 100.0) for second in range(9)]
NAMES = ["o.csv", "o.jsonl", "o.csv.gz", "o.parquet"]


def attempts(failures):
    """A source that gives the next three ticks to each subscription. The first ones then fail."""
    numbers = iter(range(3))

    def attempt():
        number = next(numbers)
        yield from TICKS[3 * number : 3 * number + 3]
        if number < failures:
            raise ConnectionError

    return from_iterable(attempt)


@pytest.mark.parametrize("name", NAMES[:3])
@pytest.mark.parametrize("held", [0, 2])
def test_a_last_row_with_no_line_end_stays(name, held, tmp_path):
    path = tmp_path / name
    unpack, pack = (gzip.decompress, gzip.compress) if name.endswith("gz") else (bytes, bytes)
    columns = list(Tick._fields)
    collect(from_iterable(TICKS[:held]).pipe(write_rows(path, columns=columns)))
    path.write_bytes(pack(unpack(path.read_bytes()).rstrip()))
    collect(from_iterable(TICKS[held:]).pipe(write_rows(path, append=True)))
    assert collect(read_ticks(path)) == TICKS


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("again", "failures"), [(ops.retry(3), 2), (ops.repeat(3), 0)])
def test_a_further_subscription_adds_its_rows(name, again, failures, tmp_path):
    path = tmp_path / name
    path.write_text("of an earlier run")
    collect(attempts(failures).pipe(write_rows(path), again))
    assert collect(read_ticks(path)) == TICKS


def test_rows_stay_when_each_attempt_builds_its_pipeline(tmp_path):
    source, path = attempts(2), tmp_path / "o.csv"
    built = rx.defer(lambda _: source.pipe(write_rows(path), ops.start_with()))
    collect(built.pipe(ops.retry(3)))
    assert collect(read_ticks(path)) == TICKS


@pytest.mark.parametrize("scheduler", [None, NewThreadScheduler()])
def test_rows_stay_when_retry_comes_by_a_timer_or_a_scheduler(scheduler, tmp_path):
    path, ended = tmp_path / "o.csv.gz", threading.Event()
    pause = ops.catch(lambda error, _: rx.concat(rx.timer(0.01), rx.throw(error)))
    steps = [write_rows(path), *([] if scheduler else [pause]), ops.retry(3)]
    attempts(2).pipe(*steps).subscribe(on_completed=ended.set, scheduler=scheduler)
    assert ended.wait(20)
    assert collect(read_ticks(path)) == TICKS


@pytest.mark.parametrize("name", NAMES)
def test_repeat_adds_the_rows_of_a_subject(name, tmp_path):
    subjects = [Subject() for _ in range(3)]
    waiting = iter(subjects)
    rx.defer(lambda _: next(waiting)).pipe(write_rows(tmp_path / name), ops.repeat(3)).subscribe()
    for at, subject in enumerate(subjects):
        for tick in TICKS[3 * at : 3 * at + 3]:
            subject.on_next(tick)
        subject.on_completed()
    assert collect(read_ticks(tmp_path / name)) == TICKS


def test_a_run_whose_subscriber_raised_is_replaced_by_the_next(tmp_path):
    pipeline = rx.from_iterable(TICKS).pipe(write_rows(tmp_path / "o.csv"))
    with pytest.raises(ZeroDivisionError):
        pipeline.subscribe(lambda _: 1 / 0)
    pipeline.subscribe()
    assert collect(read_ticks(tmp_path / "o.csv")) == TICKS


@pytest.mark.parametrize("failures", [0, 1])
@pytest.mark.parametrize("name", NAMES)
def test_a_pipeline_that_is_run_again_replaces_its_file(name, failures, tmp_path):
    pipeline = attempts(failures).pipe(write_rows(tmp_path / name))
    with pytest.raises(ConnectionError) if failures else nullcontext():
        pipeline.subscribe()
    pipeline.subscribe()
    assert collect(read_ticks(tmp_path / name)) == TICKS[3:6]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("behind", [ops.retry(1), lambda feed: feed])
def test_a_restarted_recorder_keeps_what_it_recorded(name, behind, tmp_path):
    for ticks in TICKS[:3], [], TICKS[3:6]:
        collect(live(ticks.copy).pipe(behind, write_rows(tmp_path / name)))
    assert collect(read_ticks(tmp_path / name)) == TICKS[:6]


@pytest.mark.parametrize("name", NAMES)
def test_a_recorder_refuses_a_file_of_other_columns(name, tmp_path):
    collect(from_iterable([Row(a=1)]).pipe(write_rows(tmp_path / name)))
    before = (tmp_path / name).read_bytes()
    with pytest.raises(OutputError, match="cannot add"):
        collect(live(TICKS.copy).pipe(write_rows(tmp_path / name)))
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("own", [False, True])
def test_a_history_is_recorded_once(saved, own, tmp_path):
    path, saving = tmp_path / "o.csv", [checkpoint(tmp_path / "saved")] * saved
    for count in 0, 3, 6:
        feed = live(
            TICKS[count : count + 3].copy, history=read_ticks(path) if own else TICKS[:count]
        )
        collect(feed.pipe(write_rows(path), *saving))
    assert collect(read_ticks(path)) == TICKS


def test_parquet_refuses_a_history_that_it_may_have(tmp_path):
    path, feed = tmp_path / "o.parquet", live(TICKS[3:].copy, history=TICKS[:3])
    collect(live(TICKS[:3].copy).pipe(write_rows(path)))
    with pytest.raises(OutputError, match="only_live"):
        collect(feed.pipe(write_rows(path)))
    collect(feed.pipe(only_live(), write_rows(path)))
    assert collect(read_ticks(path)) == TICKS
