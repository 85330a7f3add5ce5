"""What `post` sends in place of an event: the user's own JSON, or a chat message."""

import html
import json
import re
from collections.abc import Callable, Collection
from string import Formatter
from typing import Any
from urllib.parse import parse_qs, urlsplit

import numpy as np

from rxtrading.core.errors import InputError, ParameterError, RxTradingError, unknown
from rxtrading.core.records import step_error

_DISCORD = re.compile(r"/api(/v\d+)?/webhooks/[^/]+/[^/]+/?")
_TELEGRAM = re.compile("/bot.+/sendMessage")
_MOST_IN_DISCORD, _MOST_IN_TELEGRAM = 2000, 4096
_DISCORDS_MARKUP = re.compile(r"[\\*_~`|<\[]|^[ ]*[-#>]", re.MULTILINE)
_EXAMPLE = 'a template is text such as "{symbol}: {side} at {close:.2f}"'


class Body:
    """A function of the event, or a template of its fields. Text is sent as a chat message."""

    def __init__(self, given: Callable[[Any], Any] | str, url: str) -> None:
        if not (callable(given) or (isinstance(given, str) and given.strip())):
            raise ParameterError(f"body must be a function of the event, or a template: {_EXAMPLE}")
        self._given, parts = given, urlsplit(url)
        self._path, self._chat = parts.path, parse_qs(parts.query).get("chat_id", [None])[0]
        self._fields = _fields_in(given) if isinstance(given, str) else []
        if isinstance(given, str):
            self._message("")

    def check(self, names: Collection[str] | None) -> None:
        """Refuse a template that names a field which the events are known to lack."""
        if names is None:
            return
        for name in self._fields:
            if name not in names and name != "id":
                raise unknown("field for the template named", name, names)

    def of(self, event: Any, written: str) -> str:
        """Return the JSON to send. `written` is the event as it would be sent with no body."""
        given = self._given
        made: Any
        try:
            if isinstance(given, str):
                self.check(fields := json.loads(written))
                made = _Template().vformat(given, (), fields)
            else:
                made = given(event)
            made = self._message(made) if isinstance(made, str) else made
            if not isinstance(made, dict | list | tuple):
                raise InputError(f"body must give a dict, a list or text, not {made!r:.60}")
            return json.dumps(made, allow_nan=False, default=_plain)
        except RxTradingError:
            raise
        except Exception as error:
            raise step_error("the body of post", event, error) from error

    def _message(self, text: str) -> dict[str, Any]:
        """Return a body that shows `text` as it is, and mentions nobody."""
        if _DISCORD.fullmatch(self._path):
            text = _DISCORDS_MARKUP.sub(lambda mark: f"{mark[0][:-1]}\\{mark[0][-1]}", text)
            return {"content": _cut(text, _MOST_IN_DISCORD), "allowed_mentions": {"parse": []}}
        if _TELEGRAM.fullmatch(self._path):
            if self._chat is None:
                raise ParameterError("a Telegram URL must end in ?chat_id= and the chat's id")
            return {"chat_id": self._chat, "text": _cut(text, _MOST_IN_TELEGRAM)}
        return {"text": html.escape(text, quote=False), "mrkdwn": False}


class _Template(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return "-" if value is None else format(value, format_spec)


def _fields_in(template: str) -> list[str]:
    try:
        names = [name for _, name, _, _ in Formatter().parse(template) if name is not None]
    except ValueError as error:
        raise ParameterError(f"{_EXAMPLE}: {error}") from None
    if wrong := [name for name in names if not name.isidentifier()]:
        raise ParameterError(f"{_EXAMPLE}, and {wrong[0]!r:.40} is no field's name")
    return names


def _cut(text: str, most: int) -> str:
    """Shorten `text` to so many UTF-16 units, the strictest way to count its characters."""
    units = text.encode("utf-16-le", "replace")
    if len(units) <= 2 * most:
        return text
    return units[: 2 * (most - 1)].decode("utf-16-le", "ignore") + "…"


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")
