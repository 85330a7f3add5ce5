"""The client for one topic that the Kafka source and sink share, with readable errors."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rxtrading.core.errors import ParameterError, ServiceError, require_extra
from rxtrading.core.streams.scope import log
from rxtrading.core.time import SECOND, Duration, parse_duration

Settings = Mapping[str, Any]
Leaders = dict[int, int | None]
"""The broker that serves each partition, if any does."""

NO_CONTROLLER = ""

_CONNECT_TIMEOUT = 10.0  # seconds: a wrong address should not take the whole time-out to show
_REQUEST_TIMEOUT = 2.0  # seconds. Longer waits are made of several, so that a run can be stopped
_PROBE_TIMEOUT = 0.3  # seconds, for a controller that did not answer the last time
# The client passes over settings that are for the other kind, but refuses these two callbacks.
_NOT_FOR = {"Consumer": "on_delivery", "Producer": "on_commit"}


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
        settings = dict(settings or {})
        if settings.get("bootstrap.servers", brokers) != brokers:
            raise ParameterError(
                f"the Kafka setting bootstrap.servers names other brokers than {brokers}: "
                "leave it out"
            )
        return cls(brokers, name, settings, parse_duration(timeout, "timeout") / SECOND)

    def with_users_callback(self, setting: str, ours: Callable[..., None]) -> Callable[..., None]:
        """Return a callback that calls ours, and then the one that the user has set, if any."""
        theirs = self.settings.get(setting)
        if theirs is None:
            return ours
        if not callable(theirs):
            raise ParameterError(f"the Kafka setting {setting} must be a function")

        def both(*arguments: Any) -> None:
            ours(*arguments)
            theirs(*arguments)

        return both

    def __str__(self) -> str:
        return f"topic {self.name} at {self.brokers}"


class TopicClient:
    """A confluent-kafka consumer or producer. The user's settings override only `defaults`."""

    def __init__(self, topic: Topic, kind: str, defaults: Settings, fixed: Settings) -> None:
        self.kafka = require_extra("confluent_kafka", "kafka")
        self._topic = topic
        self._last_error: Any = None
        self._has_answered = self._names_controller = False
        self._settings = {"logger": _ClientLog(), **defaults, **topic.settings, **fixed}
        self._settings["bootstrap.servers"] = topic.brokers
        self._settings["error_cb"] = topic.with_users_callback("error_cb", self._note_error)
        self._settings.pop(_NOT_FOR[kind], None)
        try:
            self.client = getattr(self.kafka, kind)(self._settings)
        except (self.kafka.KafkaException, TypeError, ValueError) as error:
            raise ParameterError(f"wrong Kafka settings: {text_of(error.args[0])}") from None

    def connect(self) -> list[int]:
        """Return the topic's partitions, or raise an error that says why no broker answers."""
        deadline = time.monotonic() + min(self._topic.timeout, _CONNECT_TIMEOUT)
        # A producer's request makes the broker create the topic, which takes a moment.
        while (found := self._list(self.client, max(deadline - time.monotonic(), 0.1))) is None:
            self.client.poll(0.2)  # which calls `_note_error`
            if time.monotonic() > deadline:
                raise self.failure("cannot reach")
        return sorted(found)

    def leaders(self) -> Leaders | None:
        """Return the partitions and their leaders, or `None` if no broker names them."""
        found = self._list(self._admin, _REQUEST_TIMEOUT)
        self._admin.poll(0)  # or its log and errors pile up
        return found

    def identity(self, *, is_patient: bool) -> str | None:
        """Return the id that tells the topic from an earlier one of the same name.

        Only the controller is asked for it. The result is `NO_CONTROLLER` if other brokers
        answer and that one does not, and `None` if the topic cannot be reached at all.
        """
        topics = self.kafka.TopicCollection([self._topic.name])
        seconds, attempts = (_REQUEST_TIMEOUT, 2) if is_patient else (_PROBE_TIMEOUT, 1)
        for _ in range(attempts if self._names_controller else 0):
            try:
                futures = self._admin.describe_topics(topics, request_timeout=seconds)
                return str(futures[self._topic.name].result().topic_id)
            except self.kafka.KafkaException as failure:
                error = failure.args[0]
            self._note_unless_timeout(error)
            # The client keeps to a controller that is gone, until a listing names another.
            if self.leaders() is None or error.code() == error.UNKNOWN_TOPIC_OR_PART:
                return None
        return NO_CONTROLLER

    def offset_range(self, partition: int) -> tuple[int, int] | None:
        """Return a partition's first offset and its end, or `None` if its leader is silent."""
        position = self.kafka.TopicPartition(self._topic.name, partition)
        try:
            offset_range: tuple[int, int] | None = self.client.get_watermark_offsets(
                position, _REQUEST_TIMEOUT
            )
        except self.kafka.KafkaException as error:
            self._note_unless_timeout(error.args[0])
            self._list(self.client, _REQUEST_TIMEOUT)  # it may be new, or have a new leader
            return None
        return offset_range

    def _list(self, client: Any, seconds: float) -> Leaders | None:
        """Ask any broker for the topic, which also brings what `client` knows up to date."""
        try:
            cluster = client.list_topics(self._topic.name, seconds)
        except self.kafka.KafkaException:
            return None
        found = cluster.topics[self._topic.name]
        self._last_error = found.error or (self._last_error if self._has_answered else None)
        self._has_answered, self._names_controller = True, cluster.controller_id in cluster.brokers
        if found.error:
            return None
        return {n: None if part.leader < 0 else part.leader for n, part in found.partitions.items()}

    def failure(self, what: str) -> ServiceError:
        """Return an error that begins with `what` and ends with the last known cause."""
        cause = self._last_error.str() if self._last_error else "no answer"
        if not (self._last_error or self._has_answered or "security.protocol" in self._settings):
            cause += ". If it expects TLS or a login, set security.protocol"
        return ServiceError(f"{what} the Kafka {self._topic}: {cause}")

    @cached_property
    def _admin(self) -> Any:
        from confluent_kafka.admin import AdminClient

        # The user's callbacks are about the user's client, but this one has to log in too.
        shared: dict[str, Any] = {
            name: value
            for name, value in self._settings.items()
            if name == "oauth_cb" or not name.endswith(("_cb", "on_commit"))
        }
        shared |= {"allow.auto.create.topics": False, "error_cb": self._note_error}
        return AdminClient(shared)

    def _note_unless_timeout(self, error: Any) -> None:
        if error.code() != error._TIMED_OUT:  # the client's own notice says why
            self._note_error(error)

    def _note_error(self, error: Any) -> None:
        if error.code() != self.kafka.KafkaError._ALL_BROKERS_DOWN:  # which hides the cause
            self._last_error = error


def text_of(error: Any) -> str:
    """Return the message of a `KafkaError`, or whatever else an exception holds."""
    return str(error.str() if hasattr(error, "str") else error)
