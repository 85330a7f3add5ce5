"""The client against a service made of protobuf's own messages, which can be told to misbehave."""

import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from reactivex import compose, operators

from rxtrading import (
    Health,
    ParameterError,
    ServiceError,
    answers,
    breakouts,
    monitor,
    synthetic_market,
)
from rxtrading.apps.challenge import challenger_pb2 as pb
from rxtrading.challenger import LocalService, challenge
from rxtrading.core.streams.scope import Scope, Stopped
from tests.support import collect, environment

CALLS = [method.name for method in pb.DESCRIPTOR.services_by_name["Challenger"].methods]
PAST_THE_END = pb.Batch(last=True).SerializeToString()


def batch(seq_id, *, last=False, lookup=("A", "I")):
    """A tick each of the equity A and the index I, in window `seq_id`."""
    message = pb.Batch(seq_id=seq_id, last=last, lookup_symbols=lookup)
    for symbol, kind, price in (("A", pb.Equity, 39.0), ("I", pb.Index, 101.0)):
        event = message.events.add(symbol=symbol, security_type=kind, last_trade_price=price)
        event.last_trade.seconds, event.last_trade.nanos = 300 * seq_id, 7
    return message.SerializeToString()


def batches(count):
    return [batch(seq_id, last=seq_id == count - 1) for seq_id in range(count)]


class Scripted:
    """Hands out `messages`. `faults[call](nth, context)` runs before that call's reply."""

    def __init__(self, messages, faults, port):
        self.messages, self.faults, self.calls = iter(messages), faults, []
        self.counts, self.lock, self.released = Counter(), threading.Lock(), threading.Event()
        handlers = {
            call: grpc.unary_unary_rpc_method_handler(
                lambda request, context, call=call: self.reply(call, request, context)
            )
            for call in CALLS
        }
        handler = grpc.method_handlers_generic_handler("Challenger.Challenger", handlers)
        self.server = grpc.server(ThreadPoolExecutor(32), [handler])
        self.address = f"127.0.0.1:{self.server.add_insecure_port(f'127.0.0.1:{port}')}"
        self.server.start()

    def reply(self, call, request, context):
        with self.lock:
            nth = self.counts[call]
            self.counts[call] += 1
            reply = next(self.messages, PAST_THE_END) if call == "nextBatch" else b""
        if call == "createNewBenchmark":
            reply = pb.Benchmark(id=42).SerializeToString()
        instead = self.faults.get(call, lambda *_: None)(nth, context)
        self.calls.append((call, request))
        return instead if isinstance(instead, bytes) else reply

    def received(self, call, kind):
        return [kind.FromString(request) for name, request in self.calls if name == call]


@pytest.fixture
def serve():
    services = []

    def start(messages, port=0, **faults):
        services.append(Scripted(messages, faults, port))
        return services[-1]

    yield start
    for service in services:
        service.released.set()
        service.server.stop(0).wait()


def run(service, answering=None, **options):
    options.setdefault("timeout", "60s")
    return challenge(service.address, answering or answers(breakouts()), token="t", **options)


def failing(on, code=grpc.StatusCode.UNAVAILABLE):
    return lambda nth, context: nth in on and context.abort(code, "as scripted")


def client_threads():
    return [thread for thread in threading.enumerate() if "rxtrading-challenger" in thread.name]


def test_every_batch_gets_both_results_between_the_start_and_the_end(serve):
    service, health = serve(batches(2)), Health()
    answered = collect(run(service, name="mine", type="evaluation").pipe(monitor(health)))
    assert len(answered) == 2
    assert (health.counts["events"], health.counts["batches"]) == (4, 2)
    names = [call for call, _ in service.calls]
    assert (names[:2], names[-1]) == (["createNewBenchmark", "startBenchmark"], "endBenchmark")
    assert service.received("createNewBenchmark", pb.BenchmarkConfiguration) == [
        pb.BenchmarkConfiguration(
            token="t", benchmark_name="mine", benchmark_type="evaluation", queries=[0, 1]
        )
    ]
    q1 = {result.batch_seq_id: result for result in service.received("resultQ1", pb.ResultQ1)}
    assert list(q1[0].indicators) == [pb.Indicator(symbol="A"), pb.Indicator(symbol="I")]
    assert q1[1] == pb.ResultQ1(
        benchmark_id=42,
        batch_seq_id=1,
        indicators=[
            {"symbol": "A", "ema_38": 2, "ema_100": 78 / 101},
            {"symbol": "I", "ema_38": 202 / 39, "ema_100": 2},
        ],
    )
    q2 = {result.batch_seq_id: result for result in service.received("resultQ2", pb.ResultQ2)}
    buy = {"ts": {"seconds": 300, "nanos": 7}, "signal_type": "Buy"}
    events = [{"symbol": "A", **buy}, {"symbol": "I", "security_type": "Index", **buy}]
    assert q2 == {
        0: pb.ResultQ2(benchmark_id=42),
        1: pb.ResultQ2(benchmark_id=42, batch_seq_id=1, crossover_events=events),
    }


def test_no_batch_is_handed_out_to_wait_for_a_slow_subscriber(serve):
    service, handed_out = serve(batches(4)), []

    def slowly(_):
        time.sleep(0.05)
        handed_out.append(service.counts["nextBatch"])

    run(service).subscribe(slowly)
    assert handed_out == [1, 2, 3, 4]


def test_a_quick_run_asks_for_no_batch_past_the_last(serve):
    service = serve(batches(20))
    assert len(collect(run(service))) == service.counts["nextBatch"] == 20


def test_a_query_sees_no_made_up_ticks_and_its_filter_starves_no_result(serve):
    service, seen = serve(batches(3)), []
    query = compose(
        operators.do_action(seen.append), operators.filter(lambda _: False), breakouts()
    )
    collect(run(service, answers(query)))
    assert [tick.symbol for tick in seen] == ["A", "I"] * 3
    assert service.counts["resultQ1"] == service.counts["resultQ2"] == 3


@pytest.mark.parametrize("prefetch", [0, 2])
def test_a_service_with_no_batches_gets_no_results_and_is_ended(serve, prefetch):
    service = serve([])
    assert collect(run(service, prefetch=prefetch)) == []
    assert (service.counts["resultQ1"], service.counts["endBenchmark"]) == (0, 1)


@pytest.mark.parametrize("order", [[1, 0, 3, 2, 4], [2, 1, 0, 4, None, 3], [0, 1, 2, 3, 4]])
def test_batches_that_come_out_of_order_are_answered_in_order(serve, order):
    service = serve([PAST_THE_END if at is None else batches(5)[at] for at in order])
    times = [answer.time for answer in collect(run(service, prefetch=2))]
    assert times == [300 * 10**9 * seq_id + 7 for seq_id in range(5)]
    assert service.counts["resultQ2"] == 5


@pytest.mark.parametrize("prefetch", [0, 3])
@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([batch(0), batch(2), batch(3, last=True)], "batch 1 is lost: batch 2 came in its place"),
        ([batch(1, last=True)], "batch 0 is lost"),
        ([batch(0), batch(1)], "batch 2 is lost: the end of the data came"),
        ([batch(0), batch(0)], "batch 0 came again"),
        ([batch(0), b"\xff garbage"], "is refused: it is not a valid Batch"),
        ([batch(0), batch(1)[:-3]], "is refused: it is not a valid Batch"),
        ([batch(0), bytes(11 << 20)], "is lost: RESOURCE_EXHAUSTED"),
    ],
    ids=["gap", "no first", "no last", "repeat", "garbage", "cut off", "over 10 MiB"],
)
def test_a_lost_or_damaged_batch_is_an_error_that_names_the_address(
    serve, messages, cause, prefetch
):
    service = serve(messages)
    with pytest.raises(ServiceError, match=f"at {service.address}: .*{cause}"):
        collect(run(service, prefetch=prefetch))
    assert not service.counts["endBenchmark"]
    assert not client_threads()


def test_garbage_in_place_of_a_benchmark_is_an_error(serve):
    with pytest.raises(ServiceError, match="not a valid Benchmark"):
        collect(run(serve([], createNewBenchmark=lambda *_: b"\xff")))


def test_a_failed_call_for_a_batch_is_never_repeated(serve):
    service = serve(batches(5), nextBatch=failing([2]))
    with pytest.raises(ServiceError, match="batch 2 is lost: UNAVAILABLE"):
        collect(run(service))
    assert service.counts["nextBatch"] == 3


def test_a_result_is_sent_again_after_a_passing_fault(serve):
    service = serve(batches(3), resultQ2=failing([1]))
    assert len(collect(run(service))) == 3
    assert sorted(r.batch_seq_id for r in service.received("resultQ2", pb.ResultQ2)) == [0, 1, 2]


@pytest.mark.parametrize("count", [1, 50])
def test_a_refused_result_surfaces_even_if_it_is_the_last(serve, count):
    service = serve(batches(count), resultQ1=failing(range(99), grpc.StatusCode.INTERNAL))
    with pytest.raises(ServiceError, match="Q1 of batch 0 was not accepted: INTERNAL"):
        collect(run(service))
    assert service.counts["resultQ1"] <= 2 and service.counts["nextBatch"] <= 3
    assert not service.counts["endBenchmark"]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.slow
def test_any_call_that_stalls_meets_its_deadline(serve, call):
    service = serve(batches(50), **{call: lambda *_: service.released.wait()})
    with pytest.raises(ServiceError, match=r"no reply within 0\.7 s"):
        collect(run(service, timeout="700ms"))


def test_a_service_that_dies_is_an_error(serve):
    service = serve(batches(50), nextBatch=lambda nth, _: nth == 3 and service.server.stop(0))
    with pytest.raises(ServiceError, match=service.address):
        collect(run(service))


def test_the_client_waits_for_a_service_to_come_up_but_not_for_ever(serve):
    with socket.socket() as held:  # bound and not listening, so that connections are refused
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        options = {"address": f"127.0.0.1:{port}", "answering": answers(breakouts()), "token": ""}
        with pytest.raises(ServiceError, match=rf"{port}: .*no reply within 0\.3 s"):
            collect(challenge(**options, timeout="300ms"))
        threading.Timer(0.5, serve, [batches(2), port]).start()
        assert len(collect(challenge(**options, timeout="60s"))) == 2


def test_a_stop_does_not_wait_for_a_stalled_call_and_ends_the_benchmark(serve):
    scope = Scope()
    service = serve([], nextBatch=lambda *_: scope.run.stopping.set() or service.released.wait())
    began = time.monotonic()
    with scope.subscribing(), pytest.raises(Stopped):
        collect(run(service, timeout="5min"))
    scope.close()
    assert time.monotonic() - began < 100
    assert service.counts["endBenchmark"] == 1


def test_disposing_stops_the_calls_and_the_threads(serve):
    service = serve(batches(50))
    assert len(collect(run(service).pipe(operators.take(2)))) == 2
    assert service.counts["nextBatch"] in (2, 3)  # the third is asked for as results leave
    assert not client_threads()


def test_a_fault_in_the_users_query_reaches_the_user(serve):
    query = compose(operators.map(lambda _: 1 / 0), breakouts())
    with pytest.raises(ZeroDivisionError):
        collect(run(serve(batches(2)), answers(query)))
    assert not client_threads()


@pytest.mark.parametrize("answering", [operators.filter(lambda _: False), operators.map(id)])
def test_an_operator_that_gives_no_answer_is_refused(serve, answering):
    with pytest.raises(ParameterError, match=r"use answers\(\)"):
        collect(run(serve(batches(2)), answering))


@pytest.mark.parametrize(
    "wrong",
    [
        {"address": "127.0.0.1"},
        {"address": "http://127.0.0.1:1"},
        {"address": "127.0.0.1:99999"},
        {"type": "final"},
        {"prefetch": 17},
        {"timeout": "0s"},
    ],
)
def test_a_wrong_parameter_is_refused_before_any_call(wrong):
    options = {"address": "127.0.0.1:1", "answering": answers(breakouts()), "token": ""}
    with pytest.raises(ParameterError, match=next(iter(wrong))):
        challenge(**options | wrong)


def test_a_reply_that_came_while_the_subscriber_was_busy_is_in_time(serve):
    service, seen = serve(batches(2)), []
    answered = run(service, prefetch=1, timeout="2s")
    answered.subscribe(lambda _: seen.append(time.sleep(0 if seen else 2.3)))
    assert len(seen) == 2


WATCHED = """
import sys
from numba.core.dispatcher import Dispatcher
from rxtrading.apps.challenge.connection import ServiceChannel
from rxtrading.cli.main import main

begin, compile, kernels, loaded = ServiceChannel.begin, Dispatcher.compile, set(), {}

def watched(self, call, *args, **options):
    loaded[call] = {*sys.modules, *kernels}
    return begin(self, call, *args, **options)

ServiceChannel.begin = watched
Dispatcher.compile = lambda self, types: kernels.add((self, types)) or compile(self, types)
main(["challenger", "--token", "t", "--timeout", "60s", *sys.argv[1:]])
print("late:", loaded["endBenchmark"] - loaded["startBenchmark"], "kernels:", bool(kernels))
"""


def test_the_command_loads_no_module_or_kernel_once_the_benchmark_has_started():
    with LocalService(synthetic_market(300_000), batch_size=10_000) as service:
        command = [sys.executable, "-c", WATCHED, "--address", service.address]
        printed = subprocess.check_output(command, text=True, env=environment())
    assert printed.count(",buy") > 1000
    assert printed.splitlines()[-1] == "late: set() kernels: True"
