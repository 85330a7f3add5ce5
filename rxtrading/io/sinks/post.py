"""Events to a webhook. They are sent from a thread, so that the feed does not wait."""

import hashlib
import json
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from http.client import responses
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

from rxtrading.core.columns import Burst
from rxtrading.core.errors import ParameterError, ServiceError, check_count
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described_without_arguments
from rxtrading.core.streams.scope import Stopped, log
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.time import SECOND, Duration, parse_duration, parse_zone
from rxtrading.io.sinks import formats

_POLL_SECONDS = 0.1

_THREAD_NAME = "rxtrading-post"

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0  # seconds
_LONGEST_RETRY_AFTER = 600
# 409 is the answer to an `Idempotency-Key` whose first request is still being worked on.
_RETRIED_STATUSES = {408, 409, 425, 429, *range(500, 600)}


@described_without_arguments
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
    """The stage that queues events for the sending thread."""

    signature = "post()"  # without the URL, which is a secret and may be replaced
    across_symbols = "post sends all symbols' events in one order"
    is_sink = True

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
        self._ids = _EventIds()
        self._waiting: deque[tuple[str, str]] = deque()  # an id and a body; the first is in flight
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._failure: str | None = None

    def open(self) -> None:
        self._webhook = _Webhook(self._url, self._timeout, self._retries, self._closing)
        self.scope.health.counts["posted"] += 0
        self.scope.between_batches.append(self._raise_if_failed)
        self._thread = threading.Thread(target=self._send, name=_THREAD_NAME, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._wait_for_delivery(self._timeout)  # `take`, a stop and an error skip `finish`
        with self._changed:
            self._closing.set()
            self._changed.notify_all()
        if not self._waiting:
            self._thread.join()
        else:
            log.error("%s events were not delivered to %s", len(self._waiting), self._webhook.name)

    def process(self, burst: Burst) -> Iterator[Burst]:
        self._raise_if_failed()
        records, texts = formats.records_of(burst), []
        zone = formats.zone_written(self._timezone, self.given, self.scope.run.lacking)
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
        while not self._wait_for_delivery(_POLL_SECONDS):
            if self.scope.run.stopping.is_set():
                raise Stopped("the run was stopped")
        self._raise_if_failed()
        return ()

    def save(self) -> Any:
        with self._changed:
            return {"waiting": list(self._waiting), "latest": self._ids.latest}

    def restore(self, state: Any) -> None:
        self._waiting, self._ids.latest = deque(state["waiting"]), state["latest"]

    def _raise_if_failed(self) -> None:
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
            self._changed.wait_for(lambda: self._waiting or self._closing.is_set())
            return None if self._closing.is_set() else self._waiting[0]


class _EventIds:
    """Ids that depend on an event's content, so that they are the same after a restart."""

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
        key = text if dated else ""  # undated texts could never be forgotten, so they share a count
        since[key] += 1
        return hashlib.sha256(f"{symbol} {latest} {since[key]} {text}".encode()).hexdigest()[:32]


def public_part(url: str) -> str:
    """Return the part of a URL that is safe to show. The user, path and query may be secret.

    >>> public_part("https://me:secret@hooks.example:8443/secret?key=secret")
    'https://hooks.example:8443'
    """
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except (ValueError, TypeError, AttributeError):
        valid = False
    if not valid or not url.isprintable():
        raise ParameterError("a webhook's URL must be text such as https://HOST/PATH")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


class _Webhook:
    """An HTTP client that retries each message. Setting `closing` ends a pause early.

    Use it on a thread named `_THREAD_NAME`, where httpx's log is silenced.
    """

    def __init__(self, url: str, timeout: float, retries: int, closing: threading.Event) -> None:
        import httpx

        self.name = public_part(url)
        self._url, self._retries, self._closing = url, retries, closing
        self._client = httpx.Client(timeout=timeout)
        for logger in ("httpx", "httpcore.http11"):  # they log whole URLs
            logging.getLogger(logger).addFilter(_is_from_another_thread)

    def close(self) -> None:
        self._client.close()

    def deliver(self, key: str, body: str) -> None:
        import httpx

        headers = {"Content-Type": "application/json", "Idempotency-Key": f'"{key}"'}
        for attempt in range(self._retries + 1):
            pause = min(_FIRST_PAUSE * 2 ** min(attempt, 16), _LONGEST_PAUSE)
            try:
                reply = self._client.post(self._url, content=body, headers=headers)
            except httpx.ConnectError as error:
                problem = f"cannot be reached ({error})"
            except httpx.TimeoutException:
                problem = "did not answer in time"
            except httpx.HTTPError as error:  # its text may quote the request
                problem = f"broke off ({type(error).__name__})"
            else:
                if reply.is_success:
                    return
                problem = f"answered {reply.status_code} {responses.get(reply.status_code, '')}"
                if reply.is_redirect:
                    problem += ": give the URL that it redirects to"
                if reply.status_code not in _RETRIED_STATUSES:
                    break
                pause = max(pause, _retry_after(reply.headers))
                if pause > _LONGEST_RETRY_AFTER:
                    problem += f", and asks for a wait of over {_LONGEST_RETRY_AFTER} s"
                    break
            if attempt < self._retries:
                log.warning("the webhook at %s %s: trying again in %g s", self.name, problem, pause)
                if self._closing.wait(pause):
                    break
        raise ServiceError(f"the webhook at {self.name} {problem}")


def _retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds that `Retry-After` asks for. It may be a date on the receiver's clock."""
    asked = headers.get("Retry-After", "")
    try:
        return float(asked)
    except ValueError:
        return (_http_date(asked) or 0) - (_http_date(headers.get("Date", "")) or time.time())


def _http_date(text: str) -> float | None:
    try:
        return mktime_tz(date) if (date := parsedate_tz(text)) else None
    except (ValueError, OverflowError):
        return None


def _is_from_another_thread(record: logging.LogRecord) -> bool:
    return record.threadName != _THREAD_NAME
