"""How far a list of files has been read, and where to resume with a later list."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from rxtrading.core.errors import StateError
from rxtrading.core.state.plain import saved_as
from rxtrading.io.tables.decoding import BINARY_FORMATS, decode, format_of
from rxtrading.io.tables.input_file import FileFingerprint, InputFile
from rxtrading.io.tables.paths import Path, name_of, size_of


@saved_as("FilePosition")
class FilePosition(NamedTuple):
    """How far one file has been read. The file is recognised by its content, not its name."""

    name: str
    size: int
    length: int
    crc: int
    line: int | None
    """The last line that has been passed on, or `None` once the file is finished."""

    def is_of(self, path: Path, *, grown: bool = False) -> bool:
        """Return whether `path` is this file or, if `grown`, this file with more at its end."""
        return FileFingerprint(self.size, self.length, self.crc).matches(path, grown=grown)

    def grown_into(self, path: Path, encoding: str | None) -> "FilePosition | None":
        """Return where to resume, if `path` is this file with more rows at its end."""
        return self.reopened(path, encoding) if self.is_of(path, grown=True) else None

    def reopened(self, path: Path, encoding: str | None) -> "FilePosition | None":
        """Return the position as unfinished, or `None` if the file's format cannot grow."""
        with InputFile(path, limit=self.length) as file:
            list(file.wait_for_head())
            if format_of(file) in BINARY_FORMATS:
                return None
            if self.line is not None and format_of(file) != "text":
                return self
            lines, unended = 0, False
            for piece in filter(None, decode(file, encoding)):
                lines, unended = lines + piece.count(b"\n"), not piece.endswith(b"\n")
        if unended and (self.line is None or self.line > lines):
            with InputFile(path) as file:
                file.scan(self.length)
                if file.read(1) not in b"\r\n":
                    raise StateError(
                        f"{name_of(path)} has changed since it was read: line {lines + 1:,} was "
                        "read before its end had been written. Use follow=True on a file in writing"
                    )
        return self._replace(line=lines + unended) if self.line is None else self


class Task(NamedTuple):
    """A file to read below line `after`. `slot` is its index in the list of positions."""

    path: str
    slot: int
    after: int = 0


def remainder(
    read: list[FilePosition], paths: Sequence[str], encoding: str | None
) -> tuple[list[Task], bool]:
    """Return the `paths` still to read, and whether `paths` has the file that was read last.

    An unfinished file comes first, and finished ones may be left out. The last file may have
    grown, and is then marked as unfinished in `read`.
    """
    absent: list[FilePosition] = []
    ahead = list(read)
    known = 0
    for path in paths:
        place = next((at for at, position in enumerate(ahead) if position.is_of(path)), None)
        if place is None and ahead and (grown := ahead[-1].grown_into(path, encoding)):
            place, read[-1] = len(ahead) - 1, grown
        if place is None:
            break
        absent += ahead[:place]
        ahead = ahead[place + 1 :]
        known += 1

    for position in absent + ahead:
        for path in paths[known:]:
            if position.is_of(path):
                raise StateError(
                    f"{name_of(path)} has been read before, in another place in the list: give "
                    "the files in the same order as then, with new ones at the end"
                )
            if os.path.normpath(position.name) == os.path.normpath(name_of(path)):
                raise _changed(position, path)
        _check_finished(position)
    tasks = [Task(path, slot) for slot, path in enumerate(paths[known:], len(read))]
    if read and read[-1].line is not None:
        tasks.insert(0, Task(paths[known - 1], len(read) - 1, read[-1].line))
    return tasks, not ahead


def as_they_were_read(read: list[FilePosition], paths: Sequence[str]) -> list[str]:
    """Sort `paths` in the order in which they were read, with new ones last."""
    slots = {os.path.normpath(position.name): slot for slot, position in enumerate(read)}

    def slot_of(path: str) -> int:
        if (name := os.path.normpath(name_of(path))) in slots:
            return slots[name]
        return next((at for at, position in enumerate(read) if position.is_of(path)), len(read))

    return sorted(paths, key=slot_of)


def remainder_of_merge(
    read: list[FilePosition], paths: Sequence[str], encoding: str | None
) -> list[Task]:
    """Return what is left of files that are merged. They may be in any order, and any may grow."""
    slots = {os.path.normpath(position.name): slot for slot, position in enumerate(read)}
    named = [slots.pop(os.path.normpath(name_of(path)), None) for path in paths]
    taken = set(named)
    unclaimed = {slot: position for slot, position in enumerate(read) if slot not in taken}

    tasks, new = [], len(read)
    for path, slot in zip(paths, named, strict=True):
        if slot is None:  # it may have been moved
            slot = next((at for at in unclaimed if _resume_at(read[at], path, encoding)), None)
        if slot is None:
            tasks.append(Task(path, new))
            new += 1
            continue
        unclaimed.pop(slot, None)
        if (position := _resume_at(read[slot], path, encoding)) is None:
            raise _changed(read[slot], path)
        read[slot] = position
        if position.line is not None:
            tasks.append(Task(path, slot, position.line))
    for position in unclaimed.values():
        _check_finished(position)
    return tasks


def _resume_at(position: FilePosition, path: Path, encoding: str | None) -> FilePosition | None:
    return position if position.is_of(path) else position.grown_into(path, encoding)


def _check_finished(position: FilePosition) -> None:
    if position.line is not None:
        part = f"as far as line {position.line:,}" if position.line else "in part"
        raise StateError(
            f"{position.name} was read only {part}, and none of these files has its content: "
            "give it again, unchanged"
        )


def _changed(position: FilePosition, path: Path) -> StateError:
    size = size_of(path)
    how = f"it had {position.size:,} bytes and now has {size:,}"
    if size == position.size:
        how = "its content is different"
    return StateError(f"{name_of(path)} has changed since it was read: {how}")
