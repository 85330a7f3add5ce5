"""Puts the library's advice in the flags of the running command."""

import argparse
import shlex
from typing import Any

from rxtrading.core.advice import RENAMED, reworded


class Flags:
    """Those of one command."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._actions = {each.dest: each for each in parser._actions if each.option_strings}

    def withdraw(self, *names: str) -> None:
        """Stop advising flags that this call cannot use."""
        for name in names:
            self._actions.pop(name, None)

    def reworded(self, message: str) -> str:
        """Turn `merge=True` into `--merge`. An argument that has no flag here stays as it is."""
        return reworded(message, self._spell)

    def _spell(self, name: str, value: Any) -> str | None:
        action = self._actions.get(name) or self._actions.get(RENAMED.get(name, ""))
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
