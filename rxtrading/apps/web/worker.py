"""One run of the rule service, in a process of its own, which can be ended at any moment.

It reads a `Job` from the first line of standard input, and writes the response's body to a file.
"""

import json
import logging
import os
import shutil
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rxtrading.apps.web.inspection import ACTIONS, find_misplaced_upload, inspect_upload
from rxtrading.apps.web.job import Job
from rxtrading.apps.web.limits import MAX_RESULT_BYTES, MAX_WARNINGS, MIB, PREVIEW_ROWS, past_limit
from rxtrading.apps.web.tasks import TASKS
from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError, RxTradingError
from rxtrading.core.health import Health
from rxtrading.core.streams.monitor import monitor
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stream import bursts_of, schema_of
from rxtrading.io.sinks.formats import cells_of, csv_text, zone_written


class _ResultRows:
    """A run's rows: all of them as CSV, and as dicts as many as the format needs."""

    def __init__(self, columns: Sequence[str], format: str, timezone: str | None) -> None:
        self.columns, self.total = columns, 0
        self.rows: list[dict[str, Any]] = []
        self.csv = bytearray(csv_text([[name] for name in columns]).encode())
        self._most = {"json": sys.maxsize, "preview": PREVIEW_ROWS, "csv": 0}[format]
        self._timezone = timezone

    def add(self, burst: Burst) -> None:
        cells = cells_of(burst, self.columns, self._timezone)
        self.csv += csv_text(cells).encode()
        if len(self.csv) > MAX_RESULT_BYTES:
            raise InputError(past_limit(f"the result is over {MAX_RESULT_BYTES // MIB} MiB"))
        self.total += len(burst)
        wanted = list(zip(*cells, strict=True))[: self._most - len(self.rows)]
        self.rows += (dict(zip(self.columns, row, strict=True)) for row in wanted)


class _WarningList(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.messages) < MAX_WARNINGS:
            self.messages.append(record.getMessage())


def _run(job: Job) -> dict[str, Any]:
    """Write the response's body, and return the summary for its headers."""
    body = Path(job.folder, "body")
    log.addHandler(logging.NullHandler())  # a preview's warnings may not apply to the run
    if job.kind == "inspect":
        body.write_text(json.dumps(inspect_upload(job)))
        return {}
    health, warnings, format = Health(), _WarningList(), job.options["format"]
    # Corporate actions have a symbol, a time and a price, so the reader would take them as ticks.
    if job.kind == "pattern" and "price" not in job.columns():
        seems, message = find_misplaced_upload(job)
        if seems == ACTIONS:
            raise InputError(message)
    log.addHandler(warnings)
    try:
        results = TASKS[job.kind](job)
        schema = schema_of(results)
        columns = schema.names or []
        if job.options.get("emit") == "alerts":
            columns.remove("alert")
        result = _ResultRows(columns, format, zone_written(job.options.get("timezone"), schema, ()))
        bursts_of(results.pipe(monitor(health))).subscribe(result.add)
    except InputError as error:
        _, message = find_misplaced_upload(job)
        raise InputError(f"{error}; {message}" if message else str(error)) from None
    finally:
        log.removeHandler(warnings)
    if not health.counts["events"] and (message := find_misplaced_upload(job)[1]):
        raise InputError(message)

    summary = {
        "total": result.total,
        "counts": {"events": 0} | +health.counts,
        "dropped": +health.drops,
        "left_open": +health.left_open,
        "warnings": list(map(job.reworded, warnings.messages)),
    }
    if format == "csv":
        body.write_bytes(result.csv)
    else:
        csv = {"csv": result.csv.decode()} if format == "preview" else {}
        body.write_text(json.dumps({"columns": columns, "rows": result.rows} | summary | csv))
    return summary


def _exit_with_the_service(job: Job) -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the service's end of the pipe closes
    shutil.rmtree(job.folder, ignore_errors=True)
    os._exit(1)


def main() -> None:
    job = Job(*json.loads(sys.stdin.readline()))
    threading.Thread(target=_exit_with_the_service, args=[job], daemon=True).start()
    try:
        outcome = _run(job)
    except RxTradingError as error:
        outcome = {"error": job.reworded(str(error))}
    print(json.dumps(outcome))


if __name__ == "__main__":
    main()
