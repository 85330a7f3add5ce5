"""Events to a webhook. They are sent from a thread, so that the feed does not wait."""

import hashlib
import json
import re
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from rxtrading.core.columns import Burst
from rxtrading.core.errors import RxTradingError, ServiceError, StateError, check_count
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.records import Row
from rxtrading.core.schema import Schema
from rxtrading.core.state.plain import from_plain, to_plain
from rxtrading.core.streams.described import described_without_arguments
from rxtrading.core.streams.scope import Silence, Stopped, log
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.system.atomic import write_atomically
from rxtrading.core.time import SECOND, Duration, parse_duration, parse_zone
from rxtrading.io.sinks import formats
from rxtrading.io.sinks.chat import Body
from rxtrading.io.sinks.output_file import as_output_error
from rxtrading.io.sinks.webhook import THREAD_NAME, Refused, Webhook, public_part

_POLL_SECONDS = 0.1


@described_without_arguments
def post(
    url: str,
    body: Callable[[Any], Any] | str | None = None,
    *,
    columns: Sequence[str] | None = None,
    timezone: str | None = None,
    timeout: Duration = "10s",
    retries: int = 8,
    max_waiting: int = 10_000,
) -> Operator[Any]:
    """Send each event to `url` as a JSON object, in order, and pass it on.

    Each has an `id`, also in the header `Idempotency-Key`, that is the same when the event comes
    again after a restart. An event that cannot be delivered is an error. Under a checkpoint, one
    that the receiver refuses is set aside in its folder, and the next run goes on.

    An event with its own field `id`, or a `body`, has the id only in the header. The next run makes
    the bodies of waiting events anew, so a mended `body` applies to them. Each line of
    `refused.jsonl` has the `id`, the `event` and the `reply`, and a second `post` has
    `refused-2.jsonl`. Messages, logs and checkpoints hold only the URL's scheme, host and port.

    Pauses double up to 30 s, or are what `Retry-After` or the reply's `retry_after` asks, up to ten
    minutes. A redirect is not followed. A chat message shows a missing value as `-`, and is cut to
    2,000 characters for Discord and 4,096 for Telegram.

    >>> from rxtrading import breakouts, synthetic_market
    >>> alerts = synthetic_market(1000).pipe(breakouts(), post("http://127.0.0.1:8000/alerts"))

    Args:
        body: A function of the event that gives the JSON to send. Text that it gives, or a
            template such as `"{symbol}: {side}"`, is a message for Slack, Discord or Telegram.
        columns: The fields to send. By default, all.
        timezone: Times are written on this zone's clock. By default it is the stream's.
        timeout: How long the receiver may be silent in one attempt.
        retries: How often an event is tried again, after pauses that grow from half a second.
        max_waiting: How many events may wait for a slow receiver. One more is an error, or
            after `live` holds the run up.
    """
    public_part(url)
    parse_zone(timezone)
    columns = formats.checked_columns(columns)
    seconds = parse_duration(timeout, "timeout") / SECOND
    check_count("retries", retries, 0)
    check_count("max_waiting", max_waiting)
    made = None if body is None else Body(body, url)
    options = _Options(url, made, columns, timezone, seconds, retries, max_waiting)

    def gives(given: Schema) -> Schema:
        if made is not None:
            made.check(columns or given.names)
        return given

    return operator(lambda: _Poster(options), gives)


class _Options(NamedTuple):
    url: str
    body: Body | None
    columns: Sequence[str] | None
    timezone: str | None
    timeout: float
    retries: int
    max_waiting: int


class _Message(NamedTuple):
    id: str
    written: str
    """The event as JSON, with its id."""
    event: Any
    body: str


class _Poster(Stage):
    """The stage that queues events for the sending thread."""

    signature = "post()"  # without the URL, which is a secret and may be replaced
    across_symbols = "post sends all symbols' events in one order"
    is_sink = True

    def __init__(self, options: _Options) -> None:
        self._options, self._ids = options, _EventIds()
        self._waiting: deque[_Message] = deque()  # the first is in flight
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._failure: str | None = None

    def open(self) -> None:
        options = self._options
        self._webhook = Webhook(options.url, options.timeout, options.retries, self._closing)
        self._refused = None
        if folder := self.scope.folder:
            number = [it for it in self.scope.parts[::-1] if type(it) is _Poster].index(self)
            name = f"refused-{number + 1}.jsonl" if number else "refused.jsonl"
            self._refused = _RefusedEvents(folder / name)
        self.scope.health.counts["posted"] += 0
        self.scope.between_batches.append(self._save_if_failed)
        self._thread = threading.Thread(target=self._send, name=THREAD_NAME, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._wait_for_delivery(self._options.timeout)  # `take`, a stop and an error skip `finish`
        with self._changed:
            self._closing.set()
            self._changed.notify_all()
        if not self._waiting:
            self._thread.join()
        else:
            log.error("%s events were not delivered to %s", len(self._waiting), self._webhook.name)

    def process(self, burst: Burst) -> Iterator[Burst]:
        if not self.scope.resumable:  # or else the batch is finished first, so that it can be saved
            self._raise_if_failed()
        options, events = self._options, list(burst)
        records, texts = formats.records_of(events), []
        zone = formats.zone_written(options.timezone, self.given, self.scope.run.lacking)
        for names, alike in groupby(records, lambda record: options.columns or list(record)):
            cells = formats.cells_of(list(alike), names, zone, self.given)
            texts += formats.jsonl_text(names, cells).splitlines()
        with self._changed:
            for event, record, text in zip(events, records, texts, strict=True):
                self._make_room()
                key = self._ids.next(record, text)
                self._queue(key, json.dumps({"id": key, **json.loads(text)}), event)
                self._changed.notify_all()
        yield burst

    def finish(self) -> Sequence[Burst]:
        while not self._wait_for_delivery(_POLL_SECONDS):
            if self.scope.run.stopping.is_set():
                raise Stopped("the run was stopped")
        if self.scope.is_live:  # a feed may not give its ticks again
            self._save_if_failed()
        self._raise_if_failed()
        return ()

    def forget(self, silence: Silence) -> None:
        self._ids.forget(silence.symbols)

    def count_owed(self) -> int:
        return len(self._waiting)

    def save(self) -> Any:
        """The events are saved and not their bodies, so that a body that is mended applies."""
        with self._changed:
            waiting = list(self._waiting)
        events = {}
        for message in waiting:
            with suppress(StateError):  # the user's own class, for which its fields stand in
                events[message.id] = json.dumps(to_plain(message.event))
        return {"waiting": [it[:2] for it in waiting], "events": events, "latest": self._ids.latest}

    def restore(self, state: Any) -> None:
        self._ids.latest, events = state["latest"], state["events"] if self._options.body else {}
        for key, written in state["waiting"]:
            event = from_plain(json.loads(events[key])) if key in events else None
            self._queue(key, written, Row(json.loads(written)) if event is None else event)

    def _queue(self, key: str, written: str, event: Any) -> None:
        body = written if self._options.body is None else self._options.body.of(event, written)
        self._waiting.append(_Message(key, written, event, body))

    def _make_room(self) -> None:
        """After an outage, a live run may have many events at once. Its feed can wait for them."""
        while len(self._waiting) >= self._options.max_waiting:
            if not self.scope.is_live:
                self._raise_if_failed()
                raise ServiceError(
                    f"the webhook at {self._webhook.name} is too slow: "
                    f"{self._options.max_waiting:,} events wait for it, which is the limit"
                )
            if self._failure or self.scope.run.stopping.is_set():
                return  # the run ends after this batch
            self._changed.wait(_POLL_SECONDS)

    def _save_if_failed(self) -> None:
        if self._failure:
            self.scope.save_now()
            self._raise_if_failed()

    def _raise_if_failed(self) -> None:
        if self._failure:
            raise ServiceError(self._failure)

    def _wait_for_delivery(self, seconds: float) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(lambda: self._failure or not self._waiting, seconds))

    def _send(self) -> None:
        try:
            while message := self._next():
                self._deliver(message)
                with self._changed:
                    self._waiting.popleft()
                    self._changed.notify_all()
        except Exception as error:
            unforeseen = f"cannot post to {self._webhook.name}: {type(error).__name__}"
            with self._changed:
                self._failure = str(error) if isinstance(error, RxTradingError) else unforeseen
                self._changed.notify_all()
        finally:
            self._webhook.close()

    def _deliver(self, message: _Message) -> None:
        health, refused = self.scope.health, self._refused
        if refused and message.id in refused.ids:
            health.drops[f"refused before, and kept in {refused.path.name}"] += 1
            return
        try:
            self._webhook.deliver(message.id, message.body)
        except Refused as error:
            if refused is None:
                raise
            refused.add(message, str(error))
            raise Refused(
                f"{error}. The event is kept in {refused.path}, and the next run goes on without it"
            ) from None
        health.counts["posted"] += 1

    def _next(self) -> _Message | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closing.is_set())
            return None if self._closing.is_set() else self._waiting[0]


class _RefusedEvents:
    """The file of events that a receiver has refused. A run that meets one again skips it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with as_output_error(path):
            self._lines = path.read_bytes() if path.exists() else b""
        self.ids = {key.decode() for key in re.findall(rb'^{"id": "(\w+)".*}$', self._lines, re.M)}

    def add(self, message: _Message, reply: str) -> None:
        line = json.dumps({"id": message.id, "event": json.loads(message.written), "reply": reply})
        with as_output_error(self.path):
            write_atomically(self.path, b"\n".join([*self._lines.splitlines(), line.encode(), b""]))


class _EventIds:
    """Ids that depend on an event's content, so that they are the same after a restart."""

    def __init__(self) -> None:
        self.latest: dict[str, tuple[int, Counter[str]]] = {}
        """For each symbol: its latest time, and how often each text has come since."""

    def forget(self, symbols: set[str]) -> None:
        """Only a count tells undated events apart, so that stays."""
        for symbol in symbols & self.latest.keys():
            if self.latest[symbol][0] > MIN_TIME:
                del self.latest[symbol]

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
