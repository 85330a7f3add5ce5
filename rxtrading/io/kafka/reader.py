"""Ticks from a Kafka topic. The reader's state is its offsets."""

import time
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from reactivex import Observable

from rxtrading.core.columns import Burst
from rxtrading.core.errors import ParameterError, ServiceError, StateError, check_count
from rxtrading.core.records import Tick
from rxtrading.core.schema import TICKS
from rxtrading.core.streams.described import described_without_arguments
from rxtrading.core.streams.scope import Stopped, log
from rxtrading.core.streams.source import Reader, source
from rxtrading.core.symbols import Symbols
from rxtrading.core.text import describe_call, printable
from rxtrading.core.time import Duration, parse_zone
from rxtrading.io.kafka.client import NO_CONTROLLER, Settings, Topic, TopicClient
from rxtrading.io.kafka.messages import MALFORMED, decode_ticks

_T = TypeVar("_T")

_BATCH_SIZE = 20_000
_WAIT = 0.2  # seconds
_CHECK_EVERY = 5.0  # seconds between checks of the brokers and the partitions
_MALFORMED_SHOWN = 5

_DEFAULTS = {
    "group.id": "rxtrading",  # the client wants one, but nothing is joined
    "enable.auto.commit": False,
    "fetch.queue.backoff.ms": 10,  # a full queue otherwise pauses fetching for a second
}
_FIXED = {"auto.offset.reset": "error", "enable.partition.eof": True}
_RESETS = ("earliest", "smallest", "beginning", "error")  # a run begins there in any case


@described_without_arguments
def read_kafka(
    brokers: str,
    topic: str,
    *,
    settings: Settings | None = None,
    partitions: Iterable[int] | None = None,
    from_end: bool = False,
    until_end: bool = False,
    timezone: str | None = None,
    timeout: Duration = "1min",
) -> Observable[Tick]:
    """Read the ticks of a topic, each partition's in order. `checkpoint` saves the offsets.

    Args:
        brokers: `HOST:PORT`, or several with commas between.
        settings: Passed to confluent-kafka, for TLS, SASL and the like.
        partitions: Read only these, to share a topic among processes.
        from_end: Where no offsets are saved, skip what the topic already holds.
        until_end: Complete on reaching the end that the topic had at the start.
        timezone: The stream's zone, in which times that carry none are read.
        timeout: How long the brokers may be unreachable, or a partition have no leader.

    A numeric time has the unit that puts it in 1990 to 2099. Keys are not checked, and messages of
    aborted transactions are skipped. A tick that is in the topic twice counts twice. A batch with a
    malformed message, a time with a decimal point, or both text and numbers as times is parsed
    message by message, which is slower.

    The defaults that `settings` may change are `group.id=rxtrading`, `enable.auto.commit=false` and
    `fetch.queue.backoff.ms=10`. Committed offsets are never resumed from. `auto.offset.reset` and
    `enable.partition.eof` have no effect. Callbacks are called as by a plain client.

    Partitions that are added are read too, with a warning, since a symbol that moves may lose its
    order. The topic's id is checked after each fetch, which costs a round trip. While the cluster's
    controller is out of reach, a topic that was made again is not noticed.
    """
    where = Topic.checked(brokers, topic, settings, timeout)
    parse_zone(timezone)
    if str(where.settings.get("auto.offset.reset", "error")).lower() not in _RESETS:
        raise ParameterError(
            "the Kafka setting auto.offset.reset may only be earliest, since a run resumes from "
            "its checkpoint and never from a group's offsets: to begin at the end, use from_end"
        )
    chosen = None
    if partitions is not None:
        chosen = sorted({check_count("a partition", number, 0) for number in partitions})
        if not chosen:
            raise ParameterError("partitions must name at least one partition")
    schema = replace(TICKS, timezone=timezone, read_in=timezone)
    return source(lambda: _KafkaReader(where, chosen, from_end, until_end, timezone), schema)


class _KafkaReader(Reader):
    def __init__(
        self,
        topic: Topic,
        chosen: list[int] | None,
        from_end: bool,
        until_end: bool,
        timezone: str | None,
    ) -> None:
        self.signature = describe_call(
            "read_kafka", topic.name, partitions=chosen, timezone=timezone
        )
        self._topic, self._chosen, self._timezone = topic, chosen, timezone
        self._from_end, self._until_end = from_end, until_end
        self._symbols = Symbols()
        self._identity: str | None = None
        self._has_controller = True
        self._assigned: list[Any] = []
        self._offsets: dict[int, int] = {}  # of the next message to read
        self._ends: dict[int, int] = {}  # of the partitions that we have yet to catch up with
        self._unserved_since: dict[int, float] = {}
        self._malformed = 0

    def save(self) -> Any:
        return {"topic": self._identity, "offsets": self._offsets}

    def restore(self, state: Any) -> None:
        self._identity, self._offsets = state["topic"], state["offsets"]

    def open(self) -> None:
        self._connection = TopicClient(self._topic, "Consumer", _DEFAULTS, _FIXED)
        self._kafka, self._consumer = self._connection.kafka, self._connection.client
        try:
            present = self._connection.connect()
            if absent := sorted(set(self._chosen or ()) - set(present)):
                raise ServiceError(f"the Kafka {self._topic} has no partition {absent[0]}")
            self._check_identity()
            self._assign(self._chosen or present, self._from_end and not self._offsets)
        except BaseException as error:
            self.close()
            if isinstance(error, self._kafka.KafkaException):
                raise self._unreadable(error.args[0]) from None
            raise

    def close(self) -> None:
        self._consumer.close()

    def read(self) -> Generator[Burst, None, None]:
        if self._from_end:
            self.scope.save_now()  # or a restart would begin at a later end, and skip ticks
        checked = time.monotonic()
        while self._ends or not self._until_end:
            # `consume` waits for a full batch, so wait for one message and take what else is there.
            messages = self._consumer.consume(1, _WAIT)
            messages += self._consumer.consume(_BATCH_SIZE - 1, 0)
            if messages:
                # The client goes on at its old offsets in a new topic of the same name, and says
                # nothing. Only asking after the fetch shows which topic these are from.
                if self._has_controller:
                    self._check_identity()
                messages = self._advance(messages)
            yield self._ticks(messages) if messages else ()
            if time.monotonic() - checked > min(_CHECK_EVERY, self._topic.timeout / 2):
                self._check_partitions()
                checked = time.monotonic()

    def _retry(self, ask: Callable[[], _T | None], what: str = "") -> _T:
        """Call `ask` until it returns an answer, the time-out passes or the run is stopped."""
        deadline = time.monotonic() + self._topic.timeout
        while (answer := ask()) is None:
            if time.monotonic() > deadline:
                raise self._unreachable(what)
            if self.scope.run.stopping.wait(_WAIT):
                raise Stopped("the run was stopped")
        return answer

    def _check_identity(self) -> None:
        had_controller = self._has_controller
        identity = self._retry(partial(self._connection.identity, is_patient=had_controller))
        self._has_controller = identity != NO_CONTROLLER
        if not self._has_controller:
            if had_controller:
                log.warning(
                    "the Kafka %s has no controller within reach: reading on, without the check "
                    "that the topic has not been deleted and made anew",
                    self._topic,
                )
            return
        if self._identity not in (None, identity):
            raise StateError(
                f"the Kafka {self._topic} is not the one that was being read: it has been "
                "deleted and made anew. Start again, with an empty checkpoint folder if any"
            )
        self._identity = identity

    def _check_partitions(self) -> None:
        """Fail once a partition has long been out of reach. Take on those that have been added."""
        now, found = time.monotonic(), self._connection.leaders()
        leaders = found or {}
        if found:
            self._check_identity()
        if not self._chosen and (added := leaders.keys() - self._offsets.keys()):
            log.warning(
                "%s has new partitions: a symbol that moves may lose its order", self._topic
            )
            self._assign(added, from_end=False)
        wanted = self._ends if self._until_end else self._offsets
        # A broker that is named as a leader may still be out of our reach, so ask each.
        samples = {leaders.get(partition): partition for partition in wanted}
        samples.pop(None, None)
        serving = {leader for leader, one in samples.items() if self._connection.offset_range(one)}
        before = self._unserved_since
        self._unserved_since = {
            partition: before.get(partition, now)
            for partition in wanted
            if leaders.get(partition) not in serving
        }
        for partition, since in self._unserved_since.items():
            what = f"a leader for partition {partition} of " * bool(found)
            if time.monotonic() - since > self._topic.timeout:
                raise self._unreachable(what)
        if self._unserved_since and not before:
            waiting = self._connection.failure(
                f"waiting up to {self._topic.timeout:g} s for {what}".strip()
            )
            log.warning("%s", waiting)

    def _assign(self, partitions: Iterable[int], from_end: bool) -> None:
        assigned = []
        for partition in partitions:
            first, end = self._retry(
                partial(self._connection.offset_range, partition),
                f"a leader for partition {partition} of ",
            )
            offset = self._offsets.setdefault(partition, end if from_end else first)
            if not first <= offset <= end:
                raise self._offset_gone(partition, f"which holds offsets {first:,} up to {end:,}")
            if offset < end:
                self._ends[partition] = end
            assigned.append(self._kafka.TopicPartition(self._topic.name, partition, offset))
        self._consumer.incremental_assign(assigned)
        self._assigned += assigned

    def _advance(self, messages: list[Any]) -> list[Any]:
        """Move the offsets past `messages`, and return those that are not the client's notices."""
        if any(map(self._kafka.Message.error, messages)):
            for notice in filter(self._kafka.Message.error, messages):
                self._handle_notice(notice)
            messages = [message for message in messages if not message.error()]
        # The client's position is also past transactions' markers, which retention may remove.
        for position in self._consumer.position(self._assigned):
            partition = position.partition
            self._offsets[partition] = max(self._offsets[partition], position.offset)
            if self._offsets[partition] >= self._ends.get(partition, 0):
                self._ends.pop(partition, None)
        return messages

    def _handle_notice(self, notice: Any) -> None:
        error = notice.error()
        if error.code() == error._PARTITION_EOF:  # a transaction that is open hides the end
            self._ends.pop(notice.partition(), None)
        elif error.code() == error._AUTO_OFFSET_RESET:
            raise self._offset_gone(notice.partition(), "while it was being read")
        else:
            raise self._unreadable(error)

    def _ticks(self, messages: list[Any]) -> Burst:
        values = list(map(self._kafka.Message.value, messages))
        ticks, faults = decode_ticks(values, self._symbols, self._timezone, self.scope.run.lacking)
        for position in sorted(faults):
            self.scope.health.drops[MALFORMED] += 1
            self._malformed += 1
            if self._malformed <= _MALFORMED_SHOWN:
                message, fault = messages[position], printable(str(faults[position]))
                log.warning(
                    "skipped a malformed message in topic %s, partition %d, offset %d: %s%s",
                    *(self._topic.name, message.partition(), message.offset(), fault),
                    "; further ones are only counted" * (self._malformed == _MALFORMED_SHOWN),
                )
        return ticks

    def _offset_gone(self, partition: int, detail: str) -> StateError:
        return StateError(
            f"offset {self._offsets[partition]:,} is gone from partition {partition} of the Kafka "
            f"{self._topic}, {detail}. Retention has probably removed ticks that were never read: "
            "to go on without them, start again with an empty checkpoint folder"
        )

    def _unreachable(self, what: str) -> ServiceError:
        return self._connection.failure(
            f"for {self._topic.timeout:g} s, cannot reach {what}".strip()
        )

    def _unreadable(self, error: Any) -> ServiceError:
        return ServiceError(f"cannot read the Kafka {self._topic}: {error.str()}")
