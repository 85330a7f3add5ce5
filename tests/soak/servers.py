"""The exchange's feed and history, and the webhook's receiver, on loopback."""

import asyncio
import json
import socket
from bisect import bisect_right
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from websockets.asyncio.server import broadcast, serve

from tests.soak.clock import SECOND, clock

HOST = "127.0.0.1"
HEARTBEAT_SECONDS = 30


async def sleep_until(time):
    await asyncio.sleep(max(time - clock.now, 0) / SECOND)


async def next_time(event):
    event.clear()
    await event.wait()


class Troubles:
    """Faults that wait for a server's next chance to commit them."""

    def __init__(self):
        self._waiting = deque()

    def add(self, trouble):
        self._waiting.append((trouble, taken := asyncio.Event()))
        return taken

    async def cause(self, trouble):
        """Return once the server has taken up `trouble`."""
        await self.add(trouble).wait()

    def take(self):
        if self._waiting:
            trouble, taken = self._waiting.popleft()
            taken.set()
            return trouble


class Feed:
    """A WebSocket that sends each trade once, to whoever is connected at that moment."""

    def __init__(self, trades):
        self.troubles = Troubles()
        self.published = 0
        self.delivered = asyncio.Event()
        self.cuts_within_a_second = self.cuts_between_equals = 0
        self._trades, self._clients = trades, {}
        self._reserved = socket.socket()  # the port stays ours while connections are refused
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind((HOST, 0))
        self._port = self._reserved.getsockname()[1]
        self.url = f"ws://{HOST}:{self._port}"

    async def listen(self):
        self._server = await serve(
            self._serve, HOST, self._port, ping_interval=None, compression=None
        )

    def refuse(self):
        self._server.server.close()
        self.cut("abort")

    def cut(self, how):
        clients, self._clients = self._clients, {}
        for client in clients:
            if how == "abort":
                client.transport.abort()
            elif how != "stall":
                self._closing = asyncio.create_task(client.close(how))

    async def publish(self):
        for number, (published, tick) in enumerate(self._trades):
            if published > clock.now:
                await sleep_until(published)
            broadcast(self._clients, json.dumps(tick))
            self.published += 1
            if self._clients:
                self.delivered.set()
                self._cut_if_due(tick, self._trades[number + 1].tick)

    async def send_heartbeats(self):
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            broadcast(self._clients, "null")

    def _cut_if_due(self, tick, following):
        """Cut where it hurts: between two trades of one symbol and second."""
        # A feed that twice ends within a second of connecting is taken to be over.
        is_settled = clock.now - max(self._clients.values()) > 2 * SECOND
        if is_settled and tick[:2] == following[:2] and (how := self.troubles.take()):
            self.cuts_within_a_second += 1
            self.cuts_between_equals += tick == following
            self.cut(how)

    async def _serve(self, client):
        self._clients[client] = clock.now
        await client.wait_closed()
        self._clients.pop(client, None)


class HttpServer:
    """Answers one request on each connection."""

    async def listen(self):
        self.troubles = Troubles()
        self._server = await asyncio.start_server(self._serve, HOST, 0)
        self.url = f"http://{HOST}:{self._server.sockets[0].getsockname()[1]}/"

    async def _serve(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            request, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().splitlines()
            headers = dict(line.lower().split(": ", 1) for line in lines)
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            await self.answer(request.split()[1], body, writer)
        writer.close()


def _head(status, length=0, *more):
    lines = [f"HTTP/1.1 {status} ", f"Content-Length: {length}", "Connection: close", *more]
    return "\r\n".join([*lines, "", ""]).encode()


class History(HttpServer):
    """The trades published so far, in time order, from `?since=` on and including it."""

    def __init__(self, trades, feed):
        self.answered = asyncio.Event()
        self.reach = 0
        """How many trades had been published when all were last asked for, and given."""
        self._trades, self._feed = trades, feed

    async def answer(self, path, _, writer):
        since, reach = int(path.partition("since=")[2] or 0), self._feed.published
        first = bisect_right(self._trades, since - 1, key=lambda trade: trade.published)
        ticks = [tick for _, tick in self._trades[first:reach] if tick.time >= since]
        ticks.sort(key=lambda tick: tick.time)
        body = "".join(f"{json.dumps(tick)}\n" for tick in ticks).encode()
        trouble, half = self.troubles.take(), len(body) // 2
        if trouble == "500":
            return writer.write(_head(500))
        writer.write(_head(200, len(body)) + body[:half])
        if trouble == "break off":
            return
        if trouble:
            await asyncio.sleep(trouble)
        writer.write(body[half:])
        self.reach = self.reach if since else reach
        self.answered.set()


class Receiver(HttpServer):
    def __init__(self):
        self.taken = []

    async def answer(self, _, body, writer):
        trouble = self.troubles.take()
        if trouble in (None, "take and drop", "take and hang"):
            self.taken.append(Arrival(clock.now, json.loads(body)))
        if trouble is None:
            writer.write(_head(200))
        elif trouble == "500":
            writer.write(_head(500))
        elif trouble == "429":
            writer.write(_head(429, 0, "Retry-After: 20"))
        elif trouble in ("hang", "take and hang"):
            await asyncio.sleep(60)


class Arrival(NamedTuple):
    time: int
    event: dict
