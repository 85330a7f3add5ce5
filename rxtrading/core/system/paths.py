"""Paths as users give them."""

import os
import re

from rxtrading.core.errors import ParameterError


def checked_path(path: object, of: str = "file") -> str:
    """Return a local path as text, with `~` as the home folder."""
    if not isinstance(path, str | os.PathLike):
        raise ParameterError(f"expected a {of}'s path, not {type(path).__name__}")
    text: str = os.path.expanduser(path)
    if not text or "\0" in text:
        raise ParameterError(f"expected a {of}'s path, not {text!r}")
    if scheme := re.match(r"[a-z][a-z\d]+://", text):  # the rest may hold a secret
        raise ParameterError(f"expected a local {of}'s path, not an address ({scheme[0]}...)")
    return text
