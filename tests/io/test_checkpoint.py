import random
import resource
import shutil
import signal
import subprocess
import time
from collections import deque
from concurrent.futures import Future

import numpy as np
import pyarrow as pa
import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.scheduler import HistoricalScheduler, ImmediateScheduler, NewThreadScheduler

from rxtrading import (
    ParameterError,
    StateError,
    bars,
    breakouts,
    checkpoint,
    from_frame,
    from_iterable,
    indicator,
    literal_breakouts,
    read_ticks,
    stateless,
    with_indicators,
    write_rows,
)
from rxtrading.indicators import close, combine
from rxtrading.operators.filters import only_symbols
from tests.support import (
    RXTRADING,
    SAMPLE,
    assert_refused,
    cli,
    collect,
    environment,
    real_data,
    us_trades,
)

OPTIONS = ["--emit=bars", "--window=10s", "--flush", "--indicator=bbands:20", "--indicator=rsi"]


@indicator(start=lambda: deque(maxlen=5))
def spread(recent, price):
    recent.append(price)
    return recent, max(recent) - min(recent)


def own_query():
    return rx.compose(
        bars(flush=False),
        ops.filter(lambda bar: bar.volume > 500),
        with_indicators(spread=spread()),
    )


@pytest.fixture
def days(tmp_path):
    header, *rows = SAMPLE.read_text().splitlines(keepends=True)
    paths = [tmp_path / f"{day}.csv" for day in ("2026-03-02", "2026-03-03", "2026-03-04")]
    for path in paths:
        path.write_text(header + "".join(row for row in rows if path.stem in row))
    return paths


def run(files, folder, query=None, output="out.csv", **options):
    writer = write_rows(folder / output, **options)
    return collect(
        read_ticks(files).pipe(query or own_query(), writer, checkpoint(folder / "saved"))
    )


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "lock")
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def wait_until(condition, process, pause=0.001):
    deadline = time.monotonic() + 120
    while process.poll() is None and not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def start(folder, *more):
    saving = ["--checkpoint", folder / "saved", "--output", folder / "out.csv", *more]
    command = [*RXTRADING, "run", *us_trades(), *OPTIONS, *saving]
    return subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True)


def written(folder):
    return (folder / "out.csv").stat().st_size if (folder / "out.csv").exists() else 0


@pytest.fixture(scope="module")
def uninterrupted():
    return cli("run", *us_trades(), *OPTIONS).stdout


@pytest.mark.slow
def test_after_kills_at_random_moments_the_output_is_the_same(tmp_path, uninterrupted):
    rng, draft = random.Random(4), tmp_path / "saved" / "checkpoint.jsonl.draft"
    kills = kills_in_a_save = 0
    shares = sorted(rng.uniform(0, 0.9) for _ in range(16))
    for turn, share in enumerate(4 * shares):
        draft.unlink(missing_ok=True)
        with start(tmp_path, "--checkpoint-every", rng.choice(["0s", "20ms"])) as process:
            goal = max(share * len(uninterrupted), written(tmp_path) + 1)
            wait_until(lambda goal=goal: written(tmp_path) >= goal, process)
            if turn % 2:
                wait_until(draft.exists, process, pause=0)
            else:
                time.sleep(rng.uniform(0, 0.01))
            process.kill()
        if process.returncode == 0:  # it ended before the kill came: begin again
            assert (tmp_path / "out.csv").read_text() == uninterrupted
            (tmp_path / "out.csv").unlink()
            shutil.rmtree(tmp_path / "saved")
            continue
        assert process.returncode == -signal.SIGKILL
        kills += 1
        kills_in_a_save += draft.exists()
        tried_all = turn + 1 >= len(shares)
        if tried_all and kills >= 12 and kills_in_a_save and (tmp_path / SAVED).exists():
            break
    else:
        pytest.fail(f"only {kills} kills came in time, {kills_in_a_save} of them in a save")

    assert "2,793,812 events" not in start(tmp_path).communicate()[1]
    assert (tmp_path / "out.csv").read_text() == uninterrupted
    finished = snapshot(tmp_path)
    assert "found no new prices" in start(tmp_path).communicate()[1]
    assert snapshot(tmp_path) == finished


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_cleanly_and_saves(number, tmp_path, uninterrupted):
    process = start(tmp_path, "--checkpoint-every=1h", "--speed=3000")
    wait_until(lambda: written(tmp_path), process)
    process.send_signal(number)
    said = process.communicate()[1]
    assert (process.returncode, said.count("\n")) == (128 + number, 1)
    assert said.startswith("stopped after")
    assert "2,793,812 events" not in start(tmp_path).communicate()[1]
    assert (tmp_path / "out.csv").read_text() == uninterrupted


def test_adding_a_day_processes_only_that_day(tmp_path):
    options = ["--checkpoint", tmp_path / "saved", "--output", tmp_path / "out.csv", "--challenge"]
    monday = cli("run", us_trades()[0], *options).stderr.split()[0]
    rest = cli("run", *us_trades(), *options).stderr.split()[0]
    assert int(monday.replace(",", "")) + int(rest.replace(",", "")) == 2_793_812
    expected = real_data("us-trades", "expected-signals.csv").read_text()
    assert (tmp_path / "out.csv").read_text() == expected


@pytest.mark.parametrize("format", ["csv", "jsonl", "table"])
def test_a_library_pipeline_with_a_custom_indicator_resumes(days, tmp_path, format):
    whole = collect(read_ticks(days).pipe(own_query(), write_rows(tmp_path / "all", format=format)))
    parts = [row for count in (1, 2, 3) for row in run(days[:count], tmp_path, format=format)]
    assert parts == whole
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "all").read_bytes()


def test_a_new_output_file_gets_the_new_rows(days, tmp_path, caplog):
    run(days[:1], tmp_path)
    tuesday = run(days[:2], tmp_path, output="tuesday.csv")
    assert len((tmp_path / "tuesday.csv").read_text().splitlines()) == len(tuesday) + 1
    assert "earlier ones are in out.csv" in caplog.text


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


SAVED = "saved/checkpoint.jsonl"


@pytest.mark.parametrize(
    ("file", "change", "options", "cause"),
    [
        (SAVED, lambda data: data[:-20], {}, "damaged .its checksum"),
        (SAVED, lambda data: data.replace(b"ACME", b"ACNE"), {}, "damaged .its checksum"),
        (SAVED, lambda data: b"", {}, "damaged"),
        (SAVED, lambda data: b"\xff[]\n", {}, "damaged"),
        (SAVED, lambda data: data.replace(b'"version": 1', b'"version": 2'), {}, "upgrade"),
        ("2026-03-02.csv", lambda data: data.replace(b"ACME", b"ACNE", 1), {}, "2026-03-02.csv"),
        ("out.csv", lambda data: data[:-5], {}, "has changed since"),
        (None, None, {"query": breakouts()}, "another pipeline"),
        (None, None, {"format": "jsonl"}, "holds csv rows"),
        (None, None, {"output": "2026-03-04.csv"}, "not the checkpoint's output"),
    ],
)
def test_what_does_not_fit_is_refused_and_nothing_is_overwritten(
    days, tmp_path, file, change, options, cause
):
    run(days[:1], tmp_path)
    if file:
        edit(tmp_path / file, change)
    before = snapshot(tmp_path)
    with pytest.raises(StateError, match=cause):
        run(days[:2], tmp_path, **options)
    assert snapshot(tmp_path) == before


def test_the_command_names_a_damaged_checkpoint_and_makes_no_output(days, tmp_path):
    (tmp_path / "saved").mkdir()
    (tmp_path / SAVED).write_text("{")
    done = cli("run", *days, "--checkpoint", tmp_path / "saved", "--output", tmp_path / "out.csv")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "checkpoint.jsonl is damaged" in done.stderr
    assert not (tmp_path / "out.csv").exists()


def test_a_second_process_on_the_folder_is_refused(days, tmp_path):
    second = []
    read_ticks(days).pipe(breakouts(), checkpoint(tmp_path / "saved"), ops.take(1)).subscribe(
        lambda _: second.append(cli("run", *days, "--checkpoint", tmp_path / "saved"))
    )
    assert second[0].returncode == 1
    assert "in use by another run" in second[0].stderr
    assert cli("run", *days, "--checkpoint", tmp_path / "saved").returncode == 0


@pytest.mark.parametrize("emit", ["signals", "bars"], ids=["in the checkpoint", "in the output"])
def test_a_full_disk_loses_nothing_already_saved(days, tmp_path, emit):
    def fill_disk():
        room = written(tmp_path) + 500
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    options = ["--emit", emit, "--checkpoint", tmp_path / "saved", "--output", tmp_path / "out.csv"]
    cli("run", days[0], *options)
    saved = (tmp_path / SAVED).read_bytes()
    full = cli("run", *days, *options, preexec_fn=fill_disk)
    assert (full.returncode, full.stderr.count("\n")) == (1, 1)
    assert "File too large" in full.stderr
    assert (tmp_path / SAVED).read_bytes() == saved
    cli("run", *days, *options)
    assert (tmp_path / "out.csv").read_text() == cli(
        "run", *days, "--emit", emit, "--no-flush"
    ).stdout


def test_a_part_that_cannot_resume_is_refused(days, tmp_path):
    saving = checkpoint(tmp_path / "saved")
    shared = read_ticks(days).pipe(ops.concat(rx.never()), stateless(ops.share()))
    for make, cause in [
        (lambda: read_ticks(days).pipe(literal_breakouts(), saving), "stock operators"),
        (lambda: rx.merge(read_ticks(days), from_iterable([])).pipe(saving), "an iterable cannot"),
        (lambda: read_ticks(days).pipe(saving, bars()), "after every operator"),
        (lambda: read_ticks(days).pipe(saving, saving), "once"),
        (lambda: shared.pipe(saving), "cannot tell its position"),
        (
            lambda: read_ticks(days).pipe(stateless(ops.zip(read_ticks(days))), saving),
            "a stock operator subscribes to it",
        ),
    ]:
        with pytest.raises((StateError, ParameterError), match=cause):
            collect(make())


@pytest.mark.parametrize("short_by", [1, 2, 3, 4])
def test_take_that_ends_in_a_flush_loses_no_rows(days, tmp_path, short_by):
    saved = read_ticks(days[0]).pipe(bars("1h", flush=True), checkpoint(tmp_path, every="0s"))
    whole = collect(read_ticks(days[0]).pipe(bars("1h", flush=True)))
    taken = collect(saved.pipe(ops.take(len(whole) - short_by)))
    assert set(taken + collect(saved)) == set(whole)


@pytest.mark.parametrize("scheduler", [None, NewThreadScheduler()])
def test_merged_sources_take_turns_and_each_goes_on_where_it_was(tmp_path, scheduler):
    def ticks_of(symbol, count):
        return from_frame(
            pa.table(
                {
                    "symbol": [symbol] * count,
                    "time": pa.array(np.arange(count) * 10**9, pa.timestamp("ns")),
                    "price": np.arange(count) + 1.0,
                }
            )
        )

    def highs(counts, *more):
        a, b, c = map(ticks_of, "ABC", counts)
        made = rx.merge(a, b).pipe(
            ops.merge(c), bars("1h"), checkpoint(tmp_path, every="0s"), *more
        )
        seen, end = [], Future()
        made.subscribe(
            seen.append, end.set_exception, lambda: end.set_result(0), scheduler=scheduler
        )
        end.result()
        return [(bar.symbol, bar.high, bar.low) for bar in seen]

    first = highs([400_000, 9_000, 200_000], ops.take(100))
    assert {symbol for symbol, *_ in first} == set("ABC")
    rest = highs([400_000, 9_000, 200_000])
    more = highs([400_000, 20_000, 200_000])
    assert len(rest) < 111 + 2 + 55
    assert more == [("B", 3600.0 * hour, 3600.0 * hour - 3599) for hour in (3, 4, 5)]
    assert set(first + rest + more) == {
        (symbol, 3600.0 * hour, 3600.0 * hour - 3599)
        for symbol, hours in {"A": 111, "B": 5, "C": 55}.items()
        for hour in range(1, hours + 1)
    }


@pytest.mark.parametrize("scheduler", [ImmediateScheduler(), NewThreadScheduler()])
def test_nested_merges_find_their_own_positions_on_any_scheduler(tmp_path, scheduler):
    def merged(count):
        rows = {"time": pa.array(range(count), pa.timestamp("s")), "price": [1.0] * count}
        a, b, c = (from_frame(pa.table({"symbol": [name] * count, **rows})) for name in "ABC")
        slow_to_join = c.pipe(
            stateless(lambda ticks: rx.defer(lambda _: time.sleep(0.05) or ticks))
        )
        return rx.merge(rx.merge(a, b), slow_to_join).pipe(checkpoint(tmp_path), ops.to_list())

    collect(merged(2))
    end = Future()
    merged(3).subscribe(end.set_result, end.set_exception, scheduler=scheduler)
    added = sorted((tick.symbol, tick.time) for tick in end.result(120))
    assert added == [(name, 2 * 10**9) for name in "ABC"]


@pytest.mark.parametrize(
    "after", [ops.filter(bool), ops.share(), bars()], ids=["filter", "share", "ours"]
)
@pytest.mark.parametrize("hidden", ["zip", "subscribe_on"])
def test_what_a_merge_hides_is_refused_before_any_output(days, tmp_path, hidden, after):
    a, b, c = map(read_ticks, days)
    never_runs = ops.subscribe_on(HistoricalScheduler())
    inner = b.pipe(never_runs) if hidden == "subscribe_on" else rx.zip(b, c).pipe(ops.map(min))
    both = rx.merge(a, inner.pipe(after))
    with pytest.raises(StateError, match=hidden):
        collect(both.pipe(write_rows(tmp_path / "out.csv"), checkpoint(tmp_path / "saved")))
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(("then", "now"), [("ACME", "BOLT"), ("ACME", None), (None, "ACME")])
def test_changed_symbols_are_refused(days, tmp_path, then, now):
    def run_with(symbols, files):
        chosen = ["--symbols", symbols] if symbols else []
        return cli("run", *files, *chosen, "--checkpoint", tmp_path / "saved")

    run_with(then, days[:1])
    assert_refused(run_with(now, days), 1, "another pipeline")
    assert run_with(then, days).returncode == 0


def test_symbols_are_chosen_among_rows_of_any_kind():
    rows = [{"symbol": "A"}, {"symbol": "B"}]
    assert collect(from_iterable(rows).pipe(only_symbols(["B"]))) == rows[1:]
    for row in {"ticker": "A"}, 1.5:
        with pytest.raises(ParameterError, match="a field named symbol"):
            collect(from_iterable([row]).pipe(only_symbols(["B"])))


def test_a_changed_indicator_is_refused(days, tmp_path):
    def query(weights):
        weighted = combine(lambda price: price * weights.sum(), close)
        return rx.compose(bars(), with_indicators(weighted=weighted))

    run(days[:1], tmp_path, query(np.ones(2000)))
    with pytest.raises(StateError, match="another pipeline"):
        run(days[:2], tmp_path, query(np.where(np.arange(2000) == 1000, 2.0, 1.0)))
    assert run(days[:2], tmp_path, query(np.ones(2000)))


@pytest.mark.parametrize(
    "start", [float, lambda size: [size], lambda size: lambda: deque(maxlen=size)]
)
def test_an_indicator_whose_start_has_changed_is_refused(start, days, tmp_path):
    def query(size):
        made = indicator(start=start(size))(lambda state, price: (state, price))
        return rx.compose(bars(), with_indicators(made=made()))

    run(days[:1], tmp_path, query(5))
    with pytest.raises(StateError, match="another pipeline"):
        run(days[:2], tmp_path, query(10))
    assert run(days[:2], tmp_path, query(5))


@pytest.mark.parametrize(
    "holding",
    [
        ops.observe_on(NewThreadScheduler()),
        ops.buffer_with_count(10),
        ops.buffer_with_time(1),
        ops.delay(1),
        ops.debounce(1),
        ops.skip_last(1),
    ],
)
def test_an_operator_that_holds_events_cannot_follow_a_checkpoint(holding, tmp_path):
    saved = read_ticks(SAMPLE).pipe(checkpoint(tmp_path), ops.map(lambda tick: tick))
    with pytest.raises(StateError, match="cannot follow a checkpoint"):
        saved.pipe(holding)
