"""Random pipelines of our operators, stock ones and foreign ones, on random cuts into batches."""

import itertools
import random

import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.scheduler import ImmediateScheduler

import rxtrading as rt
from rxtrading.core.streams import stock
from rxtrading.indicators import close, sma, vwap
from tests.core.streams.parts import (
    NEW_YORK,
    all_but_every_third,
    dropping_the_scheduler,
    given,
    pass_through,
)
from tests.support import collect

SEEDS = range(100)
MINUTE = 60 * 10**9


def value(event):
    return event.close if hasattr(event, "close") else event.price


def scaled(event, factor):
    name = "close" if hasattr(event, "close") else "price"
    return event._replace(**{name: value(event) * factor})


def fed_back(source):
    """Stops passing events on once its own output has said so through a subject, three times."""

    def subscribe(_scheduler):
        fills = rx.Subject()

        def step(filled, event):
            return (
                (filled + 1, None) if event == "fill" else (filled, None if filled > 2 else event)
            )

        return source.pipe(
            ops.finally_action(fills.on_completed),
            ops.merge(fills),
            rt.keyed_scan(step, 0, key=None),
            ops.do_action(lambda event: value(event) > 104 and fills.on_next("fill")),
        )

    return rx.defer(subscribe)


def ended_from_below(source):
    def subscribe(_scheduler):
        stop = rx.Subject()
        return source.pipe(
            ops.take_until(stop),
            rt.keyed_scan(lambda count, event: (count + 1, (count, event)), 0, key=None),
            ops.map(lambda pair: (pair[0] == 40 and stop.on_next(1)) or pair[1]),
        )

    return rx.defer(subscribe)


def flattened(mapper):
    return ops.flat_map(lambda each: rx.from_iterable(mapper(each), ImmediateScheduler()))


ANYWHERE = {
    "only_where": rt.only_where(close > 96),
    "keyed_scan": rt.keyed_scan(lambda n, event: (n + 1, scaled(event, 1 + n % 2 / 64)), 0),
    "map": ops.map(lambda event: scaled(event, 1.03125)),
    "filter": ops.filter(lambda event: value(event) < 108),
    "pure map": ops.map(lambda event: event._replace(volume=event.volume + 1)),
    "pure filter": ops.filter(lambda event: event.time // 10**9 % 7),
    "do_action": ops.do_action(id),
    "share": ops.share(),
    "publish": ops.publish(lambda both: rx.merge(both, both.pipe(ops.filter(lambda _: False)))),
    "scan": ops.scan(lambda last, event: scaled(event, 1 + (value(last) > 100) / 64)),
    "take": ops.take(70),
    "skip": ops.skip(3),
    "pairwise": rx.compose(ops.pairwise(), ops.map(lambda pair: pair[0])),
    "distinct_until_changed": ops.distinct_until_changed(lambda event: event.symbol),
    "buffer": rx.compose(ops.buffer_with_count(4), flattened(list)),
    "concat": ops.concat(given()),
    "merge": ops.merge(given()),
    "merge in time": lambda source: rt.merge(source, given()),
    "retry": ops.retry(2),
    "catch": ops.catch(lambda *_: given()),
    "defer": lambda source: rx.defer(lambda _: source),
    "pass_through": pass_through,
    "dropping_the_scheduler": dropping_the_scheduler,
    "all_but_every_third": all_but_every_third,
    "stateless": rt.stateless(pass_through),
    "stateless flat_map": rt.stateless(flattened(lambda event: [event] * (value(event) > 94))),
    "fed_back": fed_back,
    "ended_from_below": ended_from_below,
}
SAVABLE = {"only_where", "keyed_scan", "merge in time", "stateless", "stateless flat_map"}
SAVABLE_IF_RECOGNISED = {
    "map",
    "filter",
    "pure map",
    "pure filter",
    "do_action",
    "share",
    "publish",
    "merge",
}
LAST = {
    "days": rt.bars("1d", flush=False),
    "vwap": rt.with_indicators(vwap=vwap(), mean=sma(3)),
}


def draw(seed, names=tuple(ANYWHERE)):
    """Return some ticks over several days, the names of the operators, and the pipeline."""
    rng = random.Random(seed)
    times = itertools.accumulate((rng.randint(1, 59) * MINUTE for _ in range(160)), initial=0)
    start = rt.parse_time("2026-03-02")
    ticks = [rt.Tick(rng.choice("AB"), start + at, rng.randint(90, 110) + 0.5, 1.0) for at in times]
    chosen = rng.choices(names, k=rng.randint(1, 4))
    operators = [ANYWHERE[name] for name in chosen]
    if rng.random() < 0.5:
        operators.insert(rng.randint(0, len(chosen)), rt.bars("10min", flush=False))
    operators.append(LAST[rng.choice(list(LAST))])
    piped = [rng.random() < 0.6 for _ in operators]

    def pipeline(source):
        for operator, is_piped in zip(operators, piped, strict=True):
            source = source.pipe(operator) if is_piped else operator(source)
        return source

    return ticks, chosen, pipeline


def cut(ticks, seed):
    rng = random.Random(seed)
    edges = [0, *sorted(rng.sample(range(1, len(ticks)), rng.randint(2, 12))), len(ticks)]
    return [rt.TickBatch.of(*zip(*ticks[a:b], strict=True)) for a, b in itertools.pairwise(edges)]


def one_at_a_time(ticks, pipeline):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stock, "ENABLED", False)
        return collect(pipeline(given(*([tick] for tick in ticks), schema=NEW_YORK)))


@pytest.mark.slow
def test_batches_give_what_single_events_give(recognition):
    results = 0
    for seed in SEEDS:
        ticks, names, pipeline = draw(seed)
        rows = collect(pipeline(given(*cut(ticks, seed), schema=NEW_YORK)))
        assert rows == one_at_a_time(ticks, pipeline), (seed, names)
        days = {rt.format_time(row.start)[11:16] for row in rows if not hasattr(row, "vwap")}
        assert days <= {"05:00"}, (seed, names)  # New York's midnight
        results += bool(rows)
    assert results > 0.9 * len(SEEDS)


@pytest.mark.slow
def test_under_a_checkpoint_it_is_refused_when_built_or_equals_an_unbroken_run(
    recognition, tmp_path
):
    savable = SAVABLE | (SAVABLE_IF_RECOGNISED if recognition else set())
    resumed = refused = 0
    for seed in SEEDS:
        likely = sorted(SAVABLE | SAVABLE_IF_RECOGNISED)
        ticks, names, pipeline = draw(seed, likely if seed % 2 else tuple(ANYWHERE))
        batches, saving = cut(ticks, seed), rt.checkpoint(tmp_path / str(seed), every="1h")
        ends = [1, len(batches) // 2, len(batches)]
        try:
            runs = [pipeline(given(*batches[:n], schema=NEW_YORK)).pipe(saving) for n in ends]
        except rt.StateError:
            assert not savable.issuperset(names), (seed, names)
            refused += 1
            continue
        rows = [row for run in runs for row in collect(run)]
        assert rows == one_at_a_time(ticks, pipeline), (seed, names)
        resumed += 1
    assert min(resumed, refused) > 10
