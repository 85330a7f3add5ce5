"""Vendors' layouts, read from layouts.toml or from a user's file of the same form.

A file with no header must name its layout, since files that look alike may differ in zone and
stamp, as HistData's and NinjaTrader's do. Binance's file names give their symbol with
`symbol_pattern="^[^-]+"`. A Databento `.dbn` file must be converted first. NSE's derivatives need
`symbol_column="FinInstrmNm"`. Tushare's volume is in the vendor's own unit.
"""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from rxtrading.core.errors import ParameterError, check_choice, check_positive, unknown
from rxtrading.core.text import printable
from rxtrading.core.time import parse_zone
from rxtrading.io.market.formats.fields import FIELDS, SCHEMAS, Kind, bar_width
from rxtrading.io.tables.cells import DATE_ORDERS
from rxtrading.io.tables.time_columns import EPOCH_UNITS

CHOICES: dict[str, Sequence[str]] = {
    "kind": tuple(SCHEMAS),
    "label": ("start", "end"),
    "date_order": DATE_ORDERS,
    "epoch_unit": tuple(EPOCH_UNITS),
}


@dataclass(frozen=True)
class Layout:
    """The facts about a vendor's files that they do not state. docs/files.md has each key."""

    name: str = field(default="", repr=False)
    about: str = field(default="", repr=False)
    kind: Kind | None = None
    header: Sequence[str] = ()
    columns: Sequence[str] = ()
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of each field's column, from keys such as `close_column`."""
    timezone: str | None = None
    date_order: str | None = None
    epoch_unit: str | None = None
    label: str | None = None
    width: str | None = None
    price_divisor: float = 1
    divided_from: float = 0
    sort: bool = False
    only: Mapping[str, Sequence[str]] = field(default_factory=dict)
    id_column: str | None = None
    suffix_column: str | None = None
    no_suffix: Sequence[str] = ()
    cancelled: Mapping[str, Sequence[str]] = field(default_factory=dict)
    whole_quotes: bool = False

    def __repr__(self) -> str:
        # A checkpoint knows a user's layout by this text, so later keys show only where given.
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        shown = (name for name, it in values.items() if it or name not in _LATER_KEYS)
        return f"Layout({', '.join(f'{name}={values[name]!r}' for name in shown)})"


_LATER_KEYS = ("cancelled", "whole_quotes")
_KEYS = [each.name for each in fields(Layout) if each.name not in ("name", "names")]
_KEYS += [f"{name}_column" for name in FIELDS]


def find_layout(name: str | os.PathLike[str]) -> Layout:
    """Return the built-in layout of this name, or the layout in this TOML file."""
    if not isinstance(name, str | os.PathLike):
        raise ParameterError(f"layout must be a layout's name or a file's path, not {name!r:.60}")
    path = os.fspath(name)
    if path in LAYOUTS:
        return LAYOUTS[path]
    if not (path.endswith(".toml") or os.path.isfile(path)):
        raise unknown("layout", path, LAYOUTS)
    try:
        # With no line end, a mistake on the last line would get no line number.
        return _layout(path, tomllib.loads(Path(path).read_text("utf-8-sig") + "\n"))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ParameterError(f"cannot use the layout {printable(path)}: {cause}") from None


def _layout(name: str, keys: dict[str, Any]) -> Layout:
    for key, value in keys.items():
        _check(key, value)
    named = {each: keys.pop(f"{each}_column") for each in FIELDS if f"{each}_column" in keys}
    names = {each: [it] if isinstance(it, str) else it for each, it in named.items()}
    return Layout(name, names=names, **keys)


def _check(key: str, value: Any) -> None:
    if key not in _KEYS:
        raise unknown("key", key, _KEYS)
    if key in CHOICES:
        check_choice(key, value, CHOICES[key])
    elif key in ("price_divisor", "divided_from"):
        check_positive(key, value)
    elif key == "timezone":
        parse_zone(value)
    elif key == "width":
        bar_width(value)
    else:
        fits, what = isinstance(value, str), "text"
        if key in ("sort", "whole_quotes"):
            fits, what = isinstance(value, bool), "true or false"
        elif key in ("only", "cancelled"):
            fits = isinstance(value, dict) and all(map(_is_list, value.values()))
            what = 'columns with their values, as in { type = ["trade"] }'
        elif key in ("header", "columns", "no_suffix"):
            fits, what = _is_list(value), "a list of names"
        elif key.removesuffix("_column") in FIELDS:
            fits = fits or _is_list(value)
        if not fits:
            raise ParameterError(f"{key} must be {what}, not {value!r:.60}")


def _is_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value) and any(value)


LAYOUTS = {
    name: _layout(name, keys)
    for name, keys in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items()
}
