"""`rxtrading demo`: serve the synthetic market on loopback, answer it, and show the score."""

import argparse
import secrets
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rxtrading.apps.challenge.answers import answers
from rxtrading.apps.challenge.breakouts import breakouts
from rxtrading.cli.commands.challenger import new_signals
from rxtrading.cli.drive import drive
from rxtrading.cli.options import common
from rxtrading.console.live import can_draw
from rxtrading.core.columns import Burst
from rxtrading.core.records import Signal
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.io.synthetic import EVENTS, synthetic_market
from rxtrading.operators.pace import paced

if TYPE_CHECKING:
    from rxtrading.challenger import Score

# The slow EMA needs some 200 bars to climb from zero. The console hurries through them.
_WARM = "2021-11-09T04:00"
_CONSOLE_EVENTS = 12_000_000
_CONSOLE_SPEED = 300.0  # a bar a second


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--speed",
        metavar="N",
        type=float,
        help=f"times real time, once the EMAs are warm (default: {_CONSOLE_SPEED:g} in the "
        "console, and no pacing otherwise)",
    )
    parser.add_argument(
        "--events",
        metavar="N",
        type=int,
        help=f"default: {_CONSOLE_EVENTS} in the console, and {EVENTS} otherwise",
    )
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="default: 0")
    common.add_symbols_option(parser)
    common.add_output_options(parser)


def main(args: argparse.Namespace) -> None:
    from rxtrading.challenger import LocalService, challenge  # --help does not need gRPC

    args.live = can_draw() and args.format is None
    events, speed = (_CONSOLE_EVENTS, _CONSOLE_SPEED) if args.live else (EVENTS, None)
    events = events if args.events is None else args.events
    speed = speed if args.speed is None else args.speed
    # Answers are held back after they have been sent, so the waiting is no part of the latency.
    pacing = [] if speed is None else [paced(speed, start=_WARM)]
    market, token = synthetic_market(events, seed=args.seed), secrets.token_hex()

    print("Serving a synthetic market on loopback, and answering it over gRPC.", file=sys.stderr)
    with LocalService(market, token=token) as service:
        answered = challenge(
            service.address, answers(breakouts()), token=token, name="demo", type="evaluation"
        ).pipe(operator(lambda: _ShareRead(events)), *pacing)
        drive(new_signals(answered), args, Signal._fields, title="synthetic market")
        service.scores().subscribe(lambda score: _print_score(score, paced=bool(pacing)))


def _print_score(score: "Score", paced: bool) -> None:
    if score.p50_ms is not None:
        print(
            f"{score.query}: {score.batches:,} batches, "
            f"{score.events_per_second:,.0f} events a second{' (paced)' * paced}; latency "
            f"p50 {score.p50_ms:.2f} ms, p90 {score.p90_ms:.2f} ms, p99 {score.p99_ms:.2f} ms",
            file=sys.stderr,
        )


class _ShareRead(Stage):
    """A stage that sets the run's progress. Unlike a client, the demo knows the total."""

    def __init__(self, events: int) -> None:
        self._events = events

    def process(self, burst: Burst) -> Iterable[Burst]:
        self.scope.health.progress = self.scope.health.counts["events"] / self._events
        return (burst,)
