"""Each row's symbol, from a column, an option or the name of its file, and its code."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_SYMBOL_LENGTH
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.core.text import printable
from rxtrading.io.market.columns.by_name import ID, SUFFIX, HeaderMatch
from rxtrading.io.market.formats import debs
from rxtrading.io.market.spec import ReadSpec
from rxtrading.io.tables.arrays import nulls, texts, to_arrow, to_numpy
from rxtrading.io.tables.cells import Ambiguous, quoted
from rxtrading.io.tables.paths import stem_of, without_date
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.typed_columns import as_text


class SymbolNaming:
    """Names the rows of one table. `symbol` is that of all, unless a column gives each its own."""

    def __init__(self, spec: ReadSpec, path: str, found: HeaderMatch, where: str) -> None:
        self._spec, self._found, self._id = spec, found, None
        self.symbol: str | None = spec.options.get("symbol_name", "").strip() or None
        has_column = bool(found.header.symbols) or found.header.gives("symbol")
        is_guess = not (self.symbol or has_column or spec.symbols_are_file_names)
        if is_guess and not spec.is_one_table:
            by_file = "symbol_from_file=True if each file is named after its symbol, "
            raise InputError(
                f"{where}: no column 'symbol' among {found.header.listed()}: say "
                f"{by_file * (spec.frame is None)}symbol_name= if all rows are of one symbol, "
                "or name the column with symbol_column="
            )
        if is_guess or spec.symbols_are_file_names:
            self.symbol = _symbol_in_name(path, spec.options.get("symbol_pattern"))
            if found.header.constants.keys() & {"date", "time"}:
                self.symbol = without_date(self.symbol)

    def check(self, rows: Rows) -> None:
        """Make the column `symbol` text, if it is read, and mark the rows with none as faulty."""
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
            rows.reject(nulls(symbol), InputError("the row has no symbol"))
        if to_numpy(pc.binary_length(symbol), np.int32).max() > MAX_SYMBOL_LENGTH:
            too_long = to_numpy(pc.utf8_length(symbol), np.int32) > MAX_SYMBOL_LENGTH
            limit = f"the symbol has more than {MAX_SYMBOL_LENGTH} characters, which is the limit"
            rows.reject(too_long, InputError(limit))

    def _check_one_instrument(self, rows: Rows) -> None:
        ids, name = as_text(rows.columns[ID], "id"), self._found.header.name(ID)
        self._id = ids[0] if self._id is None else self._id
        if "symbol_name" not in self._spec.options:
            problem = f"{quoted(name)} shows several instruments: say symbol_column={name!r}"
            rows.reject(to_numpy(pc.not_equal(ids, self._id), bool), Ambiguous(problem))


def _symbol_in_name(path: str, pattern: str | None) -> str:
    stem = "stdin" if path == "-" else printable(stem_of(path))
    if pattern is None:
        return stem
    found = re.search(pattern, stem)
    if not (symbol := found and found[min(found.re.groups, 1)]):
        raise InputError(f"symbol_pattern= finds no symbol in the name {stem!r}")
    return symbol


class SymbolEncoder:
    """Gives the rows of any number of tables their codes in one table of symbols."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._known = pa.nulls(0, pa.string())  # `symbols.names`, for Arrow to look up

    def encode(self, rows: Rows, only: str | None, where: Callable[[int], str]) -> Codes:
        """Return each row's code. `only` is the symbol of all rows, if they have no column."""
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
