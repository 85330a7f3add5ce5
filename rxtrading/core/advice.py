"""Rewording of the arguments that an error message names, such as `merge=True` as `--merge`.

The library writes them as `merge=True`, `label="end"` or `timezone=`. The command line and the
rule service each replace them with their own spelling.
"""

import ast
import re
from collections.abc import Callable
from typing import Any

Spelling = Callable[[str, Any], str | None]
"""A function that gives a front end's words for an argument's name and value, or else `None`.

The value is `...` where the message leaves it to the user.
"""

_TEXT = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_LIST, _DICT = rf"\[(?:{_TEXT}|[^]'\"])*\]", rf"\{{(?:{_TEXT}|[^}}'\"])*\}}"
_VALUE = rf"{_TEXT}|{_LIST}|{_DICT}|True|False|\.\.\.|\d+(?:\.\d+)?"
_CALL = rf"\w\((?:{_TEXT}|[^()'\"]|\((?:{_TEXT}|[^()'\"])*\))*\)"
# Quoted text and Python calls come first, so that whatever stands in them is passed over.
_PARTS = re.compile(
    rf"(?<!\w){_TEXT}|{_CALL}"
    rf"|(?<![^\s(])(?P<name>[a-z_]+)=(?P<value>{_VALUE})?(?=[,;:.)]*(?:\s|$))"
)


def reworded(message: str, spell: Spelling) -> str:
    """Replace each argument that `message` names with what `spell` calls it.

    >>> reworded("'merge=True' is out of order: give merge=True", lambda name, _: name.upper())
    "'merge=True' is out of order: give MERGE"
    """

    def replace(found: re.Match[str]) -> str:
        if not found["name"]:
            return found[0]
        return spell(found["name"], _value_of(found["value"] or "...")) or found[0]

    return _PARTS.sub(replace, message)


def _value_of(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):  # a sketch, such as {field: name}
        return ...
