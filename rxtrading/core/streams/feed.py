"""A query driven by hand, for hosts that own the loop and keep the state, such as Spark."""

from functools import partial
from typing import Any, Self

from reactivex import Observable, Subject, defer, never, throw

from rxtrading.core.columns import Burst
from rxtrading.core.errors import ParameterError
from rxtrading.core.schema import Schema
from rxtrading.core.streams.carrier import Carrier
from rxtrading.core.streams.saving import PlanCheck, check_savable, resume_from, save_state
from rxtrading.core.streams.scope import Part, Saving, Scope, log
from rxtrading.core.streams.stream import Operator, Stream, as_stream, bursts_of

# Bars pass a watermark on only if they know their input. But `flat_at_close` then wants its hours.
_STAND_INS = Schema(watermarked=True), Schema("other", watermarked=True)


def parts_of(results: Observable[Any]) -> list[Part]:
    """Return a pipeline's parts, first operator first. None is opened, so no file is touched."""
    with Scope().subscribing() as scope:
        results.subscribe().dispose()
    return scope.parts[::-1]


def parts_of_operator(query: Operator[Any]) -> list[Part]:
    """Return an operator's parts on an input of which nothing is known but that it is in order.

    One that cannot be built so has none. Any fault of its own shows once it has its real input.
    """
    for schema in _STAND_INS:
        # A function that runs its input at once, as with `to_frame`, must not wait for ever.
        events = [throw(ParameterError("there is no input yet"))]
        try:
            results = query(Stream(defer(partial(_last_of, events)), schema))
            events.append(never())
            return parts_of(results)
        except Exception as error:
            log.debug("without its input, the operator cannot be built: %s", error)
    return []


def _last_of(events: list[Observable[Any]], _scheduler: object) -> Observable[Any]:
    return events[-1]


class Feed:
    """Push bursts into `query` and take its results, starting from `saved` state if given."""

    def __init__(
        self,
        query: Operator[Any],
        saved: list[dict[str, Any]] | None = None,
        schema: Schema | None = None,
        *,
        resumable: bool = False,
    ) -> None:
        self.scope = Scope()
        self.scope.monitored = True  # the host reports `scope.health`
        self._input: Subject[Burst] = Subject()
        self._results: list[Burst] = []
        self._error: Exception | None = None
        self.scope.saving = Saving() if resumable else None
        results = as_stream(Stream(self._input, schema).pipe(query))
        self.scope.join(PlanCheck(results.plan))
        inline = Carrier(self.scope, None, inline=True)
        with self.scope.subscribing():
            self._subscription = bursts_of(results).subscribe(
                self._results.append, self._on_error, scheduler=inline
            )
        self._take()
        if saved is not None:
            resume_from(self.scope, saved)
        self.scope.open()

    def push(self, burst: Burst) -> list[Burst]:
        """Return the results that follow from `burst`."""
        self._input.on_next(burst)
        return self._take()

    def finish(self) -> list[Burst]:
        """Return the results that follow from the end of the input."""
        self.scope.input_ended = True
        self._input.on_completed()
        return self._take()

    def save(self) -> list[dict[str, Any]]:
        """Return the query's state as plain data, fit for `json.dumps`."""
        check_savable(self.scope)
        return save_state(self.scope)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._subscription.dispose()
        self.scope.close()

    def _on_error(self, error: Exception) -> None:
        self._error = error

    def _take(self) -> list[Burst]:
        if self._error is not None:
            raise self._error
        results = self._results.copy()
        self._results.clear()
        return results
