"""`on_spark`, on a cluster of two executor processes."""

import csv
import json
import os
import signal
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from reactivex import compose, operators

from rxtrading import (
    Health,
    ParameterError,
    Row,
    RxTradingError,
    backtest,
    bars,
    breakouts,
    close,
    emas,
    format_time,
    indicator,
    keyed_scan,
    literal_breakouts,
    macd,
    on_spark,
    paired_with,
    portfolio,
    read_bars,
    read_ticks,
    reorder,
    rolling,
    stateless,
    to_frame,
    with_indicators,
    with_timeframe,
    write_rows,
)
from rxtrading.indicators import account, hold, session
from tests.backtesting.test_with_other_features import synthetic_days
from tests.plain_loop import MINUTE, plain_bars, untidy_ticks
from tests.services import by_symbol
from tests.support import need, real_data, us_trades

pytestmark = [
    pytest.mark.spark,
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
]

SIGNAL = "symbol string, time string, side string"
OPEN = 1_381_138_200 * 10**9  # 2013-10-07T09:30:00


@pytest.fixture(scope="module")
def us_days():
    """The five real days, read by pandas."""
    days = map(pd.read_csv, us_trades())
    return [day.assign(time=pd.to_datetime(day.time).dt.as_unit("us")) for day in days]


class Job:
    """Parquet files in, JSON files out, and a checkpoint between."""

    def __init__(self, spark, folder):
        self._spark, self._folder, self._rows = spark, folder, 0
        (folder / "in").mkdir()

    def add(self, *frames):
        """Each frame is a file, with its rows shuffled: only `arrival` tells their order."""
        for frame in frames:
            frame = frame.assign(arrival=range(self._rows, self._rows + len(frame)))
            self._rows += len(frame)
            path = self._folder / "in" / f"{self._rows}.parquet"
            frame.sample(frac=1, random_state=0).to_parquet(path, index=False)
            os.utime(path, (self._rows, self._rows))  # Spark takes the oldest files first
        return self

    def ticks(self, files_at_once=2):
        folder = str(self._folder / "in")
        reader = self._spark.readStream.schema(self._spark.read.parquet(folder).schema)
        return reader.option("maxFilesPerTrigger", files_at_once).parquet(folder)

    def run(self, query, schema, files_at_once=2, **options):
        """All results so far, with those of each micro-batch after those of the one before."""
        results = on_spark(self.ticks(files_at_once), query, schema, order="arrival", **options)
        writer = results.writeStream.option("checkpointLocation", str(self._folder / "checkpoint"))
        output = self._folder / "out"
        writer.format("json").trigger(availableNow=True).start(str(output)).awaitTermination()
        committed = self._spark.read.text(str(output)).inputFiles()
        paths = sorted((output / Path(uri).name for uri in committed), key=os.path.getmtime)
        return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


@pytest.fixture
def job(spark, tmp_path):
    return Job(spark, tmp_path)


def test_signals_are_exact_after_a_restart_from_the_checkpoint(job, us_days, expected_signals):
    health = Health()
    so_far = job.add(*us_days[:2]).run(breakouts(), SIGNAL, health=health)
    assert by_symbol(so_far) == by_symbol(expected_signals[:5])

    signals = job.add(*us_days[2:]).run(breakouts(), SIGNAL, health=health)
    assert by_symbol(signals) == by_symbol(expected_signals)
    assert health.counts == {"events": 2_793_812, "bars": 2716, "signals": 16}


def test_a_custom_indicator_is_exact_after_an_executor_is_killed(job, us_days, tmp_path):
    need(sys.platform == "linux", "/proc, to find the executor")
    killed = tmp_path / "killed"
    # Each symbol's last trade of every ten seconds gives the closes that all trades give.
    days = [day.groupby(["symbol", day.time.dt.floor("10s")]).tail(1) for day in us_days]
    trades = pd.concat(days)
    trades.to_csv(tmp_path / "trades.csv", index=False)

    @indicator(start=0.0)
    def peak(highest, price):
        highest = max(highest, price)
        return highest, highest

    def kill_executor_once(bar):
        if bar.symbol == "SPY" and bar.start == OPEN + 3 * 1440 * MINUTE and not killed.exists():
            executor = os.getpid()
            while (
                b"CoarseGrainedExecutorBackend"
                not in Path(f"/proc/{executor}/cmdline").read_bytes()
            ):
                executor = int(
                    Path(f"/proc/{executor}/stat").read_text().rpartition(")")[2].split()[1]
                )
            killed.write_text(str(executor))
            os.kill(executor, signal.SIGKILL)  # an ancestor of this task, so one of our cluster
            os._exit(1)

    query = compose(emas(), with_indicators(drawdown=1 - close / peak(), m=macd()))
    numbers = [
        "open",
        "high",
        "low",
        "close",
        "volume",
        "ema_38",
        "ema_100",
        "drawdown",
        "m_signal",
    ]
    schema = "symbol string, start long, " + ", ".join(f"{name} double" for name in numbers)
    health = Health()
    rows = job.add(*days).run(
        compose(query, operators.do_action(kill_executor_once)), schema, health=health
    )

    assert not Path("/proc", killed.read_text()).exists()
    assert health.counts == {"events": len(trades), "bars": 2716}  # work done twice counts once
    found = pd.DataFrame(by_symbol(rows))
    alone = to_frame(read_ticks(tmp_path / "trades.csv").pipe(query)).astype({"start": "int64"})
    alone = alone.sort_values("symbol", kind="stable", ignore_index=True)[found.columns]
    pd.testing.assert_frame_equal(found, alone, check_exact=True)
    assert found.drawdown.equals(1 - found.close / found.groupby("symbol").close.cummax())
    with real_data("us-trades", "expected-emas.csv").open() as file:
        for expected in csv.DictReader(file):
            its = found[found.symbol == expected["symbol"]]
            assert len(its) == int(expected["bars"])
            assert its.ema_100.iloc[-1] == pytest.approx(float(expected["ema_100"]), rel=1e-12)


def test_the_sessions_clock_knows_a_half_day(job):
    times = pd.date_range(
        "2025-11-28 09:00", "2025-11-28 15:00", freq="10min", tz="America/New_York"
    )
    job.add(pd.DataFrame({"symbol": "A", "time": times.as_unit("us"), "price": 10.0}))
    query = compose(bars("1h", hours="XNYS"), with_indicators(left=session.minutes_to_close))
    assert [row["left"] for row in job.run(query, "left double")] == [150, 90, 30, 0]


def test_longer_bars_go_on_after_a_restart(job):
    times = pd.date_range("2025-11-28", periods=8, freq="30min", tz="UTC").as_unit("us")
    ticks = pd.DataFrame({"symbol": "A", "time": times, "price": [1.0, 2, 3, 4, 5, 6, 7, 8]})
    before = with_indicators(before=close.previous("1h").fill(0))
    query = compose(bars("30min"), before, with_timeframe("1h", hour=close))
    job.add(ticks[:4]).run(query, "before double, hour double")
    rows = job.add(ticks[4:]).run(query, "before double, hour double")
    pairs = sorted((row["before"], row.get("hour") or 0) for row in rows)
    assert pairs == [(0, 0), (0, 2), (2, 2), (2, 4), (4, 4), (4, 6), (6, 6)]


def test_untidy_ticks_of_many_symbols_give_the_bars_and_drops_of_a_plain_loop(job):
    ticks = untidy_ticks(1, count=20_000, symbols=300, step=MINUTE // 300)
    # After a gap, a shard's last tick waits for the next, so each symbol ends with two together.
    last = max(ticks, key=lambda tick: tick.time)._replace(price=1.0)
    ticks += [last._replace(symbol=f"S{number}") for number in range(300) for _ in range(2)]
    frame, health = pd.DataFrame(ticks), Health()
    job.add(*(frame[at : at + 5000] for at in range(0, len(frame), 5000)))
    numbers = "open double, high double, low double, close double, volume double"
    schema = f"symbol string, start long, {numbers}, end long, time long"
    rows = job.run(bars("5min"), schema, health=health)

    expected, _, drops = plain_bars(ticks, 5 * MINUTE, flush=False)
    assert [tuple(row.values()) for row in by_symbol(rows)] == sorted(expected)
    assert health.drops == drops and drops["late"] and drops["bad price"]


@pytest.mark.parametrize(
    "times",
    [
        pd.Series(["2013-10-07T09:30:00.250", None, "2013-10-07 13:30:01Z"]),
        pd.Series([OPEN // 10**6 + 4 * 3_600_000 + ms for ms in (250, 0, 1000)], dtype="Int64"),
        pd.Series(
            ["2013-10-07 13:30:00.250", None, "2013-10-07 13:30:01.000"], dtype="M8[us, UTC]"
        ),
        pd.Series([OPEN // 10**9 + 4 * 3600 + seconds for seconds in (0.25, 0, 1)]),
    ],
    ids=["text", "epoch milliseconds", "timestamp", "epoch seconds as doubles"],
)
def test_each_type_of_time_is_read_and_a_row_without_one_is_counted(job, times):
    health = Health()
    job.add(
        pd.DataFrame({"symbol": "IBM", "time": times.mask(times.index == 1), "price": [1, 2, 4]})
    )
    schema = "time timestamp, average double"
    assert job.run(rolling(2), schema, timezone="America/New_York", health=health) == [
        {"time": "2013-10-07T13:30:00.250Z", "average": 1.0},
        {"time": "2013-10-07T13:30:01.000Z", "average": 2.5},
    ]
    assert health.drops == {"malformed": 1}


@pytest.mark.parametrize(
    ("time", "written"),
    [
        ("2026-03-06 09:30:00", "2026-03-06T09:30:00.000"),
        (1.7727894e9, "2026-03-06T09:30:00.000+00:00"),
    ],
)
def test_a_time_leaves_as_it_came_and_a_missing_volume_as_null(job, time, written):
    job.add(pd.DataFrame({"symbol": ["IBM"], "time": time, "price": 1.0}))
    rows = job.run(operators.filter(bool), "time string, price double, volume double")
    assert rows == [{"time": written, "price": 1.0}]


def test_state_lasts_between_micro_batches_and_serves_only_its_own_query(job):
    def count(seen, tick):
        return seen + 1, Row(symbol=tick.symbol, time=tick.time, seen=seen or None)

    job.add(*(pd.DataFrame({"symbol": ["A", "é"], "time": OPEN + n, "price": 1.0}) for n in (1, 2)))
    rows = job.run(keyed_scan(count, 0), "symbol string, time string, seen long", files_at_once=1)
    assert Counter((row["time"], row.get("seen")) for row in rows) == {
        (format_time(OPEN + 1, "UTC"), None): 2,
        (format_time(OPEN + 2, "UTC"), 1): 2,
    }

    job.add(pd.DataFrame({"symbol": ["A"], "time": OPEN + 3, "price": 1.0}))
    with pytest.raises(Exception, match="the saved state is from another pipeline"):
        job.run(breakouts(), "symbol string, time string")


def test_bars_are_input_too(job):
    starts = pd.date_range("2024-03-04 09:00", periods=4, freq="30min", tz="UTC", unit="us")
    prices = {
        "open": [1, 3, 5, 4],
        "high": [4, 6, 7, 5],
        "low": [1, 2, 4, 3],
        "close": [3, 5, 4, 3],
    }
    frame = pd.DataFrame({"symbol": "IBM", "start": starts, **prices, "volume": 10})
    job.add(frame[:3], frame[3:])
    schema = "start string, open double, high double, low double, close double, volume double"
    rows = job.run(bars("1h"), schema, files_at_once=1, width="30min")
    assert [tuple(row.values()) for row in rows] == [
        ("2024-03-04T09:00:00.000+00:00", 1, 6, 1, 5, 20),
        ("2024-03-04T10:00:00.000+00:00", 5, 7, 3, 3, 20),
    ]
    with pytest.raises(ParameterError, match="for bars, give their width"):
        job.run(bars("1h"), schema)


def test_stops_and_the_account_go_on_after_a_restart(job):
    frame = synthetic_days(60).rename(columns={"date": "start"})
    frame["start"] = frame.start.dt.tz_localize("UTC").dt.as_unit("us")
    position = hold(close > close.lag(), account.bars_held >= 4)
    query = backtest(position, stop=3, take=5, trail=4, limit=close, cost_bps=2)
    names = ["target", "units", "fill_price", "cost", "pnl"]
    schema = "symbol string, " + ", ".join(f"{name} double" for name in names)
    job.add(frame[:50]).run(query, schema, width="1d")
    rows = job.add(frame[50:100], frame[100:]).run(query, schema, files_at_once=1, width="1d")
    alone = to_frame(read_bars(frame).pipe(query)).sort_values("symbol", kind="stable")
    assert alone.fill_price.count() > 30
    found = pd.DataFrame(by_symbol(rows))[names]
    pd.testing.assert_frame_equal(found, alone[names].reset_index(drop=True), check_exact=True)


def test_an_operator_that_is_vouched_for_runs_on_the_executors(job):
    job.add(pd.DataFrame({"symbol": ["IBM", "KO"], "time": OPEN, "price": [1.0, 2.0]}))
    twice = stateless(operators.flat_map(lambda tick: [tick, tick]))
    assert sorted(row["price"] for row in job.run(twice, "price double")) == [1, 1, 2, 2]


def test_a_field_that_the_results_lack_is_named(job):
    job.add(pd.DataFrame({"symbol": ["IBM"], "time": OPEN, "price": 1.0}))
    with pytest.raises(Exception, match="the schema names 'mean', but the query's results have"):
        job.run(rolling(2), "mean double")


def test_a_frame_that_will_not_do_is_refused_at_once(job, spark):
    ticks = job.add(pd.DataFrame({"symbol": ["IBM"], "time": OPEN, "price": 1.0})).ticks()
    for frame, order, reason in [
        (spark.range(1), "id", "must be a streaming DataFrame"),
        (ticks.drop("price"), "arrival", "no column 'price'"),
        (ticks.withColumn("time", ticks.time.cast("float")), "arrival", "read it as a double"),
        (ticks, "offset", "no column 'offset'"),
        (ticks, [], "at least one column"),
    ]:
        with pytest.raises(ParameterError, match=reason):
            on_spark(frame, breakouts(), SIGNAL, order=order)


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        (breakouts(watermark="1min"), "watch all symbols at once"),
        (compose(bars(), operators.filter(bool), paired_with("SPY")), "needs the bars of 'SPY'"),
        (compose(bars(), portfolio(1)), "portfolio shares one account"),
        (compose(bars(watermark="0s"), portfolio(1)), "portfolio shares one account"),
        (reorder("1s", across_symbols=True), "not keyed by symbol"),
        (compose(bars(), write_rows()), "all symbols' rows in one place"),
        (literal_breakouts(), "keeps its state in stock operators"),
        (compose(operators.scan(max), bars()), "ops.scan.* may hold state"),
        (compose(bars(), operators.pairwise()), "ops.pairwise.* may hold state"),
        (operators.take(5), "ops.take.* may hold state"),
    ],
)
def test_a_query_that_cannot_be_sharded_is_refused_with_the_reason(with_spark, query, reason):
    with pytest.raises(ParameterError, match=reason):
        on_spark(None, query, SIGNAL, order="arrival")


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(RxTradingError, match=r'pip install "\.\[spark\]"'):
        on_spark(None, breakouts(), SIGNAL, order="arrival")


def test_a_task_keeps_to_its_own_core(spark):
    def threads_here(_):
        import os

        from rxtrading.core.system.threads import LIMIT, thread_count

        os.environ[LIMIT] = "4"
        try:
            return thread_count()
        finally:
            del os.environ[LIMIT]

    assert spark.sparkContext.parallelize(range(2), 2).map(threads_here).collect() == [1, 1]
