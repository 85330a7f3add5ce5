"""The run of a command that needs all its bars before it shows anything."""

import argparse
from functools import cached_property
from typing import Any

from reactivex import Observable, operators

from rxtrading.cli.drive import run_to_end
from rxtrading.cli.options.bars import default_zone_from_hours, to_bars
from rxtrading.cli.options.readers import describe_input, market_from, report_likely_cause
from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError
from rxtrading.core.streams.scope import paths_being_read
from rxtrading.core.streams.stream import bursts_of, schema_of
from rxtrading.io.sinks.output_file import check_not_an_input
from rxtrading.operators.filters import only_symbols


class WholeRun:
    """The command's files as `events` and as `bars`, of the given `symbols` or of all."""

    def __init__(self, args: argparse.Namespace, symbols: list[str] | None) -> None:
        default_zone_from_hours(args)
        market = market_from(args)
        self._args, self._symbols, self._given = args, symbols, schema_of(market)
        self.events = only_symbols(symbols)(market) if symbols else market

    @cached_property
    def bars(self) -> Observable[Any]:
        return to_bars(self._args, self._given)(self.events)

    def bursts_of(self, rows: Observable[Any], *outputs: str | None) -> list[Burst]:
        """Run a pipeline on the bars to its end, print the closing counts, and return its bursts.

        The `outputs` are files that the caller writes afterwards. None may be an input.
        """
        args, symbols = self._args, self._symbols
        bursts: list[Burst] = []

        def keep(burst: Burst) -> None:
            for output in () if bursts else outputs:  # a folder's files are known by now
                check_not_an_input(output, paths_being_read())
            bursts.append(burst)

        kept = bursts_of(rows).pipe(operators.do_action(keep))
        health = run_to_end(kept, read_as=describe_input(self._given))
        report_likely_cause(health, args)
        if not bursts:
            which = f" of {', '.join(map(repr, symbols))}: check the symbol" if symbols else ""
            hint = f"{', or' if symbols else ':'} leave out --no-flush"
            raise InputError(f"the input has no bar{which}{hint * (args.flush is False)}")
        return bursts
