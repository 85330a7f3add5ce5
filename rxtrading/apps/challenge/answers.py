"""An answer for each batch: the end of the batch, zipped with its subscription."""

from collections.abc import Callable, Sequence
from typing import Any

from reactivex import Observable, Subject, abc, operators
from reactivex.disposable import CompositeDisposable

from rxtrading.apps.challenge.records import Answer, Request
from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError, ParameterError, check_count
from rxtrading.core.records import Signal
from rxtrading.core.streams.carrier import Carrier
from rxtrading.core.streams.described import described
from rxtrading.core.streams.saving import PlanCheck
from rxtrading.core.streams.scope import Part, Scope
from rxtrading.core.streams.stream import Operator, Stream, as_stream, bursts_of
from rxtrading.core.streams.subscribing import Observer, fail, scoped
from rxtrading.core.text import describe_call

_ZEROS = (0.0, 0.0)


@described
def answers(query: Operator[Signal], *, keep: int = 3) -> Operator[Answer]:
    """Push each request's ticks through `query`, then answer for the subscribed symbols.

        requests   --(batch, A)----(batch, A B)--|
        answers    --(A's EMAs)----(A's, B's)----|

    Query 1 is the two lines that the query's `crossovers` compares. Query 2 is the last `keep`
    signals that the query emits. The query must be synchronous, as all of our operators are.

    >>> import reactivex
    >>> from rxtrading import TickBatch, breakouts
    >>> request = Request(TickBatch.of(["A", "A"], ["2026-03-02", "2026-03-03"], [39, 1]), ["A"])
    >>> answered = reactivex.of(request).pipe(answers(breakouts(slow=77)))
    >>> _ = answered.subscribe(lambda answer: print(answer.emas))
    [('A', 2.0, 1.0)]
    """
    keep = check_count("keep", keep)

    def apply(requests: Observable[Request]) -> Observable[Answer]:
        def subscribe(
            scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
        ) -> abc.DisposableBase:
            # The ends travel apart from the ticks, so a filter in the query cannot starve the zip.
            batches: Subject[Burst] = Subject()
            batch_ends: Subject[int | None] = Subject()
            subscriptions: Subject[Sequence[str]] = Subject()

            board = _Board(keep)
            scope.join(board)
            first_part = len(scope.parts)
            queried = as_stream(Stream(batches).pipe(query))
            scope.join(PlanCheck(queried.plan))
            inline = Carrier(scope, scheduler, inline=True)
            signals = bursts_of(queried).subscribe(
                board.note, lambda error: fail(observer, error), scheduler=inline
            )
            board.bind(scope.parts[first_part:])
            answered = batch_ends.pipe(
                operators.zip(subscriptions),
                operators.starmap(board.answer),
            ).subscribe(observer)

            def push(burst: Burst) -> None:
                for request in burst:
                    if not isinstance(request, Request):
                        fail(observer, InputError(f"expected a Request, not {request!r}"))
                        return
                    subscriptions.on_next(request.subscription)
                    ticks = request.ticks
                    if len(ticks):
                        scope.show(ticks)
                        batches.on_next(ticks)
                    batch_ends.on_next(int(ticks.time[-1]) if len(ticks) else None)

            def complete() -> None:
                batches.on_completed()
                batch_ends.on_completed()

            pushing = bursts_of(requests).subscribe(
                push, observer.on_error, complete, scheduler=scheduler
            )
            return CompositeDisposable(pushing, signals, answered)

        return Stream(scoped(subscribe), plan=as_stream(requests).plan.then("answers"))

    return apply


class _Board(Part):
    """The current subscription and every symbol's latest signals."""

    def __init__(self, keep: int) -> None:
        self.signature = describe_call("answers", keep=keep)
        self.across_symbols = "an answer covers all subscribed symbols"
        self._keep = keep
        self._subscription: list[str] = []
        self._signals: dict[str, tuple[Signal, ...]] = {}
        self._new_signals: list[Signal] = []

    def bind(self, parts: list[Any]) -> None:
        """Find the parts of the query that already know the lines, and who has traded."""
        with_lines = [part for part in parts if hasattr(part, "lines")]
        if not with_lines:
            raise ParameterError("the query needs a crossovers(fast, slow), whose lines answer Q1")
        self._lines: Callable[[list[str]], dict[str, tuple[float, float]]] = with_lines[0].lines
        self._has_traded: Callable[[str], bool] = next(
            (part.has_traded for part in reversed(parts) if hasattr(part, "has_traded")),
            lambda symbol: self._lines([symbol]).get(symbol, _ZEROS) != _ZEROS,
        )

    def note(self, signals: Burst) -> None:
        self._new_signals += signals

    def answer(self, time: int | None, subscription: Sequence[str]) -> list[Answer]:
        new_signals, self._new_signals = self._new_signals, []
        latest = self._signals
        for signal in new_signals:
            if not isinstance(signal, Signal):
                raise InputError(f"the query must emit signals, not {signal!r}")
            latest[signal.symbol] = (*latest.get(signal.symbol, ()), signal)[-self._keep :]
        if subscription:
            self._subscription = list(dict.fromkeys(subscription))
        symbols = self._subscription
        lines = self._lines(symbols)
        emas = [
            (symbol, *line)
            for symbol in symbols
            if (line := lines.get(symbol, _ZEROS)) != _ZEROS or self._has_traded(symbol)
        ]
        signals = [signal for symbol in symbols for signal in latest.get(symbol, ())]
        burst = [Answer(time, emas, signals, new_signals)]
        self.scope.show(burst)
        return burst

    def save(self) -> Any:
        return [self._subscription, self._signals]

    def restore(self, state: Any) -> None:
        self._subscription, self._signals = state
