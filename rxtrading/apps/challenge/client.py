"""One benchmark against a Challenger service, as an observable of its answers."""

import gc
import re
import time
from collections import deque
from collections.abc import Generator, Iterable
from typing import Literal

from google.protobuf.message import DecodeError
from reactivex import Observable, abc

from rxtrading.apps.challenge.challenger_pb2 import Q1, Q2, Benchmark, BenchmarkConfiguration
from rxtrading.apps.challenge.connection import Call, ServiceChannel
from rxtrading.apps.challenge.records import Answer
from rxtrading.apps.challenge.wire import BatchDecoder, BatchMessage, result_q1, result_q2
from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError, ParameterError, check_choice, check_count
from rxtrading.core.streams.described import described_without_arguments
from rxtrading.core.streams.scope import Scope
from rxtrading.core.streams.source import Reader, source
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator, Stream, bursts_of
from rxtrading.core.streams.subscribing import Observer, scoped
from rxtrading.core.time import SECOND, Duration, parse_duration

MAX_PREFETCH = 16
_MOST_UNCONFIRMED = 2  # with more results in flight, the next batch waits
_QUICK_SUBSCRIBER_SECONDS = 0.005


@described_without_arguments
def challenge(
    address: str,
    answering: Operator[Answer],
    *,
    token: str,
    name: str = "rxtrading",
    type: Literal["test", "evaluation"] = "test",
    prefetch: int = 0,
    timeout: Duration = "10s",
) -> Observable[Answer]:
    """Run a benchmark at `address` for each subscription, and emit each answer once it is sent.

    The query is compiled before the benchmark starts. A batch is handed out only once, so a failed
    `nextBatch` is never repeated, while a result that meets `UNAVAILABLE` is sent up to four times.
    Batches that arrive out of order are put in order. Ctrl-C ends the benchmark where it is, but a
    fault leaves it unended, with no score. The channel is plaintext, and uses no proxy.

    Args:
        address: `HOST:PORT`.
        answering: An operator that answers each request at once, such as `answers(breakouts())`.
        prefetch: Batches to ask for while one is computed. It buys throughput with latency.
        timeout: How long the service may take to come up, and to reply to any call.
    """
    match = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:.]+\]):(\d{1,5})", str(address))
    if not match or not 0 < int(match[1]) < 2**16:
        raise ParameterError(f"address must be HOST:PORT, such as 127.0.0.1:5023, not {address!r}")
    check_choice("type", type, ("test", "evaluation"))
    check_count("prefetch", prefetch, 0, MAX_PREFETCH)
    seconds = parse_duration(timeout, "timeout") / SECOND
    configuration = BenchmarkConfiguration(
        token=token, benchmark_name=name, benchmark_type=type, queries=[Q1, Q2]
    )

    def subscribe(
        scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
    ) -> abc.DisposableBase:
        scope.run.eager = True  # so that compiling is over before the clock starts
        run = _BenchmarkRun(address, configuration, prefetch, seconds)
        sent = source(lambda: run).pipe(answering, operator(lambda: _AnswerSender(run)))
        return bursts_of(sent).subscribe(observer, scheduler=scheduler)

    return Stream(scoped(subscribe))


class _BenchmarkRun(Reader):
    """A benchmark from its creation to its end, as a source of requests in order."""

    unsavable = "a Challenger service hands out each batch only once"

    def __init__(
        self, address: str, configuration: BenchmarkConfiguration, prefetch: int, timeout: float
    ) -> None:
        self._address, self._configuration = address, configuration
        self._prefetch, self._timeout = prefetch, timeout
        self._fetches: deque[Call] = deque()
        self._arrived: dict[int, BatchMessage] = {}
        self._unconfirmed: deque[tuple[Call, str]] = deque()
        self._unanswered: int | None = None
        self._asked, self._sent_at = 0, 0.0
        self._running = self._ask_early = False

    def open(self) -> None:
        self._decoder = BatchDecoder()
        self._decoder.prepare()
        self._service = ServiceChannel(self._address, self._timeout, self._is_wanted)

    def _is_wanted(self) -> bool:
        return not (self.scope.run.stopping.is_set() or self.scope.lifetime.over)

    def close(self) -> None:
        # A run that was asked to stop is scored as far as it got. One that failed is left open.
        if self._running and self.scope.run.stopping.is_set():
            self._service.drain(call for call, _ in self._unconfirmed)
            self._service.drain([self._service.begin("endBenchmark", self._benchmark)])
        self._service.close()

    def read(self) -> Generator[Burst, None, None]:
        service = self._service
        yield from self._start()
        self._running, seq_id, last = True, 0, False
        while not last:
            batch = yield from self._fetch(seq_id)
            if batch is None:
                break
            self._unanswered, last = seq_id, batch.last
            self._ask_early &= not last
            yield [batch.request]
            self._ask_early = time.perf_counter() - self._sent_at < _QUICK_SUBSCRIBER_SECONDS
            if self._unanswered is not None:
                raise ParameterError(f"the query gave no answer to batch {seq_id}: use answers()")
            yield from self._confirm(_MOST_UNCONFIRMED)
            seq_id += 1
        for fetch in self._fetches:
            yield from service.reply(fetch, "a call past the last batch failed")
        yield from self._confirm(0)
        self._running = False
        ending = service.begin("endBenchmark", self._benchmark)
        yield from service.reply(ending, "the benchmark did not end")

    def note(self, burst: Burst, seconds: float) -> None:
        for request in burst:
            if len(request.ticks):
                super().note(request.ticks, seconds)
            self.scope.health.counts["batches"] += 1

    def send(self, answer: Answer) -> None:
        seq_id, self._unanswered = self._unanswered, None
        if seq_id is None or not isinstance(answer, Answer):
            raise ParameterError("the query must give one Answer to each batch: use answers()")
        q1 = self._service.begin("resultQ1", result_q1(self._benchmark.id, seq_id, answer))
        result = result_q2(self._benchmark.id, seq_id, answer, self._decoder.symbols)
        q2 = self._service.begin("resultQ2", result)
        self._unconfirmed.append((q1, f"Q1 of batch {seq_id} was not accepted"))
        self._unconfirmed.append((q2, f"Q2 of batch {seq_id} was not accepted"))
        # The next batch's latency runs from now, so it must not wait for a slow subscriber.
        if self._ask_early:
            self._ask_for(seq_id + 1)
        self._sent_at = time.perf_counter()

    def _start(self) -> Generator[Burst, None, None]:
        service = self._service
        gc.collect()  # or a full collection, of all that was just loaded, soon holds up a batch
        creating = service.begin("createNewBenchmark", self._configuration, wait_for_service=True)
        reply = yield from service.reply(creating, "no benchmark was created")
        try:
            self._benchmark = Benchmark.FromString(reply)
        except DecodeError:
            raise service.error("its reply is not a valid Benchmark message") from None
        starting = service.begin("startBenchmark", self._benchmark)
        yield from service.reply(starting, "the benchmark did not start")

    def _ask_for(self, seq_id: int) -> None:
        while self._asked <= seq_id + self._prefetch:
            self._fetches.append(self._service.begin("nextBatch", self._benchmark))
            self._asked += 1

    def _fetch(self, seq_id: int) -> Generator[Burst, None, BatchMessage | None]:
        """Return batch `seq_id`, or `None` if the service has no batches at all.

        More than `seq_id` batches have been asked for, so it is lost if no reply holds it.
        """
        service, fetches, arrived = self._service, self._fetches, self._arrived
        self._ask_for(seq_id)
        while seq_id not in arrived:
            if not fetches:
                if not seq_id and not arrived:
                    return None
                instead = f"batch {min(arrived)}" if arrived else "the end of the data"
                raise service.error(f"batch {seq_id} is lost: {instead} came in its place")
            message = yield from service.reply(fetches.popleft(), f"batch {seq_id} is lost")
            try:
                batch = self._decoder.decode(message)
            except InputError as error:
                raise service.error(f"batch {seq_id} is refused: {error}") from None
            if batch.last and not batch.seq_id and not len(batch.request.ticks):
                continue  # what a call past the last batch gets
            if batch.seq_id < seq_id or batch.seq_id in arrived:
                raise service.error(f"batch {batch.seq_id} came again, in place of {seq_id}")
            arrived[batch.seq_id] = batch
        return arrived.pop(seq_id)

    def _confirm(self, allowed: int) -> Generator[Burst, None, None]:
        """Wait until at most `allowed` results are in flight. Raise if one was refused."""
        waiting = self._unconfirmed
        while len(waiting) > allowed:
            yield from self._service.reply(*waiting.popleft())


class _AnswerSender(Stage):
    """The stage that sends each answer to the service."""

    def __init__(self, run: _BenchmarkRun) -> None:
        self._run = run

    def process(self, burst: Burst) -> Iterable[Burst]:
        for answer in burst:
            self._run.send(answer)
        return (burst,)
