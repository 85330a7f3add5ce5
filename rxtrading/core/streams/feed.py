"""A query driven by hand, for hosts that own the loop and keep the state, such as Spark."""

from typing import Any, Self

from reactivex import Observable, Subject

from rxtrading.core.columns import Burst
from rxtrading.core.schema import Schema
from rxtrading.core.streams.carrier import Carrier
from rxtrading.core.streams.saving import PlanCheck, check_savable, resume_from, save_state
from rxtrading.core.streams.scope import Part, Saving, Scope
from rxtrading.core.streams.stream import Operator, Stream, as_stream, bursts_of


def parts_of(results: Observable[Any]) -> list[Part]:
    """Return a pipeline's parts, first operator first. None is opened, so no file is touched."""
    with Scope().subscribing() as scope:
        results.subscribe().dispose()
    return scope.parts[::-1]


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
        """The results that follow from `burst`."""
        self._input.on_next(burst)
        return self._take()

    def finish(self) -> list[Burst]:
        """The results that follow from the end of the input."""
        self.scope.input_ended = True
        self._input.on_completed()
        return self._take()

    def save(self) -> list[dict[str, Any]]:
        """The query's state as plain data, fit for `json.dumps`."""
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
