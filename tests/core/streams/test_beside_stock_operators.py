"""Our sources and operators among RxPY's schedulers, timers, joins and multicasting."""

import itertools
import shutil
import threading
import time

import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.scheduler import EventLoopScheduler, NewThreadScheduler

import rxtrading as rt
from rxtrading.core.streams.source import Reader, source
from tests.support import SAMPLE, collect

PATIENCE = 60
TICKS = rt.read_ticks(SAMPLE)
ROWS = len(SAMPLE.read_text().splitlines()) - 1


def finishes(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(PATIENCE)
    return not thread.is_alive()


def endless(name):
    return rt.from_iterable(name for _ in itertools.count())


class Waiting(Reader):
    """A live source with one tick, which notes whether it is closed in the middle of a wait."""

    def __init__(self):
        self.waiting, self.closed, self.closed_in_use = False, threading.Event(), None
        self.began = threading.Event()

    def read(self):
        yield [rt.Tick("A", 0, 1.0)]
        while True:
            self.waiting = True
            self.began.set()
            time.sleep(0.02)
            self.waiting = False
            yield ()

    def close(self):
        self.closed_in_use = self.waiting
        self.closed.set()


def test_run_on_its_own_thread_starts_only_once_all_is_restored_and_open(tmp_path):
    saved = TICKS.pipe(rt.write_rows(tmp_path / "out.csv"), rt.checkpoint(tmp_path), ops.count())
    assert [saved.run() for _ in range(40)] == [ROWS] + [0] * 39
    assert len((tmp_path / "out.csv").read_text().splitlines()) == ROWS + 1


def test_a_stock_timer_between_ours_does_not_deadlock():
    counted = rt.from_iterable(rt.Row(symbol="A") for _ in range(20_000)).pipe(
        ops.buffer_with_time(0.001),
        rt.keyed_scan(lambda total, rows: (total + len(rows),) * 2, 0, key=None),
        ops.last(),
    )
    totals = []
    assert finishes(lambda: totals.append(counted.run()))
    assert totals == [20_000]


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        (lambda: endless("A").pipe(ops.flat_map(rx.of)), "AAAA"),
        (lambda: rx.merge(endless("A"), endless("B")), "ABAB"),
        (lambda: rx.zip(endless("A"), endless("B")).pipe(ops.map("".join)), "ABABABAB"),
    ],
)
def test_an_endless_source_gives_way_to_other_work(pipeline, expected):
    seen = []
    assert finishes(lambda: pipeline().pipe(ops.take(4)).subscribe(seen.append))
    assert "".join(seen) == expected


@pytest.mark.parametrize("moved", [False, True], ids=["by argument", "by subscribe_on"])
def test_disposal_from_another_thread_closes_a_source_between_its_reads(moved):
    reader, thread = Waiting(), NewThreadScheduler()
    ticks = source(lambda: reader)
    ticks = ticks.pipe(ops.subscribe_on(thread)) if moved else ticks
    subscription = ticks.subscribe(scheduler=thread)
    assert reader.began.wait(PATIENCE)
    subscription.dispose()
    assert reader.closed.wait(PATIENCE)
    assert reader.closed_in_use is False


def test_idle_fires_though_the_schedulers_one_thread_is_in_the_source():
    closed, loop = threading.Event(), EventLoopScheduler()
    quiet = source(Waiting).pipe(rt.bars(idle="50ms"))
    with quiet.subscribe(lambda _: closed.set(), scheduler=loop):
        assert closed.wait(PATIENCE)
    loop.dispose()


def test_a_shared_pipeline_outlives_its_first_subscriber(tmp_path):
    ticks, seen = rx.Subject(), []
    shared = ticks.pipe(rt.write_rows(tmp_path / "out.csv", columns=["price"]), ops.share())
    first = shared.pipe(rt.bars()).subscribe()
    with shared.subscribe(seen.append):
        first.dispose()
        ticks.on_next(rt.Tick("A", 0, 1.5))
    assert (len(seen), (tmp_path / "out.csv").read_text()) == (1, "price\n1.5\n")


def test_flat_map_under_a_checkpoint_loses_nothing(tmp_path):
    twice = TICKS.pipe(
        rt.stateless(ops.flat_map(lambda tick: rx.of(tick, tick))), rt.checkpoint(tmp_path)
    )
    assert [len(collect(twice)) for _ in range(2)] == [2 * ROWS, 0]


def test_flat_map_in_a_query_is_done_before_the_answer():
    batch = rt.TickBatch.of("AA", [0, 300 * 10**9], [39.0, 1.0])
    query = rx.compose(ops.flat_map(lambda tick: rx.of(tick)), rt.breakouts())
    (answer,) = collect(rx.of(rt.Request(batch, ["A"])).pipe(rt.answers(query)))
    assert answer.emas == [("A", 2 / 39 * 39, 2 / 101 * 39)]


def test_state_inside_flat_map_is_refused_by_a_checkpoint(tmp_path):
    grouped = TICKS.pipe(rt.stateless(ops.flat_map(lambda tick: rx.of(tick).pipe(rt.bars()))))
    with pytest.raises(rt.StateError, match=r"bars\('5min'\) is inside a stock operator"):
        collect(grouped.pipe(rt.checkpoint(tmp_path)))
    assert not (tmp_path / "checkpoint.jsonl").exists()


@pytest.mark.parametrize("late", [rx.merge, rx.concat, ops.retry(1)])
def test_an_input_behind_a_stock_operator_is_not_overwritten(late, tmp_path):
    path = shutil.copy(SAMPLE, tmp_path)
    with pytest.raises(rt.ParameterError, match="is also an input"):
        collect(late(rt.read_ticks(path)).pipe(rt.write_rows(path)))
    assert (tmp_path / SAMPLE.name).read_bytes() == SAMPLE.read_bytes()


def test_to_frame_works_inside_a_callback():
    sizes = []
    frames = rx.of(SAMPLE).pipe(ops.map(lambda path: rt.to_frame(rt.read_ticks(path), "arrow")))
    assert finishes(lambda: frames.subscribe(lambda frame: sizes.append(len(frame))))
    assert sizes == [ROWS]
