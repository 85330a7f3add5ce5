"""A sink that sends ticks, bars, signals and other records to a Kafka topic, as JSON."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from rxtrading.core.columns import Burst, Columns, kind_of
from rxtrading.core.errors import ParameterError, ServiceError
from rxtrading.core.records import Tick, fields_of
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described_without_arguments
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe_call
from rxtrading.core.time import Duration, format_time, parse_zone
from rxtrading.io.kafka.client import Settings, Topic, TopicClient, text_of
from rxtrading.io.sinks import formats

_WAIT = 0.1  # seconds
_DEFAULTS = {
    "enable.idempotence": True,  # a retry neither repeats nor reorders a message
    "partitioner": "murmur2_random",  # as Java's producers place a key
    "compression.type": "lz4",
}


@described_without_arguments
def write_kafka(
    brokers: str,
    topic: str,
    *,
    settings: Settings | None = None,
    columns: Sequence[str] | None = None,
    timezone: str | None = None,
    timeout: Duration = "1min",
) -> Operator[Any]:
    """Send each event to a topic as a JSON object, and pass it on.

    A tick's key is its symbol. Any other event's is `SYMBOL/TIME/N`, which a repeat after a
    restart shares and no other event does. A symbol's events stay in one partition, in order.

    `TIME` is a bar's `start` or another event's `time`, in UTC, and never before that of the
    symbol's previous key. `N` counts from 0 among its events of that `TIME`. The topic must exist,
    unless the broker creates topics. A checkpoint is saved only after the brokers have acknowledged
    every result so far. No transactions are used.

    The defaults that `settings` may change are `enable.idempotence=true`, `compression.type=lz4`
    and `partitioner=murmur2_random`. Without idempotence, retries can repeat and reorder messages.

    Args:
        settings: Passed to confluent-kafka, for TLS, SASL and the like.
        columns: The fields to send. By default, all.
        timezone: Times are written on this zone's clock. By default it is the stream's.
        timeout: How long a message may wait for the brokers before that is an error.
    """
    where = Topic.checked(brokers, topic, settings, timeout)
    if "transactional.id" in where.settings:
        raise ParameterError("write_kafka uses no transactions: leave out transactional.id")
    parse_zone(timezone)
    columns = formats.checked_columns(columns)
    return operator(lambda: _KafkaWriter(where, columns, timezone), Schema.unchanged)


class _KafkaWriter(Stage):
    def __init__(self, topic: Topic, columns: Sequence[str] | None, timezone: str | None) -> None:
        self.signature = describe_call("write_kafka", topic.name)
        self._topic, self._columns, self._timezone = topic, columns, timezone
        self._latest: dict[str, tuple[int, int]] = {}  # each symbol's last key: its time and N
        self._undelivered: Any = None

    def open(self) -> None:
        timeout = min(max(int(self._topic.timeout * 1000), 10), 2**31 - 1)  # the client's range
        defaults = {**_DEFAULTS, "message.timeout.ms": timeout}
        defaults["delivery.report.only.error"] = "on_delivery" not in self._topic.settings
        reports = {"on_delivery": self._topic.with_users_callback("on_delivery", self._note_report)}
        connection = TopicClient(self._topic, "Producer", defaults, reports)
        self._producer = connection.client
        self._partition_count = len(connection.connect())
        self.scope.between_batches.append(self._check)

    def close(self) -> None:
        if self._undelivered is None:  # an operator such as `take` ends a run with no `finish`
            self._producer.flush()
            if self._undelivered is not None:
                log.error("%s", self._refused(self._undelivered))

    def process(self, burst: Burst) -> Iterator[Burst]:
        for names, run in formats.runs_of(burst):
            self._send_all(run, names, kind_of(burst) is Tick)
        self._check()
        yield burst

    def _send_all(self, burst: Burst, names: list[str], are_ticks: bool) -> None:
        keyed = ["symbol"] if "symbol" in names else names[:1]
        symbols = list(map(str, formats.cells_of(burst, keyed, None, self.given)[0]))
        sent = self._columns or names
        zone = formats.zone_written(self._timezone, self.given, self.scope.run.lacking)
        cells = formats.cells_of(burst, sent, zone, self.given)
        values = formats.jsonl_text(sent, cells).split("\n")
        if are_ticks:
            targets: Any = ((symbol, -1) for symbol in symbols)  # the client targets these
        else:
            targets = map(self._key_and_partition, symbols, _times(burst, names))
        for (key, partition), value in zip(targets, values, strict=False):
            self._send(key, value, partition)

    def finish(self) -> Sequence[Burst]:
        self._deliver_all()
        return ()

    def save(self) -> Any:
        self._deliver_all()  # the source's position must never be ahead of what has arrived
        return self._latest

    def restore(self, state: Any) -> None:
        self._latest = state

    def _key_and_partition(self, symbol: str, time: int) -> tuple[str, int]:
        """Return the key and the partition of the symbol's next event."""
        latest, number = self._latest.get(symbol, (time, -1))
        latest, number = self._latest[symbol] = (time, 0) if time > latest else (latest, number + 1)
        key = f"{symbol}/{format_time(latest)}/{number}"
        return key, zlib.crc32(symbol.encode()) % self._partition_count

    def _send(self, key: str, value: str, partition: int) -> None:
        while True:
            try:
                self._producer.produce(self._topic.name, value, key, partition)
                return
            except BufferError:  # the client's queue is full: slow the source down
                self._check(_WAIT)
            except Exception as error:
                raise self._refused(error.args[0]) from None

    def _deliver_all(self) -> None:
        while self._producer.flush(_WAIT):
            self._check()
        self._check()

    def _check(self, wait: float = 0) -> None:
        self._producer.poll(wait)
        if self._undelivered is not None:
            raise self._refused(self._undelivered)

    def _note_report(self, error: Any, _message: Any) -> None:
        if self._undelivered is None:
            self._undelivered = error

    def _refused(self, error: Any) -> ServiceError:
        return ServiceError(f"cannot write to the Kafka {self._topic}: {text_of(error)}")


def _times(burst: Burst, names: list[str]) -> list[int]:
    """Return the time for each event's key: a bar's start, or else its time."""
    name = next((name for name in ("start", "time") if name in names), None)
    if name is None:
        return [0] * len(burst)
    times = (
        burst.values(name) if isinstance(burst, Columns) else [fields_of(e)[name] for e in burst]
    )
    return [time if isinstance(time, int) else 0 for time in times]
