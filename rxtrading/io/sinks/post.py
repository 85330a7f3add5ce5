"""Events to a webhook, from a thread of their own, so that the feed does not wait."""

import hashlib
import json
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from rxtrading.core.columns import Burst
from rxtrading.core.errors import ServiceError, check_count
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import Stopped, log
from rxtrading.core.streams.stream import Operator, Stage, operator
from rxtrading.core.time import SECOND, Duration, parse_duration, parse_zone
from rxtrading.io.sinks import formats
from rxtrading.io.sinks.webhook import THREAD_NAME, Webhook, public_part

_GLANCE_SECONDS = 0.1


def post(
    url: str,
    *,
    columns: Sequence[str] | None = None,
    timezone: str | None = None,
    timeout: Duration = "10s",
    retries: int = 8,
    max_waiting: int = 10_000,
) -> Operator[Any]:
    """Send each event to `url` as a JSON object, in order, and pass it on.

    Each has an `id`, also in the header `Idempotency-Key`, that is the same when the event comes
    again after a restart. An event that cannot be delivered is an error.

    >>> from rxtrading import breakouts, synthetic_market
    >>> alerts = synthetic_market(1000).pipe(breakouts(), post("http://127.0.0.1:8000/alerts"))

    Args:
        columns: The fields to send. By default, all.
        timezone: Times are written on this zone's clock. By default it is the stream's.
        timeout: How long the receiver may be silent in one attempt.
        retries: How often an event is tried again, after pauses that grow from half a second.
        max_waiting: How many events may wait for a slow receiver. One more is an error.
    """
    public_part(url)
    parse_zone(timezone)
    columns = formats.checked_columns(columns)
    seconds = parse_duration(timeout, "timeout") / SECOND
    check_count("retries", retries, 0)
    check_count("max_waiting", max_waiting)
    return operator(
        lambda: _Poster(url, columns, timezone, seconds, retries, max_waiting), Schema.unchanged
    )


class _Poster(Stage):
    signature = "post()"  # without the URL, which is a secret and may be replaced
    across_symbols = "post sends all symbols' events in one order"

    def __init__(
        self,
        url: str,
        columns: Sequence[str] | None,
        timezone: str | None,
        timeout: float,
        retries: int,
        max_waiting: int,
    ) -> None:
        self._url, self._columns, self._timezone = url, columns, timezone
        self._timeout, self._retries, self._max_waiting = timeout, retries, max_waiting
        self._ids = _Ids()
        self._waiting: deque[tuple[str, str]] = deque()  # an id and a body; the first is in flight
        self._changed = threading.Condition()
        self._leaving = threading.Event()
        self._failure: str | None = None

    def open(self) -> None:
        self._webhook = Webhook(self._url, self._timeout, self._retries, self._leaving)
        self.scope.health.counts["posted"] += 0
        self.scope.between_batches.append(self._check)
        self._thread = threading.Thread(target=self._send, name=THREAD_NAME, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._wait_for_delivery(self._timeout)  # `take`, a stop or an error brings no `finish`
        with self._changed:
            self._leaving.set()
            self._changed.notify_all()
        if not self._waiting:
            self._thread.join()
        else:
            log.error("%s events were not delivered to %s", len(self._waiting), self._webhook.name)

    def process(self, burst: Burst) -> Iterator[Burst]:
        self._check()
        records, texts = formats.records_of(burst), []
        zone = formats.zone_written(self._timezone, self.given, self.scope.lacking)
        for names, alike in groupby(records, lambda record: self._columns or list(record)):
            cells = formats.cells_of(list(alike), names, zone, self.given)
            texts += formats.jsonl_text(names, cells).splitlines()
        with self._changed:
            self._changed.notify_all()
            for record, text in zip(records, texts, strict=True):
                if len(self._waiting) >= self._max_waiting:
                    raise ServiceError(
                        f"the webhook at {self._webhook.name} is too slow: "
                        f"{self._max_waiting:,} events wait for it, which is the limit"
                    )
                key = self._ids.next(record, text)
                self._waiting.append((key, json.dumps({"id": key, **json.loads(text)})))
        yield burst

    def finish(self) -> Sequence[Burst]:
        while not self._wait_for_delivery(_GLANCE_SECONDS):
            if self.scope.stopping.is_set():
                raise Stopped("the run was stopped")
        self._check()
        return ()

    def save(self) -> Any:
        with self._changed:
            return {"waiting": list(self._waiting), "latest": self._ids.latest}

    def restore(self, state: Any) -> None:
        self._waiting, self._ids.latest = deque(state["waiting"]), state["latest"]

    def _check(self) -> None:
        if self._failure:
            raise ServiceError(self._failure)

    def _wait_for_delivery(self, seconds: float) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(lambda: self._failure or not self._waiting, seconds))

    def _send(self) -> None:
        try:
            while message := self._next():
                self._webhook.deliver(*message)
                with self._changed:
                    self._waiting.popleft()
                    self.scope.health.counts["posted"] += 1
                    self._changed.notify_all()
        except Exception as error:
            unforeseen = f"cannot post to {self._webhook.name}: {type(error).__name__}"
            with self._changed:
                self._failure = str(error) if isinstance(error, ServiceError) else unforeseen
                self._changed.notify_all()
        finally:
            self._webhook.close()

    def _next(self) -> tuple[str, str] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._leaving.is_set())
            return None if self._leaving.is_set() else self._waiting[0]


class _Ids:
    """Ids that rest on an event's content, and not on where the run began."""

    def __init__(self) -> None:
        self.latest: dict[str, tuple[int, Counter[str]]] = {}
        """For each symbol: its latest time, and how often each text has come since."""

    def next(self, record: dict[str, Any], text: str) -> str:
        symbol = str(record.get("symbol"))
        time: Any = record.get("time", record.get("start"))
        latest, since = self.latest.setdefault(symbol, (MIN_TIME, Counter()))
        dated = isinstance(time, int)
        if dated and time > latest:
            latest, since = self.latest[symbol] = (time, Counter())
        twins = text if dated else ""  # with no time to forget them by, all are just numbered
        since[twins] += 1
        return hashlib.sha256(f"{symbol} {latest} {since[twins]} {text}".encode()).hexdigest()[:32]
