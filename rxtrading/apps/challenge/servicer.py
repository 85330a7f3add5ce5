"""The six calls of the protocol, behaving as the official service's do."""

import hmac
import secrets
import threading
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

import grpc

from rxtrading.apps.challenge import challenger_pb2 as pb
from rxtrading.apps.challenge.connection import SERVICE
from rxtrading.apps.challenge.score import Scorecard
from rxtrading.core.errors import RxTradingError

MAX_OPEN_BENCHMARKS = 16

Messages = Generator[tuple[bytes, int], None, None]
"""Encoded batches, each with its number of events."""

_PAST_THE_END = pb.Batch(last=True).SerializeToString()
_EMPTY = b""


@dataclass
class BenchmarkState:
    """The service's side of one benchmark."""

    name: str
    type: str
    messages: Messages
    scorecard: Scorecard
    lock: threading.Lock = field(default_factory=threading.Lock)

    def close(self) -> None:
        with self.lock:
            self.messages.close()


class Servicer:
    """The handlers of the calls.

    `messages(type)` makes a benchmark's batches. `report` is given each benchmark when it ends, and
    each error in making a batch.
    """

    def __init__(
        self,
        messages: Callable[[str], Messages],
        report: Callable[[BenchmarkState | Exception], None],
        token: str | None,
        keep_results: bool,
    ) -> None:
        self._messages, self._report = messages, report
        self._token, self._keep_results = token, keep_results
        self._open: dict[int, BenchmarkState] = {}
        self._creating = threading.Lock()

    def handler(self) -> grpc.GenericRpcHandler:
        calls: dict[str, tuple[Any, Any]] = {
            "createNewBenchmark": (self._create, pb.BenchmarkConfiguration),
            "startBenchmark": (self._start, pb.Benchmark),
            "nextBatch": (self._next_batch, pb.Benchmark),
            "resultQ1": (partial(self._result, "Q1"), pb.ResultQ1),
            "resultQ2": (partial(self._result, "Q2"), pb.ResultQ2),
            "endBenchmark": (self._end, pb.Benchmark),
        }
        handlers = {
            call: grpc.unary_unary_rpc_method_handler(method, request.FromString)
            for call, (method, request) in calls.items()
        }
        return grpc.method_handlers_generic_handler(SERVICE, handlers)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _create(self, request: pb.BenchmarkConfiguration, context: Any) -> bytes:
        token = self._token
        if token is not None and not hmac.compare_digest(request.token.encode(), token.encode()):
            _refuse(context, "the token is not valid")
        queries = [name for name, number in pb.Query.items() if number in request.queries]
        if not queries:
            _refuse(context, "no query was chosen")
        name, kind = request.benchmark_name, request.benchmark_type.lower()
        id = secrets.randbelow(2**63 - 1) + 1  # only this call has a token, so ids are secret
        with self._creating:
            scorecard = Scorecard(queries, self._keep_results)
            self._open[id] = BenchmarkState(name, kind, self._messages(kind), scorecard)
            if len(self._open) > MAX_OPEN_BENCHMARKS:
                self._open.pop(next(iter(self._open))).close()
        return bytes(pb.Benchmark(id=id).SerializeToString())

    def _start(self, request: pb.Benchmark, context: Any) -> bytes:
        scorecard = self._find(request.id, context, started=False).scorecard
        scorecard.began = scorecard.began or time.perf_counter()
        return _EMPTY

    def _next_batch(self, request: pb.Benchmark, context: Any) -> bytes:
        benchmark = self._find(request.id, context)
        with benchmark.lock:
            try:
                message, events = next(benchmark.messages, (_PAST_THE_END, 0))
            except Exception as error:
                self._report(error)
                known = isinstance(error, RxTradingError)
                context.abort(grpc.StatusCode.INTERNAL, str(error) if known else repr(error))
            if events:
                benchmark.scorecard.hand_out(events)
        return message

    def _result(self, query: str, result: Any, context: Any) -> bytes:
        self._find(result.benchmark_id, context).scorecard.receive(query, result)
        return _EMPTY

    def _end(self, request: pb.Benchmark, context: Any) -> bytes:
        with self._creating:
            benchmark = self._find(request.id, context)
            benchmark.scorecard.ended = time.perf_counter()
            del self._open[request.id]
        benchmark.close()
        self._report(benchmark)
        return _EMPTY

    def _find(self, id: int, context: Any, *, started: bool = True) -> BenchmarkState:
        benchmark = self._open.get(id)
        if benchmark is None:
            _refuse(context, "the benchmark is unknown, or has ended")
        if started and not benchmark.scorecard.began:
            _refuse(context, "the benchmark has not been started")
        return benchmark


def _refuse(context: Any, why: str) -> NoReturn:
    context.abort(grpc.StatusCode.FAILED_PRECONDITION, why)
    raise AssertionError("abort always raises")
