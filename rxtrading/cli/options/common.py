"""Options that several commands share. `drive` acts on those for output and for long runs."""

import argparse
from typing import Any

from rxtrading.io.sinks.formats import FORMATS
from rxtrading.io.tables.cells import DATE_ORDERS, DECIMAL_MARKS


def add_output_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "--format",
        choices=FORMATS,
        help="default: a table on a terminal, jsonl in a file named so, and CSV otherwise",
    )
    group.add_argument("--output", metavar="FILE", help="write the rows there")


def add_delivery_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of a command that may run for long, and be restarted."""
    group = parser.add_argument_group("delivery")
    group.add_argument("--append", action="store_true", help="add to --output, and keep its rows")
    group.add_argument(
        "--post",
        metavar="URL",
        help="send each row to this webhook; env:NAME takes the URL from that variable",
    )
    group.add_argument(
        "--post-text",
        metavar="TEMPLATE",
        help="send a message to Slack, Discord or Telegram instead, such as '{symbol}: {side}'",
    )


def add_live_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--live", action="store_true", help="show the live console; rows go only to --output"
    )


def add_timezone_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timezone",
        metavar="ZONE",
        help="the zone of times that have none, and of windows and output "
        "(default: the file's own, or UTC)",
    )


def add_symbols_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--symbols",
        metavar="A,B",
        type=lambda text: [symbol.strip() for symbol in text.split(",")],
        help="the symbols to show (default: all)",
    )


def add_text_options(group: argparse._ArgumentGroup) -> None:
    """Add the options that say how a table's dates, numbers and text are written."""
    group.add_argument(
        "--date-order", choices=DATE_ORDERS, help="how to read dates such as 03/04/2021"
    )
    group.add_argument(
        "--decimal",
        choices=DECIMAL_MARKS,
        metavar="MARK",
        help="the decimal mark, . or , (default: told from the first rows)",
    )
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 (default: utf-8)")


def add_nonpositive_option(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--allow-nonpositive", action="store_true", help="accept zero and negative prices"
    )


def add_checkpoint_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("checkpoints")
    group.add_argument(
        "--checkpoint", metavar="DIR", help="save progress there, and resume from it"
    )
    group.add_argument(
        "--checkpoint-every", metavar="TIME", default="5s", help="how often to save (default: 5s)"
    )
    group.add_argument(
        "--on-change",
        choices=["refuse", "restart"],
        default="refuse",
        help="if the job differs from the saved one: refuse (default), or restart what has changed",
    )


def add_metrics_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("metrics")
    group.add_argument("--metrics-port", metavar="PORT", type=int, help="serve Prometheus metrics")
    group.add_argument(
        "--metrics-host", metavar="HOST", default="127.0.0.1", help="default: 127.0.0.1"
    )


def add_query_options(parser: argparse.ArgumentParser) -> None:
    """Add the challenge's window and EMAs, which `query_options` reads."""
    group = parser.add_argument_group("query")
    group.add_argument(
        "--window",
        metavar="TIME",
        default="5min",
        help="such as 700ms, 30s, 1h, 1d (default: 5min)",
    )
    add_ema_options(group, "zero")


def add_ema_options(group: argparse._ActionsContainer, ema_start: str | None) -> None:
    """Add the EMAs' options. With no `ema_start`, the challenge's rules set its default."""
    default = ema_start or "mean, or zero under the challenge's rules"
    group.add_argument("--fast", metavar="N", type=int, default=38, help="fast EMA (default: 38)")
    group.add_argument("--slow", metavar="N", type=int, default=100, help="slow EMA (default: 100)")
    group.add_argument(
        "--ema-start",
        choices=["zero", "mean"],
        default=ema_start,
        help=f"start from 0, or from the mean of the first closes (default: {default})",
    )


def add_flush_option(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--flush",
        action=argparse.BooleanOptionalAction,
        help="whether open windows close at the end (default: yes, but not under --checkpoint "
        "or the challenge's rules)",
    )


def add_literal_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--literal", action="store_true", help="use the per-tick RxPY pipeline")


def query_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments for `emas`, `breakouts` and their literal versions."""
    return {"window": args.window, "fast": args.fast, "slow": args.slow, "start": args.ema_start}


def number_list(text: str) -> list[int]:
    try:
        return [int(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"give numbers, as in 1,3, not {text!r}") from None
