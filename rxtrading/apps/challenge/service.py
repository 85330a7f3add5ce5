"""A local Challenger service, which replays any ticks and scores each benchmark."""

import threading
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain, islice
from typing import Any, Self

import grpc
from reactivex import Observable

from rxtrading.apps.challenge.check import WRONG, differences
from rxtrading.apps.challenge.records import Answer, Request
from rxtrading.apps.challenge.replay import cut_into_messages, read_ahead
from rxtrading.apps.challenge.score import SCORES, Score
from rxtrading.apps.challenge.servicer import BenchmarkState, Messages, Servicer
from rxtrading.apps.challenge.wire import BatchEncoder, BatchMessage
from rxtrading.core.columns import Burst, TickBatch
from rxtrading.core.errors import InputError, ServiceError, check_count
from rxtrading.core.limits import MAX_MESSAGE_BYTES
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.source import Reader, source
from rxtrading.core.streams.stream import Operator
from rxtrading.core.system.address import Address

MAX_BATCH_SIZE = 250_000

_TEST_BATCH, _EVALUATION_BATCH = 1_000, 10_000
_MOST_UNREAD_SCORES = 1_000
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.so_reuseport", 0),  # or a second service would share the port, and half the calls
]


class LocalService:
    """A service that serves `ticks` in a `with` block. Each benchmark replays them all.

    `ticks` is any observable of ticks, and is streamed. Each batch has 5 to 19 symbols to look up,
    the same on every run. At most 16 benchmarks are open at once, and a further one displaces the
    oldest. A bad token, no queries, or a benchmark that is not running gets `FAILED_PRECONDITION`.

    The check judges each symbol's two EMAs, to 1 part in 100,000, and the sides and security type
    of its last three crossovers. Their order and times are up to the client, and so is whether a
    symbol with no bar yet is listed with zeros. `preload` takes about 35 bytes an event.

    Args:
        port: 0 takes any free port; `address` says which.
        batch_size: Events a batch. By default 10,000 for an `evaluation`, and 1,000 otherwise.
        token: The token that a client must give. By default any will do.
        check: A reference to compare the results with, such as `literal_answers()`.
        preload: Encode all batches beforehand, in memory, so that a score is the client's alone.

    >>> from rxtrading import answers, breakouts, synthetic_market
    >>> from rxtrading.challenger import challenge
    >>> with LocalService(synthetic_market(3_000)) as service:
    ...     _ = challenge(service.address, answers(breakouts()), token="", timeout="60s").run()
    ...     service.scores().run()[:4]
    ('rxtrading', 'Q2', 3, 3000)
    """

    address: str
    """`HOST:PORT`, once the block is entered."""

    def __init__(
        self,
        ticks: Observable[Any],
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        batch_size: int | None = None,
        token: str | None = None,
        check: Operator[Answer] | None = None,
        preload: bool = False,
    ) -> None:
        self._ticks, self._check, self._preload = ticks, check, preload
        self._wanted = Address.checked(host, port)
        if batch_size is not None:
            check_count("batch_size", batch_size, maximum=MAX_BATCH_SIZE)
        self._batch_size = batch_size or (_EVALUATION_BATCH if preload else None)
        self._ended: deque[BenchmarkState | Exception] = deque(maxlen=_MOST_UNREAD_SCORES)
        self._servicer = Servicer(self._messages, self._ended.append, token, check is not None)
        self._preloaded: list[tuple[bytes, int]] = []

    def __enter__(self) -> Self:
        self._stopping = threading.Event()
        with ExitStack() as stack:
            # Reading begins now, so that bad input stops the service and not its first client.
            batches = stack.enter_context(closing(read_ahead(self._ticks, self._stopping)))
            first = next(filter(len, batches), None)
            if first is None:
                raise InputError("there is nothing to serve: the input has no prices")
            self._begun = [(first, batches)]
            one_tick = Request(first.take(slice(1)))
            BatchEncoder().encode(BatchMessage(0, False, one_tick))  # loads the kernel
            if self._preload:
                self._preloaded = list(self._messages("evaluation"))

            workers = stack.enter_context(ThreadPoolExecutor(4, "rxtrading-service"))
            server = grpc.server(workers, [self._servicer.handler()], options=_OPTIONS)
            try:
                port = server.add_insecure_port(str(self._wanted))
            except RuntimeError:
                raise ServiceError(
                    f"cannot listen on {self._wanted}: "
                    "the port is taken, or the host is not this machine"
                ) from None
            self.address = str(self._wanted._replace(port=port))
            server.start()
            stack.callback(self._servicer.close)
            stack.callback(lambda: server.stop(grace=1).wait())
            stack.callback(self._stopping.set)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def scores(self, *, wait: bool = False) -> Observable[Score]:
        """Return a score for each query of each ended benchmark. Each is emitted only once.

        With `wait` it never completes, and waits for further benchmarks.
        """
        return source(lambda: _Scores(self._scores(wait)), SCORES)

    def _scores(self, wait: bool) -> Generator[Burst, None, None]:
        while wait or self._ended:
            if not self._ended:
                time.sleep(0.05)
                yield ()
                continue
            benchmark = self._ended.popleft()
            if isinstance(benchmark, Exception):
                raise benchmark
            scores = benchmark.scorecard.scores(benchmark.name)
            if self._check is not None:
                wrong = yield from self._count_wrong(benchmark, self._check)
                scores = [score._replace(wrong=wrong[score.query]) for score in scores]
            yield scores

    def _count_wrong(
        self, benchmark: BenchmarkState, reference: Operator[Answer]
    ) -> Generator[Burst, None, Counter[str]]:
        """Count wrong results. This runs after the benchmark, so it costs the client no time."""
        tally: Counter[tuple[str, str]] = Counter()
        with closing(self._batch_messages(benchmark.type)) as replay:
            handed_out = islice(replay, len(benchmark.scorecard))
            verdicts = differences(handed_out, benchmark.scorecard.results, reference)
            for seq_id, found in enumerate(verdicts):
                for query, way in found:
                    if way == WRONG and not tally[query, way]:
                        log.warning("the first wrong result of %s is for batch %d", query, seq_id)
                tally.update(found)
                yield ()
        for (query, way), count in sorted(tally.items()):
            if way != WRONG:
                log.warning("%s: %d results came %s, which the protocol allows", query, count, way)
        return Counter({query: count for (query, way), count in tally.items() if way == WRONG})

    def _messages(self, kind: str) -> Messages:
        if self._preloaded:
            yield from self._preloaded
            return
        encoder = BatchEncoder()
        with closing(self._batch_messages(kind)) as replay:
            for batch in replay:
                yield encoder.encode(batch), len(batch.request.ticks)

    def _batch_messages(self, kind: str) -> Generator[BatchMessage, None, None]:
        size = self._batch_size or (_EVALUATION_BATCH if kind == "evaluation" else _TEST_BATCH)
        try:
            first, rest = self._begun.pop()
            batches: Iterator[TickBatch] = chain([first], rest)
        except IndexError:
            batches = rest = read_ahead(self._ticks, self._stopping)
        with closing(rest):
            yield from cut_into_messages(batches, size)


class _Scores(Reader):
    unsavable = "a service cannot take up a client's benchmark again"

    def __init__(self, scores: Generator[Burst, None, None]) -> None:
        self._scores = scores

    def read(self) -> Generator[Burst, None, None]:
        return self._scores

    def note(self, burst: Burst, seconds: float) -> None:
        counts = self.scope.health.counts
        counts.update(events=max(score.events for score in burst), benchmarks=1)
        if faults := sum(score.missing + (score.wrong or 0) for score in burst):
            counts["wrong or missing results"] += faults
