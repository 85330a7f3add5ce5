"""`rxtrading serve`: be a local Challenger service, and write each benchmark's score."""

import argparse
import sys

from reactivex import operators

from rxtrading.apps.challenge.literal import literal_answers
from rxtrading.cli.drive import drive
from rxtrading.cli.options import common
from rxtrading.cli.options.readers import add_reader_options, ticks_from
from rxtrading.core.errors import ParameterError, ServiceError
from rxtrading.core.streams.stream import Stream, bursts_of, schema_of
from rxtrading.io.synthetic import EVENTS, synthetic_market


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", nargs="*", help="tick files (default: the synthetic market)"
    )
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    parser.add_argument("--port", type=int, default=5023, help="0 for any free one (default: 5023)")
    parser.add_argument(
        "--batch-size",
        metavar="N",
        type=int,
        help="events a batch (default: 1000 for a test, 10000 for an evaluation)",
    )
    parser.add_argument("--token", help="the token that clients must give (default: any)")
    parser.add_argument(
        "--check", action="store_true", help="hold the results against the literal pipeline"
    )
    parser.add_argument(
        "--preload", action="store_true", help="have all batches ready, in memory, beforehand"
    )
    parser.add_argument("--once", action="store_true", help="exit after one benchmark")
    market = parser.add_argument_group("synthetic market")
    market.add_argument("--events", metavar="N", type=int, help=f"default: {EVENTS}")
    market.add_argument("--seed", metavar="N", type=int, help="default: 0")
    common.add_timezone_option(parser)
    common.add_query_options(parser)
    common.add_output_options(parser)
    add_reader_options(parser)


def main(args: argparse.Namespace) -> None:
    from rxtrading.challenger import LocalService, Score  # --help does not need gRPC and numba

    market = {name: value for name in ("events", "seed") if (value := vars(args)[name]) is not None}
    if args.files and market:
        raise ParameterError("--events and --seed are for the synthetic market, not for files")
    if "-" in args.files and (args.check or not (args.once or args.preload)):
        raise ParameterError(
            "standard input can be read only once: it needs --once or --preload, and no --check"
        )
    reference = literal_answers(**common.query_options(args), timezone=args.timezone)
    with LocalService(
        ticks_from(args) if args.files else synthetic_market(**market),
        host=args.host,
        port=args.port,
        batch_size=args.batch_size,
        token=args.token,
        check=reference if args.check else None,
        preload=args.preload,
    ) as service:
        print(f"listening on {service.address}", file=sys.stderr, flush=True)
        scores = service.scores(wait=True)
        if args.once:
            scores = Stream(bursts_of(scores).pipe(operators.take(1)), schema_of(scores))
        faults = drive(scores, args, Score._fields, args.files).counts["wrong or missing results"]
    if faults and args.check:
        raise ServiceError(f"the check failed: {faults:,} results were wrong or missing")
