"""Names that are typed in more than one way."""

import unicodedata


def loosely(name: str) -> str:
    """What is left of a name without its letter case, spacing, letter width or final period.

    >>> loosely("Health  Care.") == loosely("ｈｅａｌｔｈ care")
    True
    """
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
