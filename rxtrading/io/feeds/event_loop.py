"""The one event loop on which a subscription's async feeds run."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

from rxtrading.core.errors import ParameterError

_TIMEOUT_SECONDS = 15
_BLOCKED = (
    "the event loop that runs the feed is blocked: in a coroutine, "
    "subscribe with `await asyncio.to_thread(pipeline.subscribe, on_next)`"
)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class FeedLoop:
    """The user's event loop if it is running, or else one of our own on a further thread.

    All feeds of a subscription share it, because a client is tied to the loop of its first use.
    Make it on the subscriber's thread.
    """

    def __init__(self, user_loop: asyncio.AbstractEventLoop | None) -> None:
        self._loop = user_loop if user_loop is not None and user_loop.is_running() else None
        self._is_blocked = user_loop is not None and user_loop is running_loop()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._closed: Future[None] = Future()
        self._running: set[threading.Event] = set()

    def run(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Run `work` on the loop and return its result. Call this from another thread."""
        begun, ended = threading.Event(), threading.Event()

        async def watched() -> Any:
            begun.set()
            return await work

        try:
            with self._starting:
                if self._is_blocked or self._closed.done():
                    raise ParameterError(_BLOCKED)
                result = asyncio.run_coroutine_threadsafe(watched(), self._loop or self._start())
                self._running.add(ended)
            if not begun.wait(_TIMEOUT_SECONDS):  # the loop's thread waits for the subscriber
                result.cancel()
                raise ParameterError(_BLOCKED)
            return result.result()
        finally:
            if not begun.is_set():
                work.close()
            self._running.discard(ended)
            ended.set()

    def close(self) -> None:
        """Give the feeds, which must have been stopped, time to clean up. Then end our loop."""
        for ended in list(self._running):
            ended.wait(_TIMEOUT_SECONDS)
        with self._starting:
            self._closed.set_result(None)
        if self._thread is not None:
            self._thread.join(_TIMEOUT_SECONDS)

    def _start(self) -> asyncio.AbstractEventLoop:
        started: Future[asyncio.AbstractEventLoop] = Future()

        async def serve() -> None:
            started.set_result(asyncio.get_running_loop())
            await asyncio.wrap_future(self._closed)

        self._thread = threading.Thread(
            target=asyncio.run, args=[serve()], name="rxtrading-async", daemon=True
        )
        self._thread.start()
        self._loop = started.result()
        return self._loop
