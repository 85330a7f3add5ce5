"""Saved state knows its maker by the text of a call, which may have to say more than it did."""

import re

_ON_HIGH_AND_LOW = re.compile(r"\b((?:beta|correl|add|sub|mult|div)\(\d*\))\.of\(high, low\)")


def implicit(call: str | None) -> str:
    """`call`, less what earlier versions took for granted, for comparing with what they saved.

    That is the inputs of `beta` and its kin, UTC's days, a window by a bar's `time`, and which
    way `crosses` is meant.

    >>> implicit("beta(5).of(high, low) + vwap(timezone='UTC')")
    'beta(5) + vwap()'
    """
    call = re.sub("(, )?(timezone='UTC'|time='time')", "", _ON_HIGH_AND_LOW.sub(r"\1", call or ""))
    call = re.sub("crosses_(above|below)", "crosses", call.replace("'UTC'", "None"))
    return re.sub(r" != 0\b(?!\.)|[()]", "", call) if "crosses(" in call else call
