"""The client for one topic that the Kafka source and sink share, with readable errors."""

import logging
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from rxtrading.core.errors import ParameterError, ServiceError, require_extra
from rxtrading.core.streams.scope import log
from rxtrading.core.time import SECOND, Duration, parse_duration

Settings = Mapping[str, Any]

_CONNECT_TIMEOUT = 10.0  # seconds: a wrong address should not take the whole time-out to show
_REQUEST_TIMEOUT = 2.0  # seconds. Longer waits are made of several, so that a run can be stopped


class _ClientLog:
    """A logger that lowers librdkafka's warnings of each failed attempt to `info`."""

    def log(self, level: int, *message: Any) -> None:
        log.log(min(level, logging.INFO), *message)


@dataclass(frozen=True)
class Topic:
    """Where a topic is, and how to reach it."""

    brokers: str
    name: str
    settings: Settings
    timeout: float
    """The seconds for which the brokers may be unreachable."""

    @classmethod
    def checked(
        cls, brokers: str, name: str, settings: Settings | None, timeout: Duration
    ) -> "Topic":
        require_extra("confluent_kafka", "kafka")
        if not (isinstance(brokers, str) and brokers.strip()):
            raise ParameterError(f"brokers must be HOST:PORT[,HOST:PORT...], not {brokers!r}")
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name)):
            raise ParameterError(
                f"a topic's name has up to 249 letters, digits, dots, _ and -, unlike {name!r}"
            )
        return cls(brokers, name, dict(settings or {}), parse_duration(timeout, "timeout") / SECOND)

    def __str__(self) -> str:
        return f"topic {self.name} at {self.brokers}"


class TopicMetadata(NamedTuple):
    """What the cluster says of a topic."""

    identity: str
    """The id that tells the topic from an earlier one of the same name."""
    leaders: dict[int, int | None]
    """The broker that serves each partition, if any does."""


class TopicClient:
    """A confluent-kafka consumer or producer. The user's settings override only `defaults`."""

    def __init__(self, topic: Topic, kind: str, defaults: Settings, fixed: Settings) -> None:
        self.kafka = require_extra("confluent_kafka", "kafka")
        self._topic = topic
        self._last_error: Any = None
        self._has_answered = False
        fixed = {**fixed, "bootstrap.servers": topic.brokers, "error_cb": self._note_error}
        if taken := sorted(fixed.keys() & topic.settings.keys()):
            raise ParameterError(f"the Kafka setting {taken[0]} is rxtrading's own to set")
        self._settings = {"logger": _ClientLog(), **defaults, **topic.settings, **fixed}
        try:
            self.client = getattr(self.kafka, kind)(self._settings)
        except self.kafka.KafkaException as error:
            raise ParameterError(f"wrong Kafka settings: {error.args[0].str()}") from None

    def _partitions(self, seconds: float) -> list[int] | None:
        """Return the topic's partitions, or `None` if no broker names them within `seconds`."""
        try:
            found = self.client.list_topics(self._topic.name, seconds).topics[self._topic.name]
        except self.kafka.KafkaException:
            return None
        self._last_error, self._has_answered = found.error, True
        return None if found.error else sorted(found.partitions)

    def connect(self) -> list[int]:
        """Return the topic's partitions, or raise an error that says why no broker answers."""
        deadline = time.monotonic() + min(self._topic.timeout, _CONNECT_TIMEOUT)
        # A producer's request makes the broker create the topic, which takes a moment.
        while (partitions := self._partitions(max(deadline - time.monotonic(), 0.1))) is None:
            self.client.poll(0.2)  # which calls `_note_error`
            if time.monotonic() > deadline:
                raise self.failure("cannot reach")
        return partitions

    def describe(self) -> TopicMetadata | None:
        """Return the topic's id and leaders, or `None` if no broker answers."""
        # The client asks the broker last named as controller, and keeps to it when it is gone.
        # Any broker answers a listing, which names a controller anew.
        found = self._ask_controller()
        if not found and self._refresh(self._admin):
            found = self._ask_controller()
        return found

    def _ask_controller(self) -> TopicMetadata | None:
        topics = self.kafka.TopicCollection([self._topic.name])
        try:
            futures = self._admin.describe_topics(topics, request_timeout=_REQUEST_TIMEOUT)
            found = futures[self._topic.name].result()
        except self.kafka.KafkaException as error:
            self._note_unless_timeout(error.args[0])
            return None
        finally:
            self._admin.poll(0)  # or its log and errors pile up
        leaders = {part.id: part.leader and part.leader.id for part in found.partitions}
        return TopicMetadata(str(found.topic_id), leaders)

    def offset_range(self, partition: int) -> tuple[int, int] | None:
        """Return a partition's first offset and its end, or `None` if its leader is silent."""
        position = self.kafka.TopicPartition(self._topic.name, partition)
        try:
            offset_range: tuple[int, int] | None = self.client.get_watermark_offsets(
                position, _REQUEST_TIMEOUT
            )
        except self.kafka.KafkaException as error:
            self._note_unless_timeout(error.args[0])
            self._refresh(self.client)  # it may be new, or have a new leader
            return None
        return offset_range

    def _refresh(self, client: Any) -> bool:
        """Bring what `client` knows of the cluster up to date, if any broker answers."""
        try:
            client.list_topics(self._topic.name, _REQUEST_TIMEOUT)
        except self.kafka.KafkaException:
            return False
        return True

    def failure(self, what: str) -> ServiceError:
        """Return an error that begins with `what` and ends with the last known cause."""
        cause = self._last_error.str() if self._last_error else "no answer"
        if not (self._last_error or self._has_answered or "security.protocol" in self._settings):
            cause += ". If it expects TLS or a login, set security.protocol"
        return ServiceError(f"{what} the Kafka {self._topic}: {cause}")

    @cached_property
    def _admin(self) -> Any:
        from confluent_kafka.admin import AdminClient

        return AdminClient({**self._settings, "allow.auto.create.topics": False})

    def _note_unless_timeout(self, error: Any) -> None:
        if error.code() != error._TIMED_OUT:  # the client's own notice says why
            self._note_error(error)

    def _note_error(self, error: Any) -> None:
        if error.code() != self.kafka.KafkaError._ALL_BROKERS_DOWN:  # which hides the cause
            self._last_error = error
