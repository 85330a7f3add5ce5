"""The local service, as a client made of protobuf's own messages finds it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
import reactivex
from google.protobuf.message_factory import GetMessageClass

from rxtrading import (
    InputError,
    ServiceError,
    Tick,
    answers,
    breakouts,
    literal_answers,
    synthetic_market,
)
from rxtrading.apps.challenge import challenger_pb2 as pb
from rxtrading.challenger import LocalService, challenge
from tests.support import collect

MARKET = synthetic_market(2500, symbols=30)


@contextmanager
def connected(ticks=MARKET, **options):
    direct = [("grpc.enable_http_proxy", 0)]
    with (
        LocalService(ticks, **options) as service,
        grpc.insecure_channel(service.address, direct) as channel,
    ):
        calls = {
            method.name: channel.unary_unary(
                f"/Challenger.Challenger/{method.name}",
                lambda request: request.SerializeToString(),
                GetMessageClass(method.output_type).FromString,
            )
            for method in pb.DESCRIPTOR.services_by_name["Challenger"].methods
        }
        yield service, SimpleNamespace(**calls)


def started(stub, kind="test", queries=(pb.Q1, pb.Q2)):
    wanted = pb.BenchmarkConfiguration(benchmark_name="n", benchmark_type=kind, queries=queries)
    benchmark = stub.createNewBenchmark(wanted)
    stub.startBenchmark(benchmark)
    return benchmark


def all_batches(stub, benchmark):
    batches = [stub.nextBatch(benchmark)]
    while not batches[-1].last:
        batches.append(stub.nextBatch(benchmark))
    return batches


def assert_refused(call, request):
    with pytest.raises(grpc.RpcError) as raised:
        call(request)
    assert raised.value.code() == grpc.StatusCode.FAILED_PRECONDITION


def test_it_hands_out_the_ticks_in_numbered_batches_then_empty_ones():
    with connected() as (service, stub):
        assert service.address.startswith("127.0.0.1:")
        benchmark = started(stub)
        batches = all_batches(stub, benchmark)
        assert stub.nextBatch(benchmark) == stub.nextBatch(benchmark) == pb.Batch(last=True)
    assert [(b.seq_id, len(b.events)) for b in batches] == [(0, 1000), (1, 1000), (2, 500)]
    events = [event for batch in batches for event in batch.events]
    assert [(e.symbol, e.last_trade.ToNanoseconds(), e.last_trade_price) for e in events] == [
        (symbol, time, np.float32(price)) for symbol, time, price, _ in collect(MARKET)
    ]
    # A synthetic index is an I and five letters.
    assert all(e.security_type == (e.symbol.index(".") == 6) for e in events)


@pytest.mark.parametrize(
    ("kind", "options", "sizes"),
    [
        ("evaluation", {}, [10_000, 10_000]),
        ("Evaluation", {}, [10_000, 10_000]),
        ("test", {"batch_size": 15_000}, [15_000, 5_000]),
        ("test", {"preload": True}, [10_000, 10_000]),
    ],
)
def test_the_last_batch_carries_events_whatever_the_batch_size(kind, options, sizes):
    with connected(synthetic_market(20_000), **options) as (_, stub):
        assert [len(batch.events) for batch in all_batches(stub, started(stub, kind))] == sizes


@pytest.mark.parametrize("preload", [False, True])
def test_lookups_are_drawn_anew_for_each_batch_and_the_same_for_each_benchmark(preload):
    with connected(batch_size=10, preload=preload) as (_, stub):
        first, second = all_batches(stub, started(stub)), all_batches(stub, started(stub))
    assert first == second
    assert {len(batch.lookup_symbols) for batch in first} == set(range(5, 20))
    assert all(len({*batch.lookup_symbols}) == len(batch.lookup_symbols) for batch in first)
    assert len({tuple(batch.lookup_symbols) for batch in first}) == 250


def test_concurrent_calls_get_each_batch_once():
    with connected(batch_size=25) as (_, stub), ThreadPoolExecutor(8) as pool:
        batches = list(pool.map(stub.nextBatch, [started(stub)] * 110))
    assert sorted(batch.seq_id for batch in batches if batch.events) == list(range(100))


def test_a_bad_token_or_no_queries_is_a_failed_precondition():
    with connected(token="sécret") as (_, stub):
        assert_refused(stub.createNewBenchmark, pb.BenchmarkConfiguration(token="é", queries=[0]))
        assert_refused(stub.createNewBenchmark, pb.BenchmarkConfiguration(token="sécret"))
        assert stub.createNewBenchmark(pb.BenchmarkConfiguration(token="sécret", queries=[0])).id


def test_an_unknown_unstarted_or_ended_benchmark_is_a_failed_precondition():
    with connected() as (_, stub):
        unstarted = stub.createNewBenchmark(pb.BenchmarkConfiguration(queries=[0]))
        ended = started(stub)
        stub.endBenchmark(ended)
        for benchmark in (pb.Benchmark(id=1), unstarted, ended):
            assert_refused(stub.nextBatch, benchmark)
            assert_refused(stub.resultQ1, pb.ResultQ1(benchmark_id=benchmark.id))
            assert_refused(stub.resultQ2, pb.ResultQ2(benchmark_id=benchmark.id))
            assert_refused(stub.endBenchmark, benchmark)
        assert_refused(stub.startBenchmark, ended)


def test_abandoned_benchmarks_make_way_and_leave_no_thread():
    with connected(synthetic_market(10**9, symbols=30)) as (_, stub):
        benchmarks = []
        for _ in range(17):
            benchmarks.append(started(stub))
            stub.nextBatch(benchmarks[-1])
        assert_refused(stub.nextBatch, benchmarks[0])
        assert stub.nextBatch(benchmarks[1]).seq_id == 1
    for thread in threading.enumerate():
        if thread.name == "rxtrading-replay":
            thread.join(60)
            assert not thread.is_alive()


def test_the_score_has_each_querys_latency_and_missing_results():
    with connected() as (service, stub):
        benchmark = started(stub)
        all_batches(stub, benchmark)
        time.sleep(0.05)
        for seq_id in (0, 0, 2, 7, -1):
            stub.resultQ1(pb.ResultQ1(benchmark_id=benchmark.id, batch_seq_id=seq_id))
        stub.endBenchmark(benchmark)
        q1, q2 = collect(service.scores())
    assert q1[:4] == ("n", "Q1", 3, 1500)  # the events of batches 0 and 2
    assert (q2.events, q2.events_per_second) == (0, 0)
    assert 50 <= q1.p50_ms <= q1.p90_ms <= q1.p99_ms <= 1000 * q1.seconds
    assert q1.events_per_second == 1500 / q1.seconds
    assert (q1.missing, q1.wrong, q2.query, q2.missing, q2.p90_ms) == (1, None, "Q2", 3, None)


@pytest.mark.parametrize(
    ("answering", "wrong"),
    [
        (answers(breakouts()), [False, False]),
        (answers(breakouts(fast=39)), [True, True]),
        (answers(breakouts(), keep=1), [False, True]),
    ],
    ids=["right", "another EMA", "too few signals"],
)
@pytest.mark.slow
def test_the_check_tells_right_results_from_wrong(answering, wrong):
    # A batch is shorter than a bar, so a crossover that comes a bar late is missed.
    market = synthetic_market(40_000, symbols=3)
    with LocalService(market, check=literal_answers(), batch_size=80) as service:
        collect(challenge(service.address, answering, token="", prefetch=1, timeout="60s"))
        assert [score.wrong > 0 for score in collect(service.scores())] == wrong


def third_party(stub, spoil=lambda q1, q2: None):
    """A client written from the challenge's text alone, with habits that are not ours.

    It computes in float32, sorts its symbols backwards, leaves out those with no bar, and gives
    the newest crossover first, at its window's start.
    """
    benchmark, window, close, emas, signals = started(stub), {}, {}, {}, {}
    for batch in all_batches(stub, benchmark):
        for event in batch.events:
            symbol, now = event.symbol, event.last_trade.seconds // 300
            if now > window.setdefault(symbol, now):
                old = emas.get(symbol, np.zeros(2, np.float32))
                new = emas[symbol] = old + np.float32([2 / 39, 2 / 101]) * (close[symbol] - old)
                if np.sign(new[0] - new[1]) not in (0, np.sign(old[0] - old[1])):
                    signal = pb.CrossoverEvent(symbol=symbol, security_type=event.security_type)
                    signal.signal_type, signal.ts.seconds = (
                        int(new[0] < new[1]),
                        window[symbol] * 300,
                    )
                    signals[symbol] = [signal, *signals.get(symbol, [])][:3]
            window[symbol], close[symbol] = now, np.float32(event.last_trade_price)
        ids = {"benchmark_id": benchmark.id, "batch_seq_id": batch.seq_id}
        q1, q2 = pb.ResultQ1(**ids), pb.ResultQ2(**ids)
        for symbol in sorted(emas.keys() & batch.lookup_symbols, reverse=True):
            q1.indicators.add(symbol=symbol, ema_38=emas[symbol][0], ema_100=emas[symbol][1])
            q2.crossover_events.extend(signals.get(symbol, []))
        if batch.last:
            spoil(q1, q2)
        stub.resultQ1(q1), stub.resultQ2(q2)
    stub.endBenchmark(benchmark)


# A bar for each tick. A and B rise, fall and rise again, and C closes no window.
SWINGS = [Tick("C", 0, 5.0)] + [
    Tick(symbol, bar * 300 * 10**9, price * (1 if 60 <= bar < 160 else 10))
    for bar in range(220)
    for symbol, price in [("A", 10.5), ("B", 7.25)]
]


def checked(*spoil):
    ticks = reactivex.from_iterable(SWINGS)
    with connected(ticks, check=literal_answers(), batch_size=100) as (service, stub):
        third_party(stub, *spoil)
        return [(score.wrong, score.missing) for score in collect(service.scores())]


def test_a_right_client_with_other_habits_passes_and_they_are_reported_apart(caplog):
    assert checked() == [(0, 0), (0, 0)]
    assert "Q2: 5 results came with other crossover times" in caplog.text
    assert "Q1: 5 results came with or without symbols that have no bar" in caplog.text
    assert "came in another order" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "wrong"),
    [
        (lambda q1, q2: q1.indicators.pop(), (1, 0)),
        (lambda q1, q2: q1.indicators.append(q1.indicators[0]), (1, 0)),
        (lambda q1, q2: q1.indicators.add(symbol="UNASKED"), (1, 0)),
        (
            lambda q1, q2: setattr(q1.indicators[0], "ema_38", q1.indicators[0].ema_38 * 1.0001),
            (1, 0),
        ),
        (lambda q1, q2: q2.crossover_events.pop(), (0, 1)),
        (lambda q1, q2: setattr(q2.crossover_events[0], "signal_type", 1), (0, 1)),
    ],
)
def test_what_the_protocol_fixes_is_still_judged(spoil, wrong):
    assert checked(spoil) == [(count, 0) for count in wrong]


def test_input_that_fails_midway_fails_the_client_and_the_scores():
    ticks = reactivex.concat(
        reactivex.from_iterable(Tick("A", time, 1.0) for time in range(50)),
        reactivex.throw(InputError("day.csv, line 52: no price")),
    )
    with LocalService(ticks, batch_size=10) as service:
        with pytest.raises(ServiceError, match="line 52"):
            collect(challenge(service.address, answers(breakouts()), token="", timeout="60s"))
        with pytest.raises(InputError, match="line 52"):
            collect(service.scores())


def test_input_without_prices_is_refused_before_listening():
    with pytest.raises(InputError, match="no prices"), LocalService(reactivex.empty()):
        pass


def test_a_port_that_is_taken_is_refused():
    with LocalService(MARKET) as first:
        port = int(first.address.split(":")[1])
        with pytest.raises(ServiceError, match="port is taken"), LocalService(MARKET, port=port):
            pass
