"""`checkpoint(on_change=)`: what is unchanged goes on as if never stopped, and the rest as new."""

import json
import random
from contextlib import suppress
from dataclasses import dataclass

import pytest
import reactivex
from reactivex import operators as ops

import rxtrading as rt
from rxtrading import OutputError, ParameterError, ServiceError, StateError
from rxtrading import indicators as ta
from tests.io.feeds.exchange import busy_market
from tests.io.sinks.receiver import receiver
from tests.support import SAMPLE, cli, collect

TICKS, CUT = busy_market(900), 500
BARS, MARKED = rt.bars("10s", flush=False), rt.bars("10s", watermark="5s", flush=False)
POOL = {
    "fast": ta.ema(3),
    "slow": ta.ema(8),
    "mean": ta.sma(4),
    "m": ta.macd(2, 5, 2),
    "top": ta.moving("max", 6),
    "before": ta.high.previous("1min"),
    "low_before": ta.low.previous("1min"),
    "mid": (ta.high + ta.low) / 2,
    "strength": ta.rsi(5),
}


@pytest.fixture
def run(tmp_path):
    def run(end, *operators, on_change="restart"):
        saving = rt.checkpoint(tmp_path / "saved", on_change=on_change)
        return collect(rt.live(lambda: TICKS[:end], reconnect=False).pipe(*operators, saving))

    return run


def unbroken(*operators):
    """What a job that never stopped gives after the cut."""
    before, whole = (
        collect(rt.live(lambda end=end: TICKS[:end], reconnect=False).pipe(*operators))
        for end in (CUT, None)
    )
    return whole[len(before) :]


def afresh(given, *operators):
    return collect(rt.from_iterable(given).pipe(*operators))


def column(rows, name):
    return [getattr(row, name) for row in rows]


def test_the_default_is_a_refusal_that_names_the_option_and_loses_nothing(run):
    one, two = rt.with_indicators(a=ta.ema(3)), rt.with_indicators(a=ta.ema(3), b=ta.sma(2))
    run(CUT, BARS, one)
    with pytest.raises(StateError, match=r'another pipeline.*on_change="restart"'):
        run(None, BARS, two, on_change="refuse")
    assert run(None, BARS, one, on_change="refuse") == unbroken(BARS, one)
    with pytest.raises(ParameterError, match="on_change"):
        rt.checkpoint("saved", on_change="keep")


@pytest.mark.parametrize("seed", range(8))
def test_each_indicator_is_a_part_of_its_own(seed, run, caplog):
    rng = random.Random(seed)
    old, new = ({name: POOL[name] for name in rng.sample(list(POOL), 5)} for _ in range(2))
    run(CUT, BARS, rt.with_indicators(**old))
    rows = run(None, BARS, rt.with_indicators(**new))
    kept, fresh = caplog.text.partition("Started afresh")[::2]
    for name, indicator in new.items():
        alone = rt.with_indicators(**{name: indicator})
        expected = unbroken(BARS, alone) if name in old else afresh(unbroken(BARS), alone)
        field = "m_signal" if name == "m" else name
        # A longer bar that is known to have begun before the restart gives no value.
        first = 30 * ("before" in name and name not in old)
        assert column(rows, field)[first:] == column(expected, field)[first:], name
        assert f" {name}=" in (kept if name in old else fresh)


def test_an_indicator_that_is_renamed_keeps_its_state_and_one_of_a_longer_timeframe_too(run):
    run(CUT, BARS, rt.with_indicators(a=ta.ema(3)), rt.with_timeframe("30s", c=ta.ema(2)))
    longer = rt.with_timeframe("30s", d=ta.sma(2).of(ta.high), c=ta.ema(2))
    new = BARS, rt.with_indicators(b=ta.ema(3)), longer
    rows, expected = run(None, *new), unbroken(*new)
    assert [(row.b, row.c) for row in rows] == [(row.b, row.c) for row in expected]
    assert rows[0].d is None and column(rows, "d")[-20:] == column(expected, "d")[-20:]


@pytest.mark.parametrize(
    "later",
    [
        rt.portfolio(ta.field("a") > ta.close, size=0.3),
        rt.backtest(ta.field("a") > ta.close, stop=1),
        rt.crossovers("a", "close"),
        rt.across_symbols("a", place="rank"),
        rt.paired_with("A"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("added", ["beside", "before", "after"])
def test_what_reads_only_unchanged_fields_keeps_its_state(later, added, run):
    one, other = rt.with_indicators(a=ta.ema(3)), rt.with_indicators(b=ta.sma(2))
    both = {
        "beside": [rt.with_indicators(b=ta.sma(2), a=ta.ema(3))],
        "before": [other, one],
        "after": [one, other],
    }
    run(CUT, MARKED, one, later)
    rows, expected = run(None, MARKED, *both[added], later), unbroken(MARKED, one, later)
    assert len(expected) > 10
    for name in expected[0]._asdict():
        assert column(rows, name) == column(expected, name), name


def test_what_reads_a_changed_field_starts_afresh_and_so_on_down(run):
    def job(length):
        return (
            BARS,
            rt.with_indicators(a=ta.ema(length), b=ta.ema(5)),
            rt.with_indicators(of_a=ta.sma(3).of(ta.field("a")), of_b=ta.sma(3).of(ta.field("b"))),
            rt.with_indicators(last=ta.sma(2).of(ta.field("of_a"))),
        )

    run(CUT, *job(3))
    rows, fresh = run(None, *job(4)), afresh(unbroken(BARS), *job(4)[1:])
    for name in "a", "of_a", "last":
        assert column(rows, name) == column(fresh, name)
    assert column(rows, "of_b") == column(unbroken(*job(4)), "of_b")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([BARS], [rt.bars("20s", flush=False)]),
        ([BARS], [BARS, rt.only_where(ta.volume > 3)]),
        ([BARS, rt.only_where(ta.volume > 3)], [BARS]),
        (
            [BARS, ops.filter(lambda bar: bar.volume > 2)],
            [BARS, ops.filter(lambda b: b.volume > 3)],
        ),
        ([BARS], [BARS, ops.map(lambda bar: bar._replace(close=bar.high))]),
    ],
)
def test_all_after_other_rows_starts_afresh(old, new, run):
    mean = rt.with_indicators(mean=ta.sma(3))
    run(CUT, *old, mean)
    rows = run(None, *new, mean)
    given = unbroken(*new) if new[0] is BARS else afresh(TICKS[CUT:], *new)
    assert rows == afresh(given, mean)


def test_a_stock_function_may_read_any_field_that_has_changed(run):
    def job(length):
        chosen = ops.filter(lambda row: (row.a or 0) > row.close)
        return BARS, rt.with_indicators(a=ta.ema(length)), chosen, rt.with_indicators(m=ta.sma(3))

    run(CUT, *job(3))
    assert run(None, *job(4)) == afresh(unbroken(BARS), *job(4)[1:])


def test_a_change_in_one_branch_leaves_the_other_alone(tmp_path):
    def run(end, width):
        branches = (
            rt.live(lambda s=symbol: [t for t in TICKS[:end] if t.symbol == s]).pipe(
                rt.bars(own), rt.with_indicators(m=ta.sma(3))
            )
            for symbol, own in zip("ABC", ("10s", width, "10s"), strict=True)
        )
        return collect(
            reactivex.merge(*branches).pipe(rt.checkpoint(tmp_path, on_change="restart"))
        )

    run(CUT, "10s")
    rows, expected = run(None, "20s"), unbroken(BARS, rt.with_indicators(m=ta.sma(3)))
    for symbol in "AC":
        assert [r for r in rows if r.symbol == symbol] == [
            r for r in expected if r.symbol == symbol
        ]


@dataclass
class Count:
    seen: int = 0


def counted(count, bar):
    count.seen += 1
    return count, bar


def test_a_part_may_be_gone_with_the_class_of_its_state(run, monkeypatch):
    mean = rt.with_indicators(m=ta.sma(3))
    run(CUT, BARS, mean, rt.keyed_scan(counted, Count), rt.write_rows("/dev/null"))
    monkeypatch.delitem(globals(), "Count")
    assert run(None, BARS, mean, rt.write_rows("/dev/null")) == unbroken(BARS, mean)


def test_no_output_file_is_cut(tmp_path):
    def run(rows, *operators):
        ticks.write_text("".join(SAMPLE.read_text().splitlines(True)[:rows]))
        saving = rt.checkpoint(tmp_path / "saved", on_change="restart")
        return collect(rt.read_ticks(ticks).pipe(rt.bars("1min"), *operators, saving))

    ticks, lines, table, other = (
        tmp_path / name for name in ("t.csv", "o.jsonl", "o.csv", "p.csv")
    )
    one, two = rt.with_indicators(a=ta.ema(3)), rt.with_indicators(a=ta.ema(3), b=ta.sma(2))
    first = run(500, one, rt.write_rows(lines), rt.write_rows(table))
    before = table.read_text()
    with pytest.raises(StateError, match="name a new output file"):
        run(900, two, rt.write_rows(lines), rt.write_rows(table))
    other.write_text("symbol\nOLD\n")
    sinks = rt.write_rows(other, columns=["symbol"]), rt.write_rows(lines)
    second = run(900, two, *sinks, rt.write_rows(table, columns=list(first[0]._asdict())))
    assert table.read_text().startswith(before) and len(second) > 10
    assert len(table.read_text().splitlines()) == 1 + len(first + second)
    assert [json.loads(line)["a"] for line in lines.open()] == column(first + second, "a")
    assert other.read_text().split() == ["symbol", "OLD", *column(second, "symbol")]


def test_a_live_job_learns_of_a_file_with_other_columns_before_its_first_row(run, tmp_path):
    run(CUT, BARS, rt.write_rows(tmp_path / "o.csv"))
    with pytest.raises(OutputError, match="name another file"):
        run(0, BARS, rt.with_indicators(a=ta.ema(3)), rt.write_rows(tmp_path / "o.csv"))


def test_a_live_jobs_json_lines_go_on_with_other_fields(run, tmp_path):
    rows = []
    for end, name in (CUT, "a"), (None, "b"):
        rows += run(
            end, BARS, rt.with_indicators(**{name: ta.ema(3)}), rt.write_rows(tmp_path / "o.jsonl")
        )
    assert [list(json.loads(line)) for line in (tmp_path / "o.jsonl").open()] == [
        list(row._asdict()) for row in rows
    ]


def test_events_that_wait_for_a_webhook_outlive_a_change(run):
    with receiver((404, {})) as hook:
        with suppress(ServiceError):
            run(CUT, BARS, rt.post(hook.url))
        with pytest.raises(StateError, match=r"events wait in post\(\)"):
            run(0, BARS)
        run(0, rt.bars("20s"), rt.post(hook.url))
    assert [body["close"] for body in hook.taken] == column(afresh(TICKS[:CUT], BARS), "close")


def test_the_command_line_names_its_flag_and_says_what_it_kept(tmp_path):
    command = "run", SAMPLE, "--checkpoint", tmp_path
    assert cli(*command).returncode == 0
    assert "give --on-change restart" in cli(*command, "--fast", "5").stderr
    done = cli(*command, "--fast", "5", "--on-change", "restart")
    assert done.returncode == 0 and "Kept: read_ticks" in done.stderr and "afresh: " in done.stderr
