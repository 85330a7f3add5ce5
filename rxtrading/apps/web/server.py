"""The rule service's HTTP server, and its routes."""

import signal
import socket
import sys
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, File, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from rxtrading.apps.corporate.dividends import DIVIDEND_RULES
from rxtrading.apps.corporate.earnings import EARNINGS_RULES
from rxtrading.apps.web import forms
from rxtrading.apps.web.guard import RequestGuard, is_loopback
from rxtrading.apps.web.limits import Limits
from rxtrading.apps.web.runner import JobRunner
from rxtrading.core.streams.scope import log
from rxtrading.core.system.address import Address
from rxtrading.indicators.catalog import default_spec, entries
from rxtrading.io.market.formats.layouts import LAYOUTS

_SHUTDOWN_SECONDS = 3

_DESCRIPTION = """\
A run is a multipart/form-data request. A field means what the command line's option of its name
does, and messages name it in backticks. An unknown field is refused. No field is a path or a URL,
and none loads code.

Each run is a process of its own, which is ended when its client disconnects. Its uploads go to a
private temporary folder, which is then removed. Its memory is checked 20 times a second, so it may
briefly pass the limit. Two runs go at once and 16 may wait. A result may have 64 MiB as CSV.

JSON has the first 20 warnings. With format=csv, the header Rxtrading-Summary holds total, counts,
dropped, left_open and the number of warnings, as JSON. In CSV, text that a spreadsheet would take
for a formula gets a ' in front.
"""
_PAGE = Path(__file__).parent / "page"
_REFUSALS = {
    400: "The body is not a well-formed form",
    403: "The request is for another host, or from another site's page",
    408: "The upload stalled",
    413: "The upload's stated length, or what has arrived of it, is over the limit",
    422: "A field, a file or the pattern is wrong, or the run is past a limit",
    503: "Too many runs are waiting, or the service is stopping",
}
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": forms.Result, "content": {"text/csv": {"schema": {"type": "string"}}}},
    **{code: {"model": forms.Refusal, "description": why} for code, why in _REFUSALS.items()},
}


def serve(address: Address, limits: Limits) -> None:
    """Serve until SIGINT or SIGTERM, which is then raised again."""
    # A script's `&` starts us with SIGINT ignored. uvicorn would stop on it, and we would exit 0.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with address.listen() as listener:
        host, port = listener.getsockname()[:2]
        if not (local := is_loopback(host)):
            log.warning("there is no TLS and no login: whoever reaches the port can run rules")
        runner = JobRunner(limits)
        config = uvicorn.Config(
            _make_app(runner, limits, local=local),
            log_config=None,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        _Server(config, runner, f"http://{address._replace(port=port)}").run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, runner: JobRunner, url: str) -> None:
        super().__init__(config)
        self._runner, self._url = runner, url

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        print(f"listening on {self._url}", file=sys.stderr, flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._runner.stop()
        await super().shutdown(sockets)


def _make_app(runner: JobRunner, limits: Limits, *, local: bool) -> FastAPI:
    app = FastAPI(
        description=_DESCRIPTION,
        title="rxtrading rule service",
        version=version("rxtrading"),
        docs_url=None,  # FastAPI's two viewers load their scripts from other hosts
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(RequestGuard, limits=limits, local=local)
    app.exception_handler(RequestValidationError)(_validation_error)
    app.mount("/page", StaticFiles(directory=_PAGE))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    @app.get("/api/rules")
    async def rules() -> forms.RuleList:
        """List the rules, layouts and indicators that a run can choose from."""
        return forms.RuleList(
            dividends=_listed(DIVIDEND_RULES),
            earnings=_listed(EARNINGS_RULES),
            max_upload_bytes=limits.upload_bytes,
            layouts=sorted(LAYOUTS),
            indicators=[it._asdict() | {"example": default_spec(it.name)} for it in entries()],
        )

    @app.post("/api/dividends", responses=_RESPONSES)
    async def dividends(form: Annotated[forms.DividendsForm, File()], request: Request) -> Response:
        """Apply the dividend rules to corporate actions, for findings or cleaned records."""
        return await runner.run("dividends", form, request)

    @app.post("/api/earnings", responses=_RESPONSES)
    async def earnings(form: Annotated[forms.EarningsForm, File()], request: Request) -> Response:
        """Compute twelve months' earnings and P/E for each End Of Day in corporate actions."""
        return await runner.run("earnings", form, request)

    @app.post("/api/pattern", responses=_RESPONSES)
    async def pattern(form: Annotated[forms.PatternForm, File()], request: Request) -> Response:
        """Find the matches of a pattern in ticks, quotes or bars.

        Corporate actions are refused, unless `column` names the price.
        """
        return await runner.run("pattern", form, request)

    @app.post("/api/sectors", responses=_RESPONSES)
    async def sectors(form: Annotated[forms.SectorsForm, File()], request: Request) -> Response:
        """Find the slices of the day in which a sector's orders in FIX logs are above normal."""
        return await runner.run("sectors", form, request)

    @app.post("/api/inspect", responses=_RESPONSES | {200: {"model": forms.Inspection}})
    async def inspect(form: Annotated[forms.InspectForm, File()], request: Request) -> Response:
        """Show what a file seems to be, its first rows, and the columns that a task would use."""
        return await runner.run("inspect", form, request)

    return app


def _listed(rules: Mapping[int, str]) -> list[forms.Rule]:
    return [forms.Rule(number=number, description=text) for number, text in rules.items()]


async def _validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
    fault = error.errors()[0]
    field, problem = str(fault["loc"][:2][-1])[:100], fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        problem = "there is no such field: /openapi.json lists them"
    elif fault["type"] != "too_long" and field in ("file", "map", "renames", "baseline", "body"):
        problem = "upload the file itself as multipart/form-data; no path or URL is taken"
    return JSONResponse({"detail": f"{field}: {problem}"}, 422)
