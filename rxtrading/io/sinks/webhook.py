"""The HTTP client of `post`: what it tries again, and what it makes of a refusal."""

import logging
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http.client import responses
from typing import Any
from urllib.parse import unquote, urlsplit

from rxtrading.core.errors import ParameterError, ServiceError
from rxtrading.core.streams.scope import log
from rxtrading.core.text import printable

THREAD_NAME = "rxtrading-post"

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0  # seconds
_LONGEST_RETRY_AFTER = 600
_LONGEST_REPLY = 300
# 409 is the answer to an `Idempotency-Key` whose first request is still being worked on.
_RETRIED_STATUSES = {408, 409, 425, 429, *range(500, 600)}
_OF_THE_BODY = {400, 413, 422}


class Refused(ServiceError):
    """The receiver will never take this body, though it may take others."""


def public_part(url: str) -> str:
    """Return the part of a URL that is safe to show. The user, path and query may be secret.

    >>> public_part("https://me:secret@hooks.example:8443/secret?key=secret")
    'https://hooks.example:8443'
    """
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except (ValueError, TypeError, AttributeError):
        valid = False
    if not valid or not url.isprintable():
        raise ParameterError("a webhook's URL must be text such as https://HOST/PATH")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


class Webhook:
    """An HTTP client that retries each message. Setting `closing` ends a pause early.

    Use it on a thread named `THREAD_NAME`, where httpx's log is silenced.
    """

    def __init__(self, url: str, timeout: float, retries: int, closing: threading.Event) -> None:
        import httpx

        self.name = public_part(url)
        self._url, self._retries, self._closing = url, retries, closing
        self._client = httpx.Client(timeout=timeout)
        for logger in ("httpx", "httpcore.http11"):  # they log whole URLs
            logging.getLogger(logger).addFilter(_is_from_another_thread)

    def close(self) -> None:
        self._client.close()

    def deliver(self, key: str, body: str) -> None:
        import httpx

        headers = {"Content-Type": "application/json", "Idempotency-Key": f'"{key}"'}
        for attempt in range(self._retries + 1):
            pause = min(_FIRST_PAUSE * 2 ** min(attempt, 16), _LONGEST_PAUSE)
            try:
                reply = self._client.post(self._url, content=body, headers=headers)
            except httpx.ConnectError as error:
                problem = f"cannot be reached ({error})"
            except httpx.TimeoutException:
                problem = "did not answer in time"
            except httpx.HTTPError as error:  # its text may quote the request
                problem = f"broke off ({type(error).__name__})"
            else:
                if reply.is_success:
                    return
                problem = self._answer_of(reply)
                if reply.status_code in _OF_THE_BODY:
                    raise Refused(f"the webhook at {self.name} {problem}")
                if reply.status_code not in _RETRIED_STATUSES:
                    break
                pause = max(pause, _wait_asked_for(reply))
                if pause > _LONGEST_RETRY_AFTER:
                    problem += f", and asks for a wait of over {_LONGEST_RETRY_AFTER} s"
                    break
            if attempt < self._retries:
                log.warning("the webhook at %s %s: trying again in %g s", self.name, problem, pause)
                if self._closing.wait(pause):
                    break
        raise ServiceError(f"the webhook at {self.name} {problem}")

    def _answer_of(self, reply: Any) -> str:
        answer = f"answered {reply.status_code} {responses.get(reply.status_code, '')}".strip()
        if reply.is_redirect:
            return f"{answer}: give the URL that it redirects to"
        text = " ".join(reply.text[: 100 * _LONGEST_REPLY].split())
        for secret in _secrets_in(self._url):  # an error page may quote the request
            text = text.replace(secret, "***")
        shown = printable(text[:_LONGEST_REPLY]) + "..." * (len(text) > _LONGEST_REPLY)
        return f"{answer} ({shown})" if shown else answer


def _secrets_in(url: str) -> list[str]:
    """Return a URL's password, and the pieces of its path and query that are no plain words."""
    parts = urlsplit(url)
    values = re.findall("=([^&]*)", parts.query)
    pieces = {*re.split("[/:]", parts.path), *values}
    found = {it for it in pieces if len(it) > 3 and not re.fullmatch("[a-z_]{,12}", it)}
    found |= {it for it in (*values, parts.path[1:]) if len(it) > 5} | {parts.password or ""}
    return sorted({*found, *map(unquote, found)} - {""}, key=len, reverse=True)


def _wait_asked_for(reply: Any) -> float:
    """Telegram says it in the body. So does Discord, but there its unit varies with the version."""
    if "Retry-After" not in reply.headers:
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            said = reply.json()
            return float(said.get("parameters", said)["retry_after"])
    return _retry_after(reply.headers)


def _retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds that `Retry-After` asks for. It may be a date on the receiver's clock."""
    asked = headers.get("Retry-After", "")
    try:
        return float(asked)
    except ValueError:
        return (_http_date(asked) or 0) - (_http_date(headers.get("Date", "")) or time.time())


def _http_date(text: str) -> float | None:
    try:
        return mktime_tz(date) if (date := parsedate_tz(text)) else None
    except (ValueError, OverflowError):
        return None


def _is_from_another_thread(record: logging.LogRecord) -> bool:
    return record.threadName != THREAD_NAME
