"""Whose each row is: by a column, by an option, or by the name of its file."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_SYMBOL_LENGTH
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.io.market import debs
from rxtrading.io.market.headers import ID, SUFFIX, Recognised
from rxtrading.io.market.plan import Plan
from rxtrading.io.tables.arrays import nulls, texts, to_arrow, to_numpy
from rxtrading.io.tables.cells import Ambiguous, quoted
from rxtrading.io.tables.paths import without_date
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.typed_columns import as_text


class Naming:
    """For one table. `symbol` is that of all its rows, unless a column gives each its own."""

    def __init__(self, plan: Plan, path: str, found: Recognised, where: str) -> None:
        self._plan, self._found, self._id = plan, found, None
        self.symbol: str | None = plan.options.get("symbol_name", "").strip() or None
        has_column = bool(found.header.symbols) or found.header.gives("symbol")
        is_guess = not (self.symbol or has_column or plan.names_symbols)
        if is_guess and not plan.is_lone:
            by_file = "symbol_from_file=True if each file is named after its symbol, "
            raise InputError(
                f"{where}: no column 'symbol' among {found.header.listed()}: say "
                f"{by_file * (plan.frame is None)}symbol_name= if all rows are of one symbol, "
                "or name the column with symbol_column="
            )
        if is_guess or plan.names_symbols:
            self.symbol = plan.symbol_of(path)
            if found.header.constants.keys() & {"date", "time"}:
                self.symbol = without_date(self.symbol)

    def check(self, rows: Rows) -> None:
        """Leave the column `symbol` as text, if it is read, and blame the rows with none."""
        if self.symbol:
            rows.columns.pop("symbol", None)
            if ID in rows.columns:
                self._check_one_instrument(rows)
            return
        symbol = as_text(rows.columns["symbol"], "symbol")
        if SUFFIX in rows.columns:
            suffix = pc.utf8_upper(as_text(rows.columns[SUFFIX], "suffix"))
            plain = pc.is_in(suffix, value_set=pc.utf8_upper(texts(self._found.layout.no_suffix)))
            joined = pc.binary_join_element_wise(symbol, suffix, texts(["-"])[0])
            symbol = pc.coalesce(pc.if_else(plain, symbol, joined), symbol)
        rows.columns["symbol"] = symbol
        if symbol.null_count:
            rows.blame(nulls(symbol), InputError("the row has no symbol"))
        if to_numpy(pc.binary_length(symbol), np.int32).max() > MAX_SYMBOL_LENGTH:
            too_long = to_numpy(pc.utf8_length(symbol), np.int32) > MAX_SYMBOL_LENGTH
            limit = f"the symbol has more than {MAX_SYMBOL_LENGTH} characters, which is the limit"
            rows.blame(too_long, InputError(limit))

    def _check_one_instrument(self, rows: Rows) -> None:
        ids, name = as_text(rows.columns[ID], "id"), self._found.header.name(ID)
        self._id = ids[0] if self._id is None else self._id
        if "symbol_name" not in self._plan.options:
            problem = f"{quoted(name)} shows several instruments: say symbol_column={name!r}"
            rows.blame(to_numpy(pc.not_equal(ids, self._id), bool), Ambiguous(problem))


class Coder:
    """Gives the rows of any number of tables their codes in one table of symbols."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._known = pa.nulls(0, pa.string())  # `symbols.names`, for Arrow to look up

    def codes(self, rows: Rows, only: str | None, where: Callable[[int], str]) -> Codes:
        if not len(rows.lines):
            return np.empty(0, np.int32)
        if only:
            return np.full(len(rows.lines), self._symbols.code(only), np.int32)
        symbol = rows.columns["symbol"]
        if len(self._known) < len(self._symbols):
            added = texts(self._symbols.names[len(self._known) :])
            self._known = pa.concat_arrays([self._known, added])
        found = pc.index_in(symbol, value_set=self._known)
        if not found.null_count:
            return to_numpy(found, np.int32)
        unknown = nulls(found)
        new = symbol.filter(to_arrow(unknown)).dictionary_encode()
        first = len(self._symbols)
        try:
            self._symbols.extend(new.dictionary.to_pylist())
        except InputError as error:
            row = np.argmax(to_numpy(new.indices, np.int32) == len(self._symbols) - first)
            raise InputError(f"{where(rows.lines[unknown][row])}: {error}") from None
        if "type" in rows.columns:
            self._symbols.indices.update(debs.indices_among(rows.where(unknown)))
        codes = to_numpy(found, np.int32)
        codes[unknown] = first + to_numpy(new.indices, np.int32)
        return codes
