"""Orders from FIX on a TCP socket. Nothing is ever sent, not even a logon."""

import math
import selectors
import socket
import time
from collections.abc import Generator
from contextlib import suppress

from reactivex import Observable

from rxtrading.apps.sectors.fix.decoder import FixDecoder
from rxtrading.apps.sectors.fix.logs import ended_by_stop
from rxtrading.apps.sectors.records import ORDERS, Order
from rxtrading.core.columns import Burst
from rxtrading.core.errors import ServiceError
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.source import Reader, source
from rxtrading.core.system.address import Address

MAX_CONNECTIONS = 64
FIRST_CONNECTION_SECONDS = 10.0
_READ_BYTES = 1 << 18
_POLL_SECONDS = 0.2
_CONNECT_SECONDS = 3.0
_LONGEST_PAUSE = 5.0
_BACKLOG_SECONDS = 5.0
# With these, a peer that vanished silently is noticed within about a minute.
# macOS calls the first TCP_KEEPALIVE, and would otherwise wait for two hours.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


@described
def listen_for_orders(address: str | int, *, check: bool = False) -> Observable[Order]:
    """Read the orders that any senders write to `address`: `HOST:PORT`, or a loopback port.

    `check` leaves out messages whose length or checksum is wrong.

    It takes up to 64 senders at once, and reads messages as `read_orders` does. Raw data whose
    stated length is too large holds up the orders behind it until that many bytes have come.
    """
    where = Address.parse(address)
    return ended_by_stop(source(lambda: _Listener(where, check), ORDERS))


@described
def connect_for_orders(address: str | int, *, check: bool = False) -> Observable[Order]:
    """Read the orders that the server at `address` sends. Reconnect if the connection is lost.

    `check` leaves out messages whose length or checksum is wrong.

    It fails if there is no first connection in 10 seconds. After that it tries without end, at most
    5 seconds apart.
    """
    where = Address.parse(address)
    return ended_by_stop(source(lambda: _Connector(where, check), ORDERS))


class _SocketReader(Reader):
    """A reader of any number of connections, each with a decoder of its own.

    It reads only when the pipeline is ready for more, so TCP itself holds a fast sender back.
    """

    unsavable = "a socket cannot be read again from an earlier point"

    def __init__(self, address: Address, check: bool) -> None:
        self._address, self._check = address, check
        self._decoders: dict[socket.socket, FixDecoder] = {}

    def open(self) -> None:
        self._selector = selectors.DefaultSelector()

    def close(self) -> None:
        self._selector.close()
        for connection in self._decoders:
            connection.close()

    def _add_connection(self, connection: socket.socket, peer: Address) -> None:
        connection.setblocking(False)
        with suppress(OSError):  # it has gone already, which reading will show
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in _KEEPALIVE.items():
                if hasattr(socket, option):
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        self._decoders[connection] = FixDecoder(self.scope, str(peer), self._check)
        self._selector.register(connection, selectors.EVENT_READ, connection)
        self.scope.health.counts["connections"] += 1

    def _receive(self, connection: socket.socket) -> Burst:
        try:
            data = connection.recv(_READ_BYTES)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        if data:
            return self._decoders[connection].feed(data)
        self._selector.unregister(connection)
        connection.close()
        return self._decoders.pop(connection).finish()


class _Listener(_SocketReader):
    def open(self) -> None:
        self._server = self._address.listen()
        super().open()
        self._server.setblocking(False)
        self._selector.register(self._server, selectors.EVENT_READ, self._server)

    def close(self) -> None:
        super().close()
        self._server.close()

    def read(self) -> Generator[Burst, None, None]:
        log.info("listening for FIX on %s", Address(*self._server.getsockname()[:2]))
        accept_by = math.inf
        while True:
            ready = {key.data for key, _ in self._selector.select(_POLL_SECONDS)}
            for connection in [each for each in self._decoders if each in ready]:
                yield self._receive(connection)
            if self._server in ready:
                # Drain open connections first, or a sender that reconnects overtakes its backlog.
                accept_by = min(accept_by, time.monotonic() + _BACKLOG_SECONDS)
                if len(ready) == 1 or time.monotonic() >= accept_by:
                    accept_by = math.inf
                    self._accept()
            yield ()

    def _accept(self) -> None:
        try:
            connection, (host, port, *_) = self._server.accept()
        except OSError:  # the sender gave up while it waited
            return
        peer = Address(host, port)
        if len(self._decoders) < MAX_CONNECTIONS:
            self._add_connection(connection, peer)
            return
        connection.close()
        self.scope.health.drops["connections over the limit"] += 1
        if self.scope.health.drops["connections over the limit"] == 1:
            log.warning("refused %s: %d connections is the limit", peer, MAX_CONNECTIONS)


class _Connector(_SocketReader):
    def read(self) -> Generator[Burst, None, None]:
        # A wrong address should fail, but a feed that has worked is waited for without end.
        yield from self._connect(give_up_at=time.monotonic() + FIRST_CONNECTION_SECONDS)
        while True:
            while self._decoders:
                ready = self._selector.select(_POLL_SECONDS)
                yield self._receive(ready[0][0].data) if ready else ()
            log.warning("lost the connection to %s; trying again", self._address)
            yield from self._pause(_POLL_SECONDS)
            yield from self._connect(give_up_at=math.inf)

    def _connect(self, give_up_at: float) -> Generator[Burst, None, None]:
        address, pause = self._address, _POLL_SECONDS
        while not self._decoders:
            try:
                self._add_connection(socket.create_connection(address, _CONNECT_SECONDS), address)
            except (OSError, UnicodeError) as error:
                if time.monotonic() >= give_up_at:
                    raise ServiceError(f"cannot connect to {address}: {error}") from None
                if pause == _POLL_SECONDS:
                    log.warning("cannot connect to %s (%s); trying again", address, error)
                yield from self._pause(min(pause, give_up_at - time.monotonic()))
                pause = min(2 * pause, _LONGEST_PAUSE)
        log.info("connected to %s", address)

    def _pause(self, seconds: float) -> Generator[Burst, None, None]:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self.scope.run.stopping.wait(min(left, _POLL_SECONDS))
            yield ()
