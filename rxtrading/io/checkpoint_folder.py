"""The checkpoint on disk: one locked folder, and one file in it that is replaced whole.

`checkpoint.jsonl` is JSON lines. The first has `format`, `version` and the `sha256` of the rest.
Each later line is one source, operator or sink, in order: `part` (its call, as text), the `version`
of its layout, digests of its `parameters`, its `state`, and what `on_change` needs, such as the
fields that it `adds`. The empty file `running` is there from a run's start until it has saved its
end. Surviving a power cut relies on the file system honouring `fsync`.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from rxtrading.core.errors import StateError
from rxtrading.core.system.atomic import write_atomically

FORMAT = "rxtrading checkpoint"
VERSION = 1


class CheckpointFolder:
    """Holds the folder's lock from when it is made until `close`, or the process's death."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        from filelock import FileLock, Timeout

        self.file = Path(folder) / "checkpoint.jsonl"
        self._running = Path(folder) / "running"
        self._digest: str | None = None
        self._lock = FileLock(Path(folder) / "lock", blocking=False, thread_local=False)
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise StateError(f"the checkpoint in {folder} is in use by another run") from None
        except OSError as error:
            raise StateError(f"cannot keep a checkpoint in {folder}: {error.strerror}") from error

    def close(self) -> None:
        self._lock.release()

    def was_cut_short(self) -> bool:
        """Whether a run has begun here that did not save its end."""
        return self._running.exists()

    def begin(self) -> None:
        self._write(self._running, b"")

    def end(self) -> None:
        self._running.unlink(missing_ok=True)

    def load(self) -> list[dict[str, Any]] | None:
        """Return the saved parts, or `None` in a new folder."""
        try:
            first_line, _, body = self.file.read_bytes().partition(b"\n")
            header = json.loads(first_line)
            known = header["format"] == FORMAT and header["version"] <= VERSION
            intact = known and header["sha256"] == hashlib.sha256(body).hexdigest()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StateError(f"cannot read {self.file}: {error.strerror}") from error
        except (ValueError, KeyError, TypeError):
            raise self._damaged("its first line is not a checkpoint's") from None
        if not known:
            raise StateError(
                f"{self.file} is not of format version {VERSION} or earlier: upgrade rxtrading"
            )
        if not intact:
            raise self._damaged("its checksum is wrong")
        self._digest = header["sha256"]
        return [json.loads(line) for line in body.splitlines()]

    def store(self, parts: list[dict[str, Any]]) -> None:
        body = "".join(f"{json.dumps(part, separators=(',', ':'))}\n" for part in parts).encode()
        digest = hashlib.sha256(body).hexdigest()
        if digest == self._digest:
            return
        header = json.dumps({"format": FORMAT, "version": VERSION, "sha256": digest})
        self._write(self.file, f"{header}\n".encode() + body)
        self._digest = digest

    def _write(self, path: Path, data: bytes) -> None:
        try:
            write_atomically(path, data)
        except OSError as error:
            raise StateError(
                f"cannot save {path}: {error.strerror}; the last checkpoint stands"
            ) from error

    def _damaged(self, cause: str) -> StateError:
        return StateError(
            f"{self.file} is damaged ({cause}): restore it from a backup, "
            "or use another folder to start afresh"
        )
