"""The limits of the rule service."""

from typing import NamedTuple

MIB = 1 << 20
MAX_LOGS = 100
MAX_RESULT_BYTES = 64 * MIB
MAX_RUNS_AT_ONCE = 2
MAX_RUNS_WAITING = 16
MAX_WARNINGS = 20
PREVIEW_ROWS = 1000


class Limits(NamedTuple):
    """The limits that whoever starts the service may choose."""

    upload_bytes: int
    seconds: float
    """The longest run, and the longest silence in an upload."""
    memory_bytes: int
    """The most memory of one run."""


def past_limit(what: str) -> str:
    """Return the message for a run that has passed a limit."""
    return f"{what}, which is the service's limit: split the file, or use the command line"
