"""`rxtrading sectors`: alerts when a sector's FIX orders are above normal."""

import argparse
import logging
import os
import sys

from reactivex import Observable

from rxtrading.apps.sectors.alerts import sector_alerts
from rxtrading.apps.sectors.fix.logs import read_orders
from rxtrading.apps.sectors.fix.sockets import connect_for_orders, listen_for_orders
from rxtrading.apps.sectors.gics import LEVELS, GicsMap, read_gics
from rxtrading.apps.sectors.records import Order, SectorSlice
from rxtrading.apps.sectors.synthetic_orders import SyntheticOrders
from rxtrading.cli.drive import drive
from rxtrading.cli.options.common import add_live_option, add_output_options
from rxtrading.console.live import can_draw
from rxtrading.core.errors import ParameterError
from rxtrading.core.streams.scope import log
from rxtrading.operators.pace import paced

_DEMO_SPEED = 300  # five one-minute slices a second
_QUERY_OPTIONS = ("level", "renames", "baseline", "hours", "timezone", "slice", "days", "min_days")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "orders", metavar="ORDERS", nargs="*", help="FIX logs, oldest first; - is standard input"
    )
    add = parser.add_argument_group("orders").add_argument
    add("--listen", metavar="[HOST:]PORT", help="take FIX from senders (default host: 127.0.0.1)")
    add("--connect", metavar="[HOST:]PORT", help="take FIX from a server, and reconnect if need be")
    add("--check", action="store_true", help="leave out messages with a wrong length or checksum")
    add("--speed", metavar="N", type=float, help="replay at N times real time")
    add("--demo", action="store_true", help="use synthetic orders with planted surges")
    add("--seed", metavar="N", type=int, default=0, help="of the demo (default: 0)")

    add = parser.add_argument_group("sectors").add_argument
    add("--map", metavar="FILE", help="a table of symbols with their GICS names or codes")
    add("--encoding", metavar="NAME", help="of the map (default: utf-8)")
    add("--sheet", metavar="NAME", help="of a workbook that has several maps")
    add("--level", choices=LEVELS, help="the level to watch (default: the map's broadest)")
    add("--renames", metavar="FILE", help="a table of date,old,new; it may change during the run")

    add = parser.add_argument_group("what is normal").add_argument
    add("--baseline", metavar="FILE", help="keep the learned totals there, between runs")
    add("--hours", metavar="FROM-TO", default="09:30-16:00", help="default: %(default)s")
    add("--timezone", metavar="ZONE", default="America/New_York", help="default: %(default)s")
    add("--slice", metavar="TIME", default="1min", help="default: %(default)s")
    add("--days", metavar="N", type=int, default=30, help="of history to use (default: 30)")
    add("--min-days", metavar="N", type=int, default=10, help="before any alert (default: 10)")
    add("--deviations", metavar="X", type=float, default=2.0, help="above the mean (default: 2)")

    parser.add_argument(
        "--emit", choices=["alerts", "slices"], default="alerts", help="default: alerts"
    )
    add_output_options(parser)
    add_live_option(parser)


def main(args: argparse.Namespace) -> None:
    if [*map(bool, (args.orders, args.listen, args.connect, args.demo))].count(True) != 1:
        raise ParameterError("give one of: FIX logs, --listen, --connect or --demo")
    if args.baseline and os.path.realpath(args.baseline) == os.path.realpath(args.output or "."):
        raise ParameterError("--baseline needs a file of its own")
    orders, gics = _demo_input(args) if args.demo else _real_input(args)
    every_slice = args.emit == "slices"
    query = sector_alerts(
        gics,
        deviations=args.deviations,
        every_slice=every_slice,
        **{name: getattr(args, name) for name in _QUERY_OPTIONS},
    )
    columns = [name for name in SectorSlice._fields if every_slice or name != "alert"]
    inputs = [*args.orders, args.map, args.renames, args.baseline]
    title = "synthetic orders" if args.demo else "rxtrading"
    drive(orders.pipe(query), args, columns, inputs, title=title)


def _real_input(args: argparse.Namespace) -> tuple[Observable[Order], GicsMap]:
    if not args.map:
        raise ParameterError("--map is needed: a table of symbols with their GICS names or codes")
    if args.orders:
        orders = read_orders(*args.orders, check=args.check)
    else:
        connect = listen_for_orders if args.listen else connect_for_orders
        orders = connect(args.listen or args.connect, check=args.check)
        if args.log_level == "warning":
            log.setLevel(logging.INFO)  # says where it listens, and when it has connected
    if args.speed is not None:
        orders = orders.pipe(paced(args.speed))
    return orders, read_gics(args.map, encoding=args.encoding, sheet=args.sheet)


def _demo_input(args: argparse.Namespace) -> tuple[Observable[Order], GicsMap]:
    if args.map or args.baseline:
        raise ParameterError("--demo has its own map and history: leave out --map and --baseline")
    demo = SyntheticOrders(args.seed)
    print("Synthetic orders: ten days of history, then a day with these surges:", file=sys.stderr)
    for sector, slices in demo.surges:
        print(f"  {sector}, minutes {slices[0]} to {slices[-1]} of the day", file=sys.stderr)
    orders = demo.observable()
    speed = args.speed
    if speed is None and args.live and can_draw():
        speed = _DEMO_SPEED
    if speed is not None:
        orders = orders.pipe(paced(speed, start=demo.last_open))
    return orders, demo.gics
