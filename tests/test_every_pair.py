"""Every operator after every other, on files of ticks, bars and quotes.

A pair is refused when it is built, or it gives the same rows in every way that it can be run:
whole, around a stock operator, cut short under a checkpoint, and shard by shard as on Spark.
"""

import itertools
import json
import random

import pytest
import reactivex
from reactivex import compose
from reactivex import operators as ops

import rxtrading as rt
from rxtrading.core.streams.feed import Feed
from rxtrading.core.streams.stream import bursts_of, schema_of
from rxtrading.indicators import account, across, close, ema, hold, moving, sma, taken, volume
from rxtrading.patterns import step
from tests.support import collect, public_operators

START = rt.parse_time("2026-03-02T14:30:00")
# Every pair reads the files seven times, so they are only long enough for each pair to give rows.
STEP, STEPS_PER_FILE = 30 * 10**9, 14
READERS = {
    "ticks": rt.read_ticks,
    "bars": lambda *paths: rt.read_bars(*paths, width="30s"),
    "quotes": rt.read_quotes,
}
HEADERS = {"ticks": "price,volume", "bars": "open,high,low,close,volume", "quotes": "bid,ask"}

TIMED = hold(close > sma(2), account.bars_held >= 2)
# Each is given a word for the fields that it adds, and the files of quotes.
OPERATORS = {
    "across_symbols": lambda n, _: rt.across_symbols(close, **{n: "rank"}),
    "backtest": lambda *_: rt.backtest(close > sma(2), cost_bps=1),
    "backtest with stops": lambda *_: rt.backtest(TIMED, stop=0.04 * close, take=6, trail=5),
    "bars": lambda *_: rt.bars("1min", flush=True),
    "bars with hours": lambda *_: rt.bars("2min", hours="14:31-21:00"),
    "bars with a watermark": lambda *_: rt.bars("1min", watermark="30s"),
    "breakouts": lambda *_: rt.breakouts("2min", 2, 3),
    "crossovers": lambda *_: rt.crossovers(close, ema(2)),
    "emas": lambda *_: rt.emas("2min", 2, 3),
    "gaps": lambda *_: rt.gaps("20s"),
    "keyed_scan": lambda *_: rt.keyed_scan(lambda n, event: (n + 1, event if n % 9 else None), 0),
    "match": lambda *_: rt.match(step("one", lambda _: True).then(step("two", lambda _: True))),
    "match expressions": lambda *_: rt.match(
        step("one", sma(2).fill(1) > 0).then(step("two", close > taken("one").min(close) - 99))
    ),
    "match across": lambda *_: rt.match(step("top", across.rank(close).fill(1) > 0).times(2)),
    "only_live": lambda *_: rt.only_live(),
    "only_trades": lambda *_: rt.only_trades(),
    "only_where": lambda *_: rt.only_where(close > 0),
    "paced": lambda *_: rt.paced(1e9),
    "paired_with": lambda n, _: rt.paired_with("A", prefix=n),
    "portfolio": lambda *_: rt.portfolio(TIMED, size=0.6, stop=5, cost_bps=1, borrow_bps=100),
    "portfolio rebalanced": lambda *_: rt.portfolio(
        across.demean(account.units * close + close), rebalance="4min", lot=1
    ),
    "reorder": lambda *_: rt.reorder("1min"),
    "reservoir": lambda *_: rt.reservoir(3),
    "rolling": lambda *_: rt.rolling(3),
    "tick_bars": lambda *_: rt.tick_bars(3),
    "volume_bars": lambda *_: rt.volume_bars(10),
    "windows": lambda n, _: rt.windows(rt.tumbling("2min"), **{n: moving("mean")}),
    "windows by count": lambda n, _: rt.windows(rt.by_count(4, every=2), **{n: moving("max")}),
    "with_indicators": lambda n, _: rt.with_indicators(**{n: ema(3) * volume}),
    "with_indicators across": lambda n, _: rt.with_indicators(**{n: across.rank(sma(2))}),
    "with_quotes": lambda _, quotes: rt.with_quotes(rt.read_quotes(*quotes)),
    "with_timeframe": lambda n, _: rt.with_timeframe("4min", **{n: sma(2)}),
}
NO_ROWS = {
    ("paired_with", "paired_with"),  # the first takes the reference's bars
    ("reservoir", "keyed_scan"),  # one sample for each symbol, and these need two events
    ("reservoir", "match"),
    ("reservoir", "gaps"),
}
RUN_ELSEWHERE = {
    *("checkpoint", "live_console", "monitor", "post", "serve_metrics"),  # pass all on unchanged
    *("write_kafka", "write_rows", "stateless"),
    *("answers", "literal_answers", "literal_breakouts", "literal_emas"),  # the challenge's own
    *("cleaned_records", "dividend_findings", "price_earnings", "sector_alerts"),  # other records
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Three files of each kind, which are three batches: synthetic, with a few events missing."""
    folder, rng, paths = tmp_path_factory.mktemp("market"), random.Random(1), {}
    for (kind, header), part in itertools.product(HEADERS.items(), range(3)):
        lines = [f"symbol,time,{header}"]
        steps = range(part * STEPS_PER_FILE, (part + 1) * STEPS_PER_FILE)
        for at, symbol in itertools.product(steps, "ABC"):
            low, one, other, high = sorted(rng.randint(9000, 11000) / 100 for _ in range(4))
            size = rng.randint(1, 9)
            values = {"ticks": (one, size), "bars": (one, high, low, other, size)}
            cells = symbol, rt.format_time(START + at * STEP), *values.get(kind, (low, high))
            lines += [",".join(map(str, cells))] * (rng.random() > 0.05)
        paths.setdefault(kind, []).append(folder / f"{kind}-{part}.csv")
        paths[kind][-1].write_text("\n".join(lines) + "\n")
    return paths


class Crash(Exception):
    pass


def crashing_after(count):
    seen = itertools.count(1)

    def crash(_):
        if next(seen) > count:
            raise Crash

    return ops.do_action(crash)


def shown(events):
    return [repr(event) for event in events]


def by_symbol(events):
    return shown(sorted(events, key=lambda event: event.symbol))


def resumed(source, query, rows, folder):
    """The lines written by a run that crashes after some `rows` and is run again, or a refusal."""
    output = folder / "resumed.jsonl"
    saved = rt.write_rows(output), rt.checkpoint(folder / "state", every="0s")
    with pytest.raises(Crash):
        collect(source.pipe(query, crashing_after(rows), *saved))
    collect(source.pipe(query, crashing_after(10**9), *saved))
    return output.read_text()


def sharded(source, query):
    """The results of each symbol by itself, with the state saved between batches, or `None`."""
    bursts, schema, results = collect(bursts_of(source)), schema_of(source), []
    with Feed(query, None, schema) as feed:
        if any(part.across_symbols or part.unsavable for part in feed.scope.parts):
            return None  # which is how Spark refuses it
    for symbol in "ABC":
        saved = None
        for burst in bursts:
            with Feed(query, saved, schema) as feed:
                mine = [at for at, event in enumerate(burst) if event.symbol == symbol]
                results += feed.push(burst.take(mine))
                saved = json.loads(json.dumps(feed.save()))
        with Feed(query, saved, schema) as feed:
            results += feed.finish()
    return [event for burst in results for event in burst]


def built(source, query):
    try:
        return source.pipe(query)
    except rt.RxTradingError:
        return None


def until_the_end(source, query, folder):
    """The lines of an unbroken run under a checkpoint, which leaves the last windows open."""
    output = folder / "whole.jsonl"
    collect(source.pipe(query, rt.write_rows(output), rt.checkpoint(folder / "unbroken")))
    return output.read_text()


def check(kind, names, files, folder):
    """How many rows the operators give, or `None` if they are refused."""
    source = READERS[kind](*files[kind])
    made = [OPERATORS[name](word, files["quotes"]) for name, word in zip(names, "xy", strict=False)]
    query = compose(*made)
    if (pipeline := built(source, query)) is None:
        return None
    whole = collect(pipeline)
    of_each_symbol = by_symbol(whole)

    filtered = source.pipe(*made[:-1], ops.filter(lambda _: True), made[-1])
    assert shown(collect(filtered)) == shown(whole)
    # These may hide the watermark, and what is held then leaves in another order among symbols.
    mapped = source.pipe(*made[:-1], ops.map(lambda event: event), made[-1])
    assert by_symbol(collect(mapped)) == of_each_symbol
    if (unmarked := built(reactivex.concat(reactivex.empty(), source), query)) is not None:
        assert by_symbol(collect(unmarked)) == of_each_symbol

    if lines := until_the_end(source, query, folder):
        assert resumed(source, query, lines.count("\n") * 2 // 3, folder) == lines
    if (apart := sharded(source, query)) is not None:
        assert by_symbol(apart) == of_each_symbol
    return len(whole)


def test_every_public_operator_is_here():
    assert public_operators() - RUN_ELSEWHERE == {name.split()[0] for name in OPERATORS}


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.slow
def test_an_operator_gives_rows_after_some_reader_and_is_refused_by_the_rest(
    name, files, tmp_path_factory
):
    rows = [check(kind, [name], files, tmp_path_factory.mktemp("run")) for kind in READERS]
    assert any(rows)
    assert 0 not in rows


@pytest.mark.slow
@pytest.mark.parametrize("second", OPERATORS)
@pytest.mark.parametrize("first", OPERATORS)
@pytest.mark.parametrize("kind", READERS)
def test_a_pair_works_in_every_way_or_is_refused_when_built(kind, first, second, files, tmp_path):
    try:
        rows = check(kind, [first, second], files, tmp_path)
    except (rt.InputError, rt.ParameterError) as error:
        # Only the events can show what a user's scan emits, or where a bar of trades ends.
        if first != "keyed_scan" and "does not fit in one window" not in str(error):
            raise
    else:
        assert (rows == 0) == ((first, second) in NO_ROWS and rows is not None)
