"""Running each request in a worker process, a few at a time and within the limits."""

import asyncio
import json
import os
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from fastapi import HTTPException, Request, Response
from pydantic import BaseModel
from starlette.datastructures import UploadFile

from rxtrading.apps.web.job import Job, Upload
from rxtrading.apps.web.limits import MAX_RUNS_AT_ONCE, MAX_RUNS_WAITING, MIB, Limits, past_limit
from rxtrading.core.text import printable

_UPLOADS = ("file", "map", "pattern", "renames", "baseline")
_POLL_SECONDS = 0.05


class JobRunner:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._slots = asyncio.Semaphore(MAX_RUNS_AT_ONCE)
        self._runs: set[asyncio.Task[Response]] = set()

    async def run(self, kind: str, form: BaseModel, request: Request) -> Response:
        """Run a form's task and return the response. Cancel the run if its client disconnects."""
        if len(self._runs) >= MAX_RUNS_AT_ONCE + MAX_RUNS_WAITING:
            raise HTTPException(503, "the service is busy: try again", {"Retry-After": "5"})
        run = asyncio.create_task(self._respond(kind, form))
        self._runs.add(run)
        run.add_done_callback(self._runs.discard)
        gone = asyncio.ensure_future(request.receive())  # after the body, only a disconnect comes
        gone.add_done_callback(lambda _: run.cancel())
        try:
            await asyncio.wait([run])
        finally:
            gone.cancel()
        if run.cancelled():
            raise HTTPException(503, "the service was stopped during the run")
        return run.result()

    def stop(self) -> None:
        for run in self._runs:
            run.cancel()

    async def _respond(self, kind: str, form: BaseModel) -> Response:
        async with self._slots:
            with tempfile.TemporaryDirectory(prefix="rxtrading-") as folder:
                uploads = await asyncio.to_thread(_save_uploads, form, Path(folder))
                options = form.model_dump(exclude=set(_UPLOADS))
                outcome = await self._work(Job(kind, folder, uploads, options))
                if "error" in outcome:
                    raise HTTPException(422, outcome["error"])
                body = await asyncio.to_thread(Path(folder, "body").read_bytes)
        if options.get("format") != "csv":
            return Response(body, media_type="application/json")
        headers = {
            "Content-Disposition": f'attachment; filename="{kind}.csv"',
            "Rxtrading-Summary": json.dumps(outcome | {"warnings": len(outcome["warnings"])}),
        }
        return Response(body, media_type="text/csv", headers=headers)

    async def _work(self, job: Job) -> dict[str, Any]:
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "rxtrading.apps.web.worker"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the service, which then ends its workers
        )
        assert worker.stdin and worker.stdout
        watch = asyncio.create_task(self._end_if_too_large(worker))
        try:
            async with asyncio.timeout(self._limits.seconds):
                worker.stdin.write(f"{json.dumps(job)}\n".encode())
                printed = await worker.stdout.read()
                await worker.wait()
        except TimeoutError:
            message = past_limit(f"the run took over {self._limits.seconds:g} s")
            raise HTTPException(422, message) from None
        finally:
            too_large = watch.done() and watch.result()
            watch.cancel()
            with suppress(ProcessLookupError):
                worker.kill()
            await worker.wait()
        if too_large:
            most = self._limits.memory_bytes // MIB
            raise HTTPException(422, past_limit(f"the run took over {most:,} MiB of memory"))
        if worker.returncode:
            raise HTTPException(500, f"the run ended with status {worker.returncode}")
        outcome: dict[str, Any] = json.loads(printed)
        return outcome

    async def _end_if_too_large(self, worker: asyncio.subprocess.Process) -> bool:
        """Kill a worker that uses too much memory. An rlimit would count reserved pages too."""
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            process = psutil.Process(worker.pid)
            while process.memory_info().rss <= self._limits.memory_bytes:
                await asyncio.sleep(_POLL_SECONDS)
            worker.kill()
            return True
        return False


def _save_uploads(form: BaseModel, folder: Path) -> dict[str, list[Upload]]:
    saved: dict[str, list[Upload]] = {}
    for field in _UPLOADS:
        given = getattr(form, field, None)
        for number, upload in enumerate(given if isinstance(given, list) else [given]):
            if isinstance(upload, str):
                (folder / field).write_text(upload, "utf-8", errors="replace", newline="")
                saved[field] = [Upload(str(folder / field), field)]
            elif isinstance(upload, UploadFile) and (upload.filename or upload.size):
                name = printable((upload.filename or field)[-100:])
                path = folder / f"{field}-{number}" / _safe_name(name)
                path.parent.mkdir()
                with open(path, "wb") as file:
                    shutil.copyfileobj(upload.file, file)
                saved.setdefault(field, []).append(Upload(str(path), name))
            elif upload is not None and type(form).model_fields[field].is_required():
                raise HTTPException(422, f"{field}: choose a file")  # a browser's empty input
    return saved


def _safe_name(name: str) -> str:
    """Return a file's name without folders or wildcards. It is kept, since it may be a symbol."""
    return re.sub(r"[^\w .=^&+()-]", "_", re.split(r"[/\\]", name)[-1][-60:]).strip(". ") or "_"
