"""Text for messages and signatures: users' text made safe, and values and calls described."""

GUARDED = "'*(?: *[-=+@＝＋－＠]|#(?:[^A-Za-z0-9]|$))"
"""A pattern for the start of a CSV cell that needs a `'` in front, lest it pass for a formula."""


def printable(text: str) -> str:
    r"""Spell out control characters, so that a terminal shows them and does not obey them.

    >>> printable("A\x1b[31m")
    'A\\x1b[31m'
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def describe(value: object) -> str:
    """Return a value as text that is the same in every process, with no memory addresses."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(describe, value))})"
    if isinstance(value, set | frozenset):
        return describe(sorted(map(describe, value)))
    if isinstance(value, dict):
        return describe(list(value.items()))
    if type(value) is int and value.bit_length() > 14_000:  # Python refuses so many decimal digits
        return hex(value)
    name = getattr(value, "__name__", None) if callable(value) else None
    if isinstance(name, str):
        return name
    text = repr(value)
    return type(value).__name__ if " at 0x" in text else text


def describe_call(name: str, /, *args: object, **options: object) -> str:
    """Return a call as text. Options that are off are left out, so a new one changes no old text.

    >>> describe_call("bars", "5min", carry=True, timezone=None)
    "bars('5min', carry=True)"
    """
    given = [
        f"{option}={describe(value)}"
        for option, value in options.items()
        if value is not None and value is not False
    ]
    return f"{name}({', '.join([*map(describe, args), *given])})"
