import logging
import queue
import socket
import struct
import threading
from contextlib import contextmanager

import pytest

from rxtrading import ParameterError, ServiceError, connect_for_orders, listen_for_orders
from rxtrading.apps.sectors.fix import sockets as fix_sockets
from rxtrading.core.streams.subscribing import scoped
from tests.apps.sectors.fix_messages import order
from tests.support import collect, wait_until

PATIENCE = 60


def shares(count):
    return order("IBM", count, "20241101-13:30:00")


@contextmanager
def running(orders):
    """Gives a function for the next order's shares, and the run's health. A stop must end it."""
    seen, scopes, ends = queue.Queue(), queue.Queue(), []

    def subscribe(scope, observer, scheduler):
        scopes.put(scope)
        return orders.subscribe(observer)

    handlers = seen.put, ends.append, lambda: ends.append("completed")
    thread = threading.Thread(target=scoped(subscribe).subscribe, args=handlers, daemon=True)
    thread.start()
    scope = scopes.get(timeout=PATIENCE)
    try:
        yield lambda: seen.get(timeout=PATIENCE).shares, scope.health
    finally:
        scope.run.stopping.set()
        thread.join(PATIENCE)
    assert ends == ["completed"] and seen.empty()


@pytest.fixture
def listener(caplog):
    caplog.set_level(logging.INFO, "rxtrading")
    with running(listen_for_orders(0)) as (next_shares, health):
        wait_until(lambda: caplog.messages)
        host, port = caplog.messages[0].removeprefix("listening for FIX on ").split(":")
        assert host == "127.0.0.1"
        yield lambda: socket.create_connection((host, int(port)), PATIENCE), next_shares, health
    socket.create_server((host, int(port))).close()  # the port is free again


def test_each_sender_may_split_a_message_at_any_byte(listener):
    connect, next_shares, _ = listener
    with connect() as slow, connect() as other:
        slow.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for count, byte in enumerate(shares(7)[:-2]):
            slow.send(bytes([byte]))
            other.sendall(shares(1000 + count))
            assert next_shares() == 1000 + count
        slow.sendall(shares(7)[-2:])
        assert next_shares() == 7


def test_garbage_and_a_reset_connection_do_not_end_the_run(listener):
    connect, next_shares, health = listener
    with connect() as first:
        first.sendall(bytes(range(256)) * 5000 + shares(1) + shares(2)[:60])
        assert next_shares() == 1
        first.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with connect() as second:
        second.sendall(shares(3))
        assert next_shares() == 3
    wait_until(lambda: health.drops["incomplete"] == 1)


def test_what_a_sender_wrote_before_it_reconnected_comes_first(listener, monkeypatch):
    monkeypatch.setattr(fix_sockets, "_READ_BYTES", 100)
    connect, next_shares, _ = listener
    for text in (shares(1) * 200, shares(2)):
        with connect() as sender:
            sender.sendall(text)
    assert [next_shares() for _ in range(201)] == [1] * 200 + [2]


def test_a_connection_past_the_limit_is_closed_and_counted(listener, monkeypatch):
    monkeypatch.setattr(fix_sockets, "MAX_CONNECTIONS", 1)
    connect, next_shares, health = listener
    with connect() as first, connect() as second:
        assert second.recv(1) == b""
        first.sendall(shares(1))
        assert next_shares() == 1 and health.drops["connections over the limit"] == 1


def test_a_lost_server_is_waited_for_and_sent_nothing(caplog):
    server = socket.create_server(("127.0.0.1", 0))
    address = server.getsockname()
    with running(connect_for_orders(f"127.0.0.1:{address[1]}")) as (next_shares, health):
        with server, server.accept()[0] as connection:
            connection.sendall(shares(1) + shares(2)[:60])
            assert next_shares() == 1
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(1) == b""
        wait_until(lambda: "cannot connect" in caplog.text)
        with socket.create_server(address) as server, server.accept()[0] as connection:
            connection.sendall(shares(3))
            assert next_shares() == 3
    assert health.drops["incomplete"] == 1


def test_an_address_that_never_works_is_named(monkeypatch):
    monkeypatch.setattr(fix_sockets, "FIRST_CONNECTION_SECONDS", 0.3)
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        port = taken.getsockname()[1]
        with pytest.raises(ServiceError, match=f"cannot connect to 127.0.0.1:{port}"):
            collect(connect_for_orders(port))
        taken.listen()
        with pytest.raises(ServiceError, match=f"cannot listen on 127.0.0.1:{port}"):
            collect(listen_for_orders(port))


@pytest.mark.parametrize("address", ["localhost", "70000", "tcp://localhost:1", -1, None])
def test_a_malformed_address_is_refused_at_once(address):
    with pytest.raises(ParameterError, match="PORT or HOST:PORT"):
        listen_for_orders(address)


@pytest.mark.skipif(not hasattr(socket, "TCP_KEEPIDLE"), reason="stands in for macOS on Linux")
def test_a_silent_peer_is_probed_after_30_seconds_under_the_name_that_macos_has(monkeypatch):
    idle = socket.TCP_KEEPIDLE
    monkeypatch.delattr(socket, "TCP_KEEPIDLE")
    monkeypatch.setattr(socket, "TCP_KEEPALIVE", idle, raising=False)
    made, connect = [], socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda *a: made.append(connect(*a)) or made[0])
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        running(connect_for_orders(server.getsockname()[1])) as (_, health),
    ):
        wait_until(lambda: health.counts["connections"])
        assert made[0].getsockopt(socket.IPPROTO_TCP, idle) == 30
