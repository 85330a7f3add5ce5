"""The checks on every request: where it comes from, and how large it is."""

import asyncio
import ipaddress
import re

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rxtrading.apps.web.limits import MIB, Limits

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class RequestGuard:
    """ASGI middleware that makes the checks. With `local`, it accepts only loopback's names."""

    def __init__(self, app: ASGIApp, limits: Limits, local: bool) -> None:
        self._app, self._limits, self._local = app, limits, local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and (refusal := self._refusal(Headers(scope=scope))):
            app = JSONResponse({"detail": refusal.detail}, refusal.status_code)
        await app(scope, self._limited(receive), send_with_headers)

    def _refusal(self, headers: Headers) -> HTTPException | None:
        # Any site that the analyst visits can have the browser send requests to loopback.
        host, origin = headers.get("host", ""), headers.get("origin")
        if self._local and not is_loopback(re.sub(r":\d+$", "", host)):
            return HTTPException(403, "this service answers only as localhost or 127.0.0.1")
        if origin is not None and origin.partition("://")[2] != host:
            return HTTPException(403, "this service takes no requests from other sites' pages")
        if int(headers.get("content-length", 0)) > self._limits.upload_bytes:
            return self._too_large()
        return None

    def _limited(self, receive: Receive) -> Receive:
        """Wrap `receive` to count the body's bytes, since a request need not state its length."""
        size, ended = 0, False

        async def limited() -> Message:
            nonlocal size, ended
            try:
                async with asyncio.timeout(None if ended else self._limits.seconds):
                    message = await receive()
            except TimeoutError:
                silence = f"the upload was silent for {self._limits.seconds:g} s"
                raise HTTPException(408, silence, {"Connection": "close"}) from None
            size += len(message.get("body", b""))
            ended = not message.get("more_body")
            if size > self._limits.upload_bytes:
                raise self._too_large()
            return message

        return limited

    def _too_large(self) -> HTTPException:
        return HTTPException(
            413,
            f"the upload is over {self._limits.upload_bytes / MIB:g} MiB, which is the service's "
            "limit: compress it with gzip, or use the command line",
        )
