"""Names the flag that continues a checkpoint which was saved under other defaults."""

import argparse
import re

from rxtrading.core.errors import StateError

_FROM_ZERO = re.compile(r"start='zero'|_ema\(close, \d+, 0\)")  # as each release has saved it


def advice_on(refusal: StateError, args: argparse.Namespace) -> str:
    """Return what to add to the refusal of a checkpoint, if a flag is what differs."""
    saved, _, ours = str(refusal).partition(" where this one has ")
    was_zero, is_zero = (bool(_FROM_ZERO.search(part)) for part in (saved, ours))
    if "read_ticks(" in saved and "read_bars(" in ours:
        flag = "--read-as ticks"
    elif was_zero != is_zero and "ema_start" in args and not args.query and "ema_" in ours:
        flag = f"--ema-start {'zero' if was_zero else 'mean'}"
    else:
        return ""
    return f": to go on as it was saved, give {flag}"
