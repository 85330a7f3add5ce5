"""A real terminal: a shell in a tmux server of the test's own."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support import environment, need

PATIENCE = 180  # seconds; a first run compiles kernels


class Terminal:
    def __init__(self, folder):
        self.folder = folder

    def tmux(self, *args):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self.folder / "socket", *map(str, args)]
        variables = environment(LC_ALL="C.UTF-8", PS1="$ ", SHELL="/bin/sh")
        variables.pop("NO_COLOR", None)
        done = subprocess.run(command, env=variables, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, *command, then=""):
        """Run `command`. Its exit status is printed, and the terminal's modes are noted."""
        script = self.folder / "script"
        script.write_text(
            f"trap : INT; cd {shlex.quote(str(self.folder))}; stty -g > before\n"
            f"{shlex.join(map(str, command))} {then}\n"
            'status=$?; stty -g > after; echo "exit status $status"\n'
        )
        self.tmux("send-keys", f"clear; sh {shlex.quote(str(script))}", "Enter")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def wait_until(self, holds):
        deadline = time.monotonic() + PATIENCE
        while not holds(screen := self.screen()):
            assert time.monotonic() < deadline, screen
            assert "exit status" not in screen, screen
            time.sleep(0.1)
        return screen

    def wait_for(self, *texts):
        return self.wait_until(lambda screen: all(text in screen for text in texts))

    def ends_restored(self, status):
        """What the program left behind, once the terminal is found to be as it was."""
        self.wait_for("exit status")
        text = self.screen("-J", "-S", "-")
        assert f"exit status {status}\n" in text
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}").split() == ["0", "1"]
        assert (self.folder / "after").read_text() == (self.folder / "before").read_text()
        assert not re.search(r"Health .* events/s", text)
        assert "┤" not in text
        return text


@contextmanager
def terminal(columns=80, lines=24):
    need(shutil.which("tmux"), "tmux")
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        opened = Terminal(Path(folder))
        opened.tmux("new-session", "-d", "-x", columns, "-y", lines, "sh")
        try:
            yield opened
        finally:
            opened.tmux("kill-server")
