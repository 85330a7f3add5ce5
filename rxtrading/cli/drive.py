"""Running a command's pipeline, with its output, checkpoint, console and closing counts."""

import argparse
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from reactivex import Observable, abc, never

from rxtrading.console.live import can_draw, live_console
from rxtrading.core.errors import ParameterError, RxTradingError
from rxtrading.core.health import Health
from rxtrading.core.streams.monitor import monitor
from rxtrading.core.streams.scope import Scope, Stopped
from rxtrading.core.streams.stream import Operator, bursts_of
from rxtrading.core.streams.subscribing import Observer, scoped
from rxtrading.core.system.progress import ProgressBar
from rxtrading.io.checkpoint import checkpoint
from rxtrading.io.metrics import serve_metrics
from rxtrading.io.sinks.output_file import check_not_an_input
from rxtrading.io.sinks.post import post
from rxtrading.io.sinks.rows import write_rows
from rxtrading.operators.filters import only_symbols


def drive(
    results: Observable[Any],
    args: argparse.Namespace,
    columns: Sequence[str] | None = None,
    inputs: Iterable[Any] = (),
    sink: Operator[Any] | None = None,
    read_as: str | None = None,
    served: Health | None = None,
    *,
    title: str = "rxtrading",
    lines: Sequence[str] = (),
) -> Health:
    """Write `results` as `args` say, until they end. A stop by a signal ends the program.

    Args:
        inputs: Files that the command reads, which `--output` must not be.
        sink: A further place for the rows, such as a Kafka topic.
        read_as: What kind of input was read, for the closing counts.
        served: The `Health` from `metrics_of`, if the command is already serving metrics.
        title, lines: As for `live_console`.
    """
    option = vars(args).get
    check_not_an_input(args.output, filter(None, inputs))
    if option("append") and not args.output:
        raise ParameterError("--append needs --output")
    if option("post_text") is not None and option("post") is None:
        raise ParameterError("--post-text needs --post")
    live, zone, url = option("live") and can_draw(), option("timezone"), option("post")
    steps: list[Operator[Any] | None] = [
        only_symbols(args.symbols) if option("symbols") else None,
        sink,
        None
        if url is None
        else post(_webhook_url(url), option("post_text"), columns=columns, timezone=zone),
        write_rows(
            args.output or (os.devnull if live else None),
            format=args.format,
            columns=columns,
            timezone=zone,
            append=option("append", False),
        ),
    ]
    if option("checkpoint"):
        steps.append(
            checkpoint(args.checkpoint, every=args.checkpoint_every, on_change=args.on_change)
        )
    if live:
        steps.append(live_console(option("symbols"), timezone=zone, title=title, lines=lines))
    with nullcontext(served) if served else metrics_of(args) as health:
        return run_to_end(results.pipe(*filter(None, steps)), not live, read_as, health)


@contextmanager
def metrics_of(args: argparse.Namespace) -> Iterator[Health]:
    """Yield a `Health` for the coming run, and serve it on `--metrics-port` in the block."""
    health, steps = Health(), []
    if vars(args).get("metrics_port") is not None:
        steps = [serve_metrics(args.metrics_port, host=args.metrics_host), monitor(health)]
    with never().pipe(*steps).subscribe():
        yield health


def _webhook_url(given: str) -> str:
    """Return the URL of `--post`. `env:NAME` keeps it secret from users who can list processes."""
    name = given.removeprefix("env:")
    if name != given and not os.environ.get(name):
        raise ParameterError(f"--post names the variable {name}, which is not set")
    return given if name == given else os.environ[name]


def run_to_end(
    pipeline: Observable[Any],
    progress: bool = True,
    read_as: str | None = None,
    into: Health | None = None,
) -> Health:
    """Run a pipeline and print its closing counts. SIGINT or SIGTERM stops it between batches."""
    health = into or Health()
    scopes: list[Scope] = []
    errors: list[Exception] = []
    ended = threading.Event()

    def on_error(error: Exception) -> None:
        errors.append(error)
        ended.set()

    def subscribe(
        scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
    ) -> abc.DisposableBase:
        scope.health, scope.monitored = health, True
        scopes.append(scope)
        if progress and sys.stderr.isatty():
            _show_progress(scope)
        return bursts_of(pipeline).subscribe(observer, scheduler=scheduler)

    began = time.monotonic()
    with _stop_on_signals(scopes) as received:
        run = scoped(subscribe).subscribe(on_error=on_error, on_completed=ended.set)
        with run:  # a stock operator such as `delay` may still be at work on another thread
            while not ended.wait(0.1):
                if received:
                    on_error(Stopped("the run was stopped"))
    stopped = bool(errors) and isinstance(errors[0], Stopped)
    if errors and not stopped:
        if health.drops.total() and isinstance(errors[0], RxTradingError):
            print(f"dropped before the error: {health.describe_drops()}", file=sys.stderr)
        raise errors[0]
    began += sum(getattr(part, "lingered", 0) for part in scopes[0].parts)
    quit_early = scopes[0].run.stopping.is_set() and not scopes[0].input_ended  # from the console
    counts = "stopped after " * (stopped or quit_early) + _listed({"events": 0} | health.counts)
    seconds, dropped = time.monotonic() - began, health.describe_drops() or "nothing"
    left_open = _listed(+health.left_open)
    notes = f"; left open: {left_open}" * bool(left_open) + f"; read as {read_as}" * bool(read_as)
    print(f"{counts} in {seconds:.1f} s; dropped: {dropped}{notes}", file=sys.stderr)
    if stopped and received:
        raise SystemExit(128 + received[0])
    return health


@contextmanager
def _stop_on_signals(scopes: list[Scope]) -> Iterator[list[int]]:
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        if received or not scopes:  # a second signal does not wait for the batch
            raise KeyboardInterrupt
        received.append(number)
        scopes[0].run.stopping.set()

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())


def _show_progress(scope: Scope) -> None:
    """Show how much of the input has been read, where its size is known."""
    bar = ProgressBar()

    def repaint() -> None:
        if (health := scope.health).progress is not None:
            bar.show(health.progress, f"{health.counts['events']:,} events")

    scope.between_batches.append(repaint)
    scope.on_close(bar.close)
