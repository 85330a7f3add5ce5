"""The paths of input files: the files that an argument stands for, and what their names say."""

import glob
import io
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.streams.scope import log
from rxtrading.core.system.paths import checked_path
from rxtrading.core.text import printable
from rxtrading.io.tables.archives import member_at, members_of

Path = str | os.PathLike[str]

_PACKED = r"(\.(gz|gzip|bz2|xz|zst|zstd|lz4|zip))*$"
_TABLE = r"\.(csv|tsv|parquet|pq|jsonl|ndjson|xlsx|xlsm|zip)"
_TEXT = r"\.(txt|json|dat)"
_PARTITION = re.compile(r"([^=]+)=(.*)")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?!\d)")


def list_paths(paths: Iterable[Any]) -> list[Path]:
    """Return the paths in a reader's arguments, each of which is one path or several."""
    files: list[Path] = []
    for item in paths:
        several = isinstance(item, Iterable) and not isinstance(item, str | bytes | io.IOBase)
        files += map(checked_path, item if several else [item])
    if not files:
        raise ParameterError("no files to read: give at least one path")
    return files


def name_of(path: Path) -> str:
    """Return a file's name as messages show it."""
    return "standard input" if path == "-" else printable(os.fspath(path))


def size_of(path: Path) -> int | None:
    """Return a file's size, or `None` for a pipe. Raise `InputError` if it cannot be read."""
    if path == "-":
        return None
    try:
        status = os.stat(path)
    except OSError as error:
        if member := member_at(os.fspath(path)):
            return member.entry.file_size
        raise InputError(f"cannot read {name_of(path)}: {error.strerror}") from None
    if stat.S_ISDIR(status.st_mode):
        raise InputError(f"cannot read {name_of(path)}: it is a folder; name the files in it")
    if not os.access(path, os.R_OK):
        raise InputError(f"cannot read {name_of(path)}: Permission denied")
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def expand(paths: Iterable[Path]) -> list[str]:
    """Replace each pattern, folder and archive by its files, in natural order."""
    files: list[str] = []
    for path in (os.fspath(it) for it in paths):
        if os.path.isdir(path):
            found = _tables_among(_files_in(path), path)
        elif re.search(r"[*?]|\[.+\]", path) and not os.path.exists(path):
            matches = filter(os.path.isfile, glob.glob(path, recursive=True))
            if not (found := in_natural_order(matches)):
                raise InputError(f"no file matches {name_of(path)}")
        else:
            found = [path]
        some = []
        for file in found:
            members = None if file == "-" else members_of(file)
            some += [file] if members is None else _tables_among(members, file)
        filled = list(filter(size_of, some)) if len(some) > 1 else some
        _warn_of("empty", some, filled or some)
        files += filled or some
    return files


def in_natural_order(paths: Iterable[str]) -> list[str]:
    """Sort paths by name, comparing a run of digits as a number.

    >>> in_natural_order(["day10", "day9"])
    ['day9', 'day10']
    """
    return sorted(paths, key=lambda it: (re.sub(r"\d+", lambda n: n[0].zfill(20), it), it))


def stem_of(path: str) -> str:
    """Return a file's name without the suffixes of its format and compression.

    >>> stem_of("data/BRK.B.csv.gz"), stem_of("BRK.B")
    ('BRK.B', 'BRK.B')
    """
    return re.sub(f"(?i)(?<=.)({_TABLE}|{_TEXT})?{_PACKED}", "", PurePath(path).name, count=1)


def partitions_of(path: str) -> dict[str, str]:
    """Return the values that the folders of a partitioned table stand for.

    >>> partitions_of("ticks/year=2026/symbol=BTC%2FUSD/part-0.parquet")
    {'year': '2026', 'symbol': 'BTC/USD'}
    """
    found = filter(None, map(_PARTITION.fullmatch, PurePath(path).parts[:-1]))
    return {unquote(it[1]): unquote(it[2]) for it in found if it[2] not in ("", _NO_VALUE)}


def date_in_name(path: str) -> str | None:
    """Return the date in a file's name, if it has exactly one with the year first.

    >>> date_in_name("IBM_20260302.csv"), date_in_name("2026-03-02_2026-03-06.csv")
    ('2026-03-02', None)
    """
    dates = {f"{year}-{month}-{day}" for year, _, month, day in _DATE.findall(PurePath(path).name)}
    return dates.pop() if len(dates) == 1 else None


def without_date(name: str) -> str:
    """Remove the date from a name, unless nothing would be left.

    >>> without_date("ES_2026-03-02"), without_date("20260302")
    ('ES', '20260302')
    """
    return _DATE.sub("", name).strip("-_. ") or name


def _files_in(folder: str) -> Iterator[str]:
    """Yield the files in a folder and in its partitions, but not those in other subfolders."""
    for path in glob.glob(os.path.join(glob.escape(folder), "*")):
        if os.path.isfile(path):
            yield path
        elif _PARTITION.fullmatch(PurePath(path).name):
            yield from _files_in(path)


def _tables_among(paths: Iterable[str], container: str) -> list[str]:
    """Return the paths that are named as tables, without notes, checksums and hidden files."""
    hidden = (".", "~$", "_SUCCESS", "_metadata", "_common_metadata")
    seen = in_natural_order(it for it in paths if not PurePath(it).name.startswith(hidden))
    for suffix in _TABLE + _PACKED, _TEXT + _PACKED, "":
        if tables := [path for path in seen if re.search(suffix, path, re.IGNORECASE)]:
            break
    else:
        advice = f": for those in its folders, give {os.path.join(container, '**', '*')!r}"
        has_folders = glob.glob(os.path.join(glob.escape(container), "*", ""))
        raise InputError(f"{name_of(container)} holds no files{advice * bool(has_folders)}")
    _warn_of("not named as a table", seen, tables)
    return tables


def _warn_of(reason: str, found: list[str], read: list[str]) -> None:
    if others := sorted(set(found) - set(read)):
        more = f" and {len(others) - 1:,} more" * (len(others) > 1)
        log.warning("not read, since %s: %s%s", reason, name_of(others[0]), more)
