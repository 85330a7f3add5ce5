"""The entry point. It chooses the command, and turns a mistake into a message and a status."""

import argparse
import atexit
import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from rxtrading.cli.advice import Flags, resume_advice
from rxtrading.core.errors import OutputError, ParameterError, RxTradingError, StateError
from rxtrading.core.text import printable

# Only the chosen command's module is imported, which keeps start-up short.
COMMANDS = {
    "demo": "serve a synthetic market on loopback, answer it, and show the results",
    "run": "bars, indicators and signals from tick files",
    "rolling": "each tick with its rolling average",
    "pattern": "find a pattern, given in a TOML file, in tick files",
    "indicators": "list the built-in indicators",
    "chart": "draw one symbol's candles, EMAs and signals to a PNG or SVG file",
    "inspect": "how a file will be read",
    "backtest": "what a position would have earned, with a report",
    "serve": "be a local DEBS 2022 Challenger service",
    "challenger": "run one benchmark against a Challenger service",
    "sectors": "alert when a sector's FIX orders are above normal",
    "dividends": "find duplicate and incomplete dividend records",
    "earnings": "twelve months' earnings and P/E for each End Of Day",
    "web": "serve the rules over REST, with a page",
    "publish": "replay tick files into a Kafka topic",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if argv is None:
        atexit.register(gc.freeze)  # to collect numba's objects on the way out takes half a second
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # as --output is, whatever the locale
    try:
        return _run(_parse(sys.argv[1:] if argv is None else list(argv)))
    except BrokenPipeError:
        # Python flushes standard output again on its way out, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _run(args: argparse.Namespace) -> int:
    logging.basicConfig(handlers=[_HANDLER])
    logging.getLogger("rxtrading").setLevel(args.log_level.upper())
    _HANDLER.flags = args.flags
    try:
        args.main(args)
    except RxTradingError as error:
        if isinstance(error, OutputError):
            args.flags.withdraw("columns")  # `--columns` is for reading, and cannot help
        advice = resume_advice(error, args) if isinstance(error, StateError) else ""
        _report("error", f"{error}{advice}", args.flags)
        return 2 if isinstance(error, ParameterError) else 1
    return 0


def _report(level: str, message: str, flags: Flags) -> None:
    # sys.stderr is looked up each time, since a progress bar stands in for it while it runs.
    print(f"rxtrading: {level}: {printable(flags.reworded(message))}", file=sys.stderr)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="rxtrading",
        description="Market ticks to bars, indicators, patterns and alerts.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        # No abbreviations: a flag added later would break the scripts that used one.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if argv[:1] == [name]:
            module = importlib.import_module(f"rxtrading.cli.commands.{name}")
            module.configure(command)
            command.add_argument(
                "--log-level",
                choices=["debug", "info", "warning", "error"],
                default="warning",
                help="what is logged to standard error (default: warning)",
            )
            command.set_defaults(main=module.main, flags=Flags(command))
            return command.parse_intermixed_args(argv[1:])  # files may follow options
    return parser.parse_args(argv)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"rxtrading {version('rxtrading')}")
        parser.exit()


class _StderrHandler(logging.Handler):
    flags: Flags

    def emit(self, record: logging.LogRecord) -> None:
        _report(record.levelname.lower(), record.getMessage(), self.flags)


_HANDLER = _StderrHandler()
