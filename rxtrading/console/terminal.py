"""Taking over the terminal, and restoring it afterwards."""

import os
import re
import select
import shutil
import signal
import sys
import tempfile
import termios
import threading
from contextlib import ExitStack, suppress
from typing import Self

from rich.console import Console
from rich.control import Control

from rxtrading.console.canvas import Canvas

_KEY = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|.", re.S)
_KEY_NAMES = {
    **{f"\x1b{form}A": "up" for form in "[O"},
    **{f"\x1b{form}B": "down" for form in "[O"},
    "\x1b[5~": "page up",
    "\x1b[6~": "page down",
    "\x1b": "escape",
    "\t": "tab",
    "\n": "enter",
    "\r": "enter",
    "\x7f": "backspace",
    "\b": "backspace",
}
_LOCAL_MODES, _CONTROL_KEYS = 3, 6  # indices in what `tcgetattr` returns

_active: list["Terminal"] = []


class Terminal:
    """A context in which frames go to the alternate screen, and keys are read one by one.

    Whatever else the process writes to the terminal meanwhile, be it a log, `print` or a C
    library, is held in a file and written out afterwards.
    """

    def __init__(self) -> None:
        self._undo = ExitStack()
        self._shown: Canvas | None = None
        self._lock = threading.RLock()
        # SIGTERM would by default end the process with no clean-up at all.
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _terminate)

    def __enter__(self) -> Self:
        with self._lock, ExitStack() as undo:
            self._fd = os.dup(1)
            screen = undo.enter_context(open(self._fd, "w", encoding="utf-8", errors="replace"))
            self._hold_other_output(undo)
            self._take_keyboard(undo)
            self._console = Console(file=screen, force_terminal=True)
            self.colour = not self._console.no_color
            self._console.set_alt_screen(True)
            undo.callback(self._console.set_alt_screen, False)
            undo.callback(self._console.clear)  # or tmux keeps parts of a resized frame in history
            self._console.show_cursor(False)
            undo.callback(self._console.show_cursor, True)
            _active.append(self)
            undo.callback(_active.remove, self)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock, suppress(OSError, termios.error):  # it may have hung up
            self._undo.close()

    def size(self) -> tuple[int, int]:
        """Return the numbers of columns and lines."""
        columns, lines = os.get_terminal_size(self._fd)
        return columns or 80, lines or 24

    def show(self, canvas: Canvas) -> None:
        """Write the lines that differ from the frame before."""
        with self._lock, self._console as console:
            for y in canvas.lines_unlike(self._shown):
                console.update_screen_lines([canvas.segments(y)], 0, y)
            console.control(Control.home())  # a window that shrinks then scrolls nothing away
        self._shown = canvas

    def keys(self, timeout: float) -> list[str]:
        """Return the keys pressed within `timeout` seconds: characters, or names such as `up`."""
        if not select.select([self._fd], [], [], timeout)[0]:
            return []
        typed = os.read(self._fd, 1024)
        if not typed:
            raise OSError("the terminal has closed")
        return split_keys(typed.decode(errors="ignore"))

    def last_message(self) -> str:
        """Return the last line of the output that is being held back."""
        held = self._held.fileno()
        tail = os.pread(held, 1024, max(0, os.fstat(held).st_size - 1024))
        return "".join(tail.decode(errors="replace").strip().splitlines()[-1:])

    def _take_keyboard(self, undo: ExitStack) -> None:
        before, modes = termios.tcgetattr(self._fd), termios.tcgetattr(self._fd)
        modes[_LOCAL_MODES] &= ~(termios.ECHO | termios.ICANON)
        modes[_CONTROL_KEYS][termios.VMIN] = 1
        for key in termios.VSUSP, termios.VQUIT, termios.VSTOP:  # they would skip the clean-up
            modes[_CONTROL_KEYS][key] = os.fpathconf(self._fd, "PC_VDISABLE")
        termios.tcsetattr(self._fd, termios.TCSANOW, modes)
        undo.callback(termios.tcsetattr, self._fd, termios.TCSAFLUSH, before)

    def _hold_other_output(self, undo: ExitStack) -> None:
        self._held = undo.enter_context(tempfile.TemporaryFile("a+b", buffering=0))  # noqa: SIM115
        undo.callback(self._write_held)
        sys.stdout.flush()
        for fd in filter(os.isatty, (1, 2)):
            original = os.dup(fd)
            undo.callback(os.close, original)
            os.dup2(self._held.fileno(), fd)
            undo.callback(os.dup2, original, fd)

    def _write_held(self) -> None:
        self._held.seek(0)
        with open(self._fd, "wb", closefd=False) as screen:
            shutil.copyfileobj(self._held, screen)


def _terminate(*_: object) -> None:
    for terminal in list(_active):
        terminal.__exit__()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)


def split_keys(typed: str) -> list[str]:
    r"""Split what a terminal sent into keys.

    >>> split_keys("a\x1b[B\r")
    ['a', 'down', 'enter']
    """
    return [_KEY_NAMES.get(key, key) for key in _KEY.findall(typed)]
