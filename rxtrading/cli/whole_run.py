"""For commands that show nothing until they have all of their bars."""

import argparse
import sys
from typing import Any

from reactivex import Observable, operators

from rxtrading.cli.bar_options import settle_zone, to_bars
from rxtrading.cli.drive import run_to_end
from rxtrading.cli.tick_options import describe_input, likely_cause, market_from
from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError
from rxtrading.core.streams.scope import paths_being_read
from rxtrading.core.streams.stream import bursts_of, schema_of
from rxtrading.io.sinks.output_file import check_not_an_input
from rxtrading.operators.filters import only_symbols


class WholeRun:
    """The `bars` of some `symbols`, or of all, whatever the command's files hold."""

    def __init__(self, args: argparse.Namespace, symbols: list[str] | None) -> None:
        settle_zone(args)
        market = market_from(args)
        self._args, self._symbols, self._given = args, symbols, schema_of(market)
        self.bars = to_bars(args, self._given)(only_symbols(symbols)(market) if symbols else market)

    def bursts_of(self, rows: Observable[Any], *outputs: str | None) -> list[Burst]:
        """Run what was made of the bars to its end, with the closing counts.

        None of the `outputs`, which are written afterwards, may be a file that is read.
        """
        args, symbols = self._args, self._symbols
        bursts: list[Burst] = []

        def keep(burst: Burst) -> None:
            for output in () if bursts else outputs:  # a folder's files are known by now
                check_not_an_input(output, paths_being_read())
            bursts.append(burst)

        kept = bursts_of(rows).pipe(operators.do_action(keep))
        health = run_to_end(kept, read_as=describe_input(self._given))
        if cause := likely_cause(health, args):
            print(cause, file=sys.stderr)
        if not bursts:
            which = f" of {', '.join(map(repr, symbols))}: check the symbol" if symbols else ""
            hint = f"{', or' if symbols else ':'} leave out --no-flush"
            raise InputError(f"the input has no bar{which}{hint * (args.flush is False)}")
        return bursts
