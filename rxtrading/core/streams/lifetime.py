"""When a subscription's files, sockets and threads may be closed."""

import threading
from contextlib import ExitStack

_PATIENCE_SECONDS = 1.0


class Lifetime:
    """Closes its resources once nobody holds it, but never while a thread is `with` it.

    Closing takes no lock that a batch holds, so it cannot deadlock with a stock operator's own.
    """

    def __init__(self) -> None:
        self.resources = ExitStack()
        self.over = False
        self._holders = 1  # whoever made it
        self._counting = threading.Lock()
        self._users: list[int] = []
        self._once = threading.Lock()
        self._closed = threading.Event()

    def hold(self) -> None:
        with self._counting:
            self._holders += 1

    def release(self) -> None:
        with self._counting:
            self._holders -= 1
            last = not self._holders
        if last:
            self.end()

    def end(self) -> None:
        """Close now, or leave that to the last thread that is at work."""
        if self.over:
            return
        self.over = True
        if not self._users:
            self._close()
        elif threading.get_ident() not in self._users:
            self._closed.wait(_PATIENCE_SECONDS)

    def __enter__(self) -> None:
        self._users.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        self._users.remove(threading.get_ident())
        if self.over and not self._users:
            self._close()

    def _close(self) -> None:
        if self._once.acquire(blocking=False):
            try:
                self.resources.close()
            finally:
                self._closed.set()
