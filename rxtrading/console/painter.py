"""The thread that paints frames and reads keys."""

import atexit
import termios
import threading
import time
from collections.abc import Callable

from rxtrading.console.dashboard import Dashboard
from rxtrading.console.terminal import Terminal
from rxtrading.core.errors import OutputError

_FRAME_SECONDS = 0.1
# Painting holds the GIL, so its share of the time is taken from the pipeline.
_BUSY_SHARE = 0.03
_PACED_SHARE = 0.15


class Painter:
    """A thread that keeps `dashboard` on the terminal from `start` to `stop`."""

    def __init__(self, dashboard: Dashboard, on_quit: Callable[[], None]) -> None:
        self.has_quit = False
        """Whether the console has ended by itself: the user quit, or there is a `failure`."""
        self.failure: Exception | None = None
        self._dashboard, self._on_quit = dashboard, on_quit
        self._taken, self._stopping, self._restored = (threading.Event() for _ in range(3))

    def start(self) -> None:
        self._terminal = Terminal()
        atexit.register(self.stop)  # Rx tells nobody when Ctrl-C interrupts a stock source
        threading.Thread(target=self._run, name="rxtrading console", daemon=True).start()
        self._taken.wait()  # so that nothing is printed across the first frame

    def linger(self) -> None:
        """Keep the last frame on the screen until the user quits."""
        self._dashboard.finish()
        while not self._dashboard.scope.run.stopping.is_set() and not self._restored.wait(0.1):
            pass

    def stop(self) -> None:
        """Stop painting, and wait until the terminal is restored."""
        self._stopping.set()
        self._restored.wait()
        atexit.unregister(self.stop)

    def _run(self) -> None:
        try:
            with self._terminal:
                self._taken.set()
                self._paint_until_stopped()
        except (OSError, termios.error) as error:
            self.has_quit, self.failure = True, OutputError(f"cannot use the terminal: {error}")
        except Exception as error:
            self.has_quit, self.failure = True, error
        finally:
            self._restored.set()
            self._taken.set()
        if self.has_quit and not self._dashboard.finished:
            self._on_quit()

    def _paint_until_stopped(self) -> None:
        dashboard, terminal = self._dashboard, self._terminal
        due, shown = 0.0, None
        while not self._stopping.is_set():
            showing = terminal.size(), dashboard.finished
            if time.monotonic() >= due or showing != shown:
                began, shown = time.thread_time(), showing
                terminal.show(dashboard.draw(*showing[0], terminal.colour, terminal.last_message()))
                rest = rest_after(time.thread_time() - began, paced=dashboard.pacer is not None)
                due = time.monotonic() + rest
            for key in terminal.keys(_FRAME_SECONDS / 2):
                due = 0.0
                if not dashboard.press(key):
                    self.has_quit = True
                    return


def rest_after(seconds: float, paced: bool) -> float:
    """Return how long to wait after a frame that took `seconds` of CPU time."""
    return max(_FRAME_SECONDS, seconds / (_PACED_SHARE if paced else _BUSY_SHARE))
