"""The rule service on a socket."""

import signal
import socket
import sys

import uvicorn

from rxtrading.apps.web.app import make_app
from rxtrading.apps.web.guard import is_loopback
from rxtrading.apps.web.limits import Limits
from rxtrading.apps.web.runner import Runner
from rxtrading.core.streams.scope import log
from rxtrading.core.system.address import Address

_SHUTDOWN_SECONDS = 3


def serve(address: Address, limits: Limits) -> None:
    """Serve until SIGINT or SIGTERM, which is then raised again."""
    # A script's `&` starts us with SIGINT ignored. uvicorn would stop on it, and we would exit 0.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with address.listen() as listener:
        host, port = listener.getsockname()[:2]
        if not (local := is_loopback(host)):
            log.warning("there is no TLS and no login: whoever reaches the port can run rules")
        runner = Runner(limits)
        config = uvicorn.Config(
            make_app(runner, limits, local=local),
            log_config=None,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        _Server(config, runner, f"http://{address._replace(port=port)}").run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, runner: Runner, url: str) -> None:
        super().__init__(config)
        self._runner, self._url = runner, url

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        print(f"listening on {self._url}", file=sys.stderr, flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._runner.stop()
        await super().shutdown(sockets)
