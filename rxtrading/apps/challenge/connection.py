"""The calls to a Challenger service. Each has a deadline, and each failure is one message."""

import json
import math
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import Any

import grpc

from rxtrading.core.errors import ServiceError
from rxtrading.core.limits import MAX_MESSAGE_BYTES
from rxtrading.core.streams.scope import Stopped
from rxtrading.core.text import printable

SERVICE = "Challenger.Challenger"
CALLS = (
    "createNewBenchmark",
    "startBenchmark",
    "nextBatch",
    "resultQ1",
    "resultQ2",
    "endBenchmark",
)

_POLL_SECONDS = 0.1
_CLOSING_SECONDS = 0.5

# A result names its batch, so sending it twice does no harm. No other call is ever repeated.
_RETRIES = {
    "name": [{"service": SERVICE, "method": method} for method in ("resultQ1", "resultQ2")],
    "retryPolicy": {
        "maxAttempts": 4,
        "initialBackoff": "0.05s",
        "maxBackoff": "1s",
        "backoffMultiplier": 3,
        "retryableStatusCodes": ["UNAVAILABLE"],
    },
}
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.service_config", json.dumps({"methodConfig": [_RETRIES]})),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
    ("SingleThreadedUnaryStream", 1),
]


Call = Any  # gRPC's iterator over a call's replies


class ServiceChannel:
    """A plaintext channel whose replies are raw bytes.

    Handing a call to another thread costs more than answering a batch does. So each is made as a
    stream of one reply, which is the same on the wire, and which gRPC begins without waiting and
    reads on the caller's thread. A watchdog ends a wait that is too long, or no longer `wanted`.
    gRPC's own deadline would also fail a reply that has come while the subscriber was busy.
    """

    def __init__(self, address: str, timeout: float, wanted: Callable[[], bool]) -> None:
        self._address, self._timeout, self._wanted = address, timeout, wanted
        self._channel = grpc.insecure_channel(f"dns:///{address}", _OPTIONS)
        self._methods = {
            call: self._channel.unary_stream(f"/{SERVICE}/{call}", _registered_method=True)
            for call in CALLS
        }
        self._awaited: tuple[Call, float] = None, math.inf  # and until when
        self._closing, self._closed = False, threading.Event()
        self._watchdog = threading.Thread(
            target=self._watch, name="rxtrading-challenger", daemon=True
        )
        self._watchdog.start()

    def begin(self, call: str, message: Any, *, wait_for_service: bool = False) -> Call:
        """Make a call, and do not wait for its reply."""
        timeout = self._timeout if wait_for_service else None  # so that gRPC reports the cause
        request = message.SerializeToString()
        return self._methods[call](request, timeout, wait_for_ready=wait_for_service)

    def reply(self, call: Call, doing: str) -> Generator[tuple[()], None, bytes]:
        """Wait for a call's reply. A reader uses `yield from`, so that a stop can end it."""
        deadline = time.monotonic() + self._timeout
        try:
            return self._wait(call, deadline)
        except grpc.RpcError as error:
            cause = f"{error.code().name} ({error.details()})"
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                cause = f"no reply within {self._timeout:g} s ({error.details()})"
            elif time.monotonic() >= deadline:
                cause = f"no reply within {self._timeout:g} s"
        if not self._wanted():
            yield ()
            raise Stopped("the run was stopped")
        raise self.error(f"{doing}: {cause}")

    def drain(self, calls: Iterable[Call]) -> None:
        """Give these calls a moment to complete before closing, and ignore their errors."""
        self._closing, deadline = True, time.monotonic() + _CLOSING_SECONDS
        for call in calls:
            with suppress(grpc.RpcError):
                self._wait(call, deadline)

    def error(self, what: str) -> ServiceError:
        return ServiceError(printable(f"the Challenger service at {self._address}: {what}"[:600]))

    def close(self) -> None:
        self._closed.set()
        self._watchdog.join()
        self._channel.close()  # which cancels the calls that are still open

    def _wait(self, call: Call, deadline: float) -> bytes:
        self._awaited = call, deadline
        try:
            return b"".join(call)
        finally:
            self._awaited = None, math.inf

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            call, deadline = self._awaited
            # Wait one poll longer, so that gRPC's own deadline, with its reason, comes first.
            late = time.monotonic() >= deadline + _POLL_SECONDS
            if call is not None and (late or not (self._closing or self._wanted())):
                call.cancel()
