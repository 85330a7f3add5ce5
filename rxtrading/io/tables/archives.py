"""Files inside zip archives. One is named as if the archive were a folder: `days.zip/mon.csv`."""

import io
import os
import zipfile
from functools import lru_cache
from pathlib import PurePath
from typing import IO, NamedTuple

from rxtrading.core.errors import InputError
from rxtrading.core.text import printable

ZIP_MAGIC = b"PK\x03\x04"


class Member(NamedTuple):
    """One file of an archive."""

    archive: str
    entry: zipfile.ZipInfo

    def open(self) -> IO[bytes]:
        return _directory(self.archive).open(self.entry)


def member_at(path: str) -> Member | None:
    """Return the member that a path names, if it leads through an archive."""
    if os.path.exists(path):
        return None
    archive = next(filter(os.path.isfile, PurePath(path).parents), None)
    if archive is None or not _is_zip(str(archive)):
        return None
    name = PurePath(path).relative_to(archive).as_posix()
    entry = _directory(str(archive)).NameToInfo.get(name)
    return Member(str(archive), entry) if entry else None


def members_of(path: str) -> list[str] | None:
    """Return the paths of an archive's files, or `None` if this is no archive or is a workbook."""
    if not _is_zip(path):
        return None
    names = _directory(path).namelist()
    if "[Content_Types].xml" in names:
        return None
    if {"mimetype", "content.xml"}.issubset(names):
        raise InputError(f"{printable(path)} is an OpenDocument file: save it as .xlsx or CSV")
    return [f"{path}/{name}" for name in names if not name.endswith("/")]


def _is_zip(path: str) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with io.FileIO(path) as file:
        return file.read(4) == ZIP_MAGIC


def _directory(path: str) -> zipfile.ZipFile:
    status = os.stat(path)
    try:
        return _cached_directory(os.path.abspath(path), status.st_size, status.st_mtime_ns)
    except zipfile.BadZipFile as error:
        raise InputError(
            f"the zip archive {printable(path)} is cut off or damaged: {error}"
        ) from None


@lru_cache(maxsize=4)  # a vendor's archive may list 10,000 files
def _cached_directory(path: str, *_version: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(_Reopening(path))


class _Reopening(io.RawIOBase):
    """A file that is open only during a read, so that the cache holds no descriptor."""

    def __init__(self, path: str) -> None:
        self._path, self._at = path, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        start = os.path.getsize(self._path) if whence == os.SEEK_END else self._at * whence
        if start + offset < 0:
            raise OSError("before the start of the file")
        self._at = start + offset
        return self._at

    def read(self, size: int = -1, /) -> bytes:
        with open(self._path, "rb") as file:
            file.seek(self._at)
            data = file.read(size)
        self._at += len(data)
        return data
