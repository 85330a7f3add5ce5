"""What the rule service takes on."""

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
    """For one run, and for one silence in an upload."""
    memory_bytes: int
    """For one run."""
