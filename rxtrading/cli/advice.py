"""The library's messages, reworded to name the flags of the running command."""

import argparse
import re
import shlex
from typing import Any

from rxtrading.core.advice import reworded
from rxtrading.core.errors import StateError

# The library's arguments whose flags have other names.
_RENAMED = {
    "width": "bar_width",
    "kind": "read_as",
    "columns": "column",
    "start": "ema_start",
    "every": "checkpoint_every",
    "body": "post_text",
}
_FROM_ZERO = re.compile(r"start='zero'|_ema\(close, \d+, 0\)")  # as each release has saved it


class Flags:
    """The flags of one command, by the name of the argument that each stands for."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._actions = {each.dest: each for each in parser._actions if each.option_strings}
        self._phrases: dict[str, str] = {}

    def withdraw(self, *names: str) -> None:
        """Stop advising flags that this call cannot use."""
        for name in names:
            self._actions.pop(name, None)

    def rephrase(self, phrases: dict[str, str]) -> None:
        """Also replace these patterns, where the library speaks of an option in its own words."""
        self._phrases |= phrases

    def reworded(self, message: str) -> str:
        """Turn `merge=True` into `--merge`. An argument that has no flag here stays as it is."""
        message = reworded(message, self._spell)
        for pattern, words in self._phrases.items():
            message = re.sub(pattern, words, message)
        return message

    def _spell(self, name: str, value: Any) -> str | None:
        action = self._actions.get(name) or self._actions.get(_RENAMED.get(name, ""))
        if action is None:
            return None
        flag, *opposite = action.option_strings
        if action.nargs == 0:
            if value is False:
                return opposite[0] if opposite else f"no {flag}"
            return flag if value is True else " or ".join(action.option_strings)
        if isinstance(value, dict):
            pairs = (f"{_word(field, 'FIELD')}={_word(it, 'NAME')}" for field, it in value.items())
            return " ".join(f"{flag} {shlex.quote(pair)}" for pair in pairs)
        if isinstance(value, list):
            value = ",".join(_word(each, "...") for each in value)
        if value is ...:
            return f"{flag} {action.metavar}" if "=" in str(action.metavar) else flag
        return f"{flag} {shlex.quote(str(value))}"


def _word(value: Any, placeholder: str) -> str:
    return placeholder if value is ... else "" if value is None else str(value)


def resume_advice(refusal: StateError, args: argparse.Namespace) -> str:
    """Return a hint to add when a checkpoint is refused because a flag's default changed."""
    saved, _, ours = str(refusal).partition(" where this one has ")
    was_zero, is_zero = (bool(_FROM_ZERO.search(part)) for part in (saved, ours))
    if "read_ticks(" in saved and "read_bars(" in ours:
        flag = "--read-as ticks"
    elif was_zero != is_zero and "ema_start" in args and not args.query and "ema_" in ours:
        flag = f"--ema-start {'zero' if was_zero else 'mean'}"
    else:
        return ""
    return f". To go on as it was saved, give {flag}"
