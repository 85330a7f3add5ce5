"""The arguments that a message names, for a front end to put in its own terms.

The library's advice has the forms `merge=True`, `label="end"` and `timezone=`.
"""

import ast
import re
from collections.abc import Callable
from typing import Any

Spelling = Callable[[str, Any], str | None]
"""From an argument's name and value to a front end's words for it, or `None` if it has none.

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
