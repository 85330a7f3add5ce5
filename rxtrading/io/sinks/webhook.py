"""One message to one URL, tried until it is taken or the retries are spent."""

import logging
import threading
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from http.client import responses
from urllib.parse import urlsplit

from rxtrading.core.errors import ParameterError, ServiceError
from rxtrading.core.streams.scope import log

THREAD_NAME = "rxtrading-post"

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0  # seconds
_LONGEST_RETRY_AFTER = 600
# 409 is the answer to an `Idempotency-Key` whose first request is still being worked on.
_WORTH_RETRYING = {408, 409, 425, 429, *range(500, 600)}


def public_part(url: str) -> str:
    """All of a URL that may be shown: a secret can be in its user, its path or its query.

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
    """Use it on a thread called `THREAD_NAME`. Setting `leaving` cuts a pause short."""

    def __init__(self, url: str, timeout: float, retries: int, leaving: threading.Event) -> None:
        import httpx

        self.name = public_part(url)
        self._url, self._retries, self._leaving = url, retries, leaving
        self._client = httpx.Client(timeout=timeout)
        for logger in ("httpx", "httpcore.http11"):  # they log whole URLs
            logging.getLogger(logger).addFilter(_of_another_thread)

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
                problem = f"answered {reply.status_code} {responses.get(reply.status_code, '')}"
                if reply.is_redirect:
                    problem += ": give the URL that it redirects to"
                if reply.status_code not in _WORTH_RETRYING:
                    break
                pause = max(pause, _wait_asked(reply.headers))
                if pause > _LONGEST_RETRY_AFTER:
                    problem += f", and asks for a wait of over {_LONGEST_RETRY_AFTER} s"
                    break
            if attempt < self._retries:
                log.warning("the webhook at %s %s: trying again in %g s", self.name, problem, pause)
                if self._leaving.wait(pause):
                    break
        raise ServiceError(f"the webhook at {self.name} {problem}")


def _wait_asked(headers: Mapping[str, str]) -> float:
    """`Retry-After` is a number of seconds, or a date on the receiver's clock."""
    asked = headers.get("Retry-After", "")
    try:
        return float(asked)
    except ValueError:
        return (_instant(asked) or 0) - (_instant(headers.get("Date", "")) or time.time())


def _instant(text: str) -> float | None:
    try:
        return mktime_tz(date) if (date := parsedate_tz(text)) else None
    except (ValueError, OverflowError):
        return None


def _of_another_thread(record: logging.LogRecord) -> bool:
    return record.threadName != THREAD_NAME
